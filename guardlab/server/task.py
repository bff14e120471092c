"""`task=serve`: check the settings, claim the folder and the port, and answer until told to stop."""

import os
import socket
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from guardlab.core.errors import ExitCode, InputError, require_range
from guardlab.runs.layout import Layout
from guardlab.server.jobs import JobQueue
from guardlab.server.menu import Commands, read_menu
from guardlab.server.review.desk import Desk
from guardlab.server.store import open_store
from guardlab.tasks.job import Job, Task


@dataclass
class Serve(Task):
    host: str = "127.0.0.1"
    port: int = 8000
    token_env: str = "GUARDLAB_TOKEN"
    folder: str = "outputs/server"
    menu: str | None = None
    share_text: bool = False
    max_running: int = 1
    max_queued: int = 20
    max_body_bytes: int = 16384
    review: str | None = None

    layout = Layout()
    needs_folder = False

    def __post_init__(self) -> None:
        require_range("task.port", self.port, 0, 65535)
        require_range("task.max_running", self.max_running, 1)
        require_range("task.max_queued", self.max_queued, 0)
        require_range("task.max_body_bytes", self.max_body_bytes, 1024)

    def run(self, job: Job) -> ExitCode:
        if os.name != "posix":
            raise InputError("task=serve ends jobs by their process group, which Windows lacks. Run it under WSL.")
        if not (find_spec("fastapi") and find_spec("uvicorn")):
            raise InputError('task=serve needs FastAPI and uvicorn. In the checkout, run: pip install ".[serve]"')

        from guardlab.server.access import Access, read_token
        from guardlab.server.api import make_app, serve
        from guardlab.server.review.routes import BODY_BYTES, PAGE_FILES, add_review

        token = read_token(self.token_env, self.host)
        menu = read_menu(self.menu)
        folder = Path(self.folder).expanduser().absolute()
        build = None if self.review is None else Path(self.review).expanduser().absolute()
        desk = Desk(build) if build else None
        environment = {name: value for name, value in os.environ.items() if name != self.token_env}
        with open_store(folder) as store, listen(self.host, self.port) as listener:
            commands = Commands(menu, store, self.share_text)
            jobs = JobQueue(store, commands, environment, self.max_running, self.max_queued)
            api = make_app(jobs, store, menu, self.share_text, needs_token=token is not None)
            rule = "with a token" if token else "to this machine only"
            greeting = f"Serving {_url_of(listener)}/docs {rule}. Jobs are kept in {folder}."
            if desk:
                add_review(api, desk, needs_token=token is not None)
                app = Access(api, token, self.max_body_bytes, PAGE_FILES, BODY_BYTES)
                greeting += f"\nReview {build} at {_url_of(listener)}/review"
            else:
                app = Access(api, token, self.max_body_bytes)
            serve(app, listener, jobs, greeting)
        return ExitCode.DONE


def listen(host: str, port: int) -> socket.socket:
    address = "127.0.0.1" if host.lower() == "localhost" else host
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another task.host or task.port."
        ) from error
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
