"""`task=serve`: check the settings, claim the port and the folder or the guard, and answer until told to stop."""

import os
import socket
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from guardlab.core.errors import ExitCode, InputError, require_range, spelling
from guardlab.runs.layout import Layout
from guardlab.server.jobs import JobQueue
from guardlab.server.menu import Commands, read_menu
from guardlab.server.review.desk import Desk
from guardlab.server.store import open_store
from guardlab.tasks.job import Job, Task

_JOB_BYTES = 16384  # a request holds only names and numbers
_GUARD_BYTES = 1 << 18  # some 60,000 English tokens; other requests wait while one text is judged
_OF_GUARD = ("trust", "max_waiting")
_OF_JOBS = ("menu", "share_text", "review", "folder", "max_running", "max_queued")


@dataclass
class Serve(Task):
    host: str = "127.0.0.1"
    port: int = 8000
    token_env: str = "GUARDLAB_TOKEN"
    guard: str | None = None
    trust: bool = False
    max_waiting: int = 1024
    folder: str = "outputs/server"
    menu: str | None = None
    share_text: bool = False
    max_running: int = 1
    max_queued: int = 20
    max_body_bytes: int | None = None
    review: str | None = None

    layout = Layout()
    needs_folder = False

    def __post_init__(self) -> None:
        require_range("task.port", self.port, 0, 65535)
        require_range("task.max_running", self.max_running, 1)
        require_range("task.max_queued", self.max_queued, 0)
        require_range("task.max_waiting", self.max_waiting, 1)
        if self.max_body_bytes is not None:
            require_range("task.max_body_bytes", self.max_body_bytes, 1024)
        others = _OF_GUARD if self.guard is None else _OF_JOBS
        if idle := next((it for it in others if getattr(self, it) != getattr(Serve, it)), None):
            raise InputError(
                f"task.{idle} is for the guard of a run. Give task.guard=RUN too, or leave it out."
                if self.guard is None
                else f"With task.guard, the server takes no jobs or reviews. For task.{idle}, start a second server "
                "on another task.port."
            )

    def run(self, job: Job) -> ExitCode:
        if not (find_spec("fastapi") and find_spec("uvicorn")):
            raise InputError('task=serve needs FastAPI and uvicorn. In the checkout, run: pip install ".[serve]"')

        from guardlab.server.access import read_token

        token = read_token(self.token_env, self.host)
        if self.guard is None:
            self._serve_jobs(token)
        else:
            self._serve_guard(self.guard, token)
        return ExitCode.DONE

    def _serve_guard(self, run: str, token: str | None) -> None:
        from guardlab.server.api import serve
        from guardlab.server.checks import bare_part, guard_server
        from guardlab.shipping.loading import load_guard

        listen(self.host, self.port).close()  # a taken port shows now, and ours stays shut while the weights load
        with spelling({"trust=True": "task.trust=true"}):
            guard = load_guard(run, trust=self.trust)
        with (
            guard_server(guard, token, self.max_body_bytes or _GUARD_BYTES, self.max_waiting) as server,
            listen(self.host, self.port) as listener,
        ):
            part, key = bare_part(guard), f' -H "Authorization: Bearer ${self.token_env}"' if token else ""
            greeting = (
                f"{_serving(listener, token)} Ask the guard of {run} with:\n"
                f"  curl {_url_of(listener)}/v1/check{key} -H 'Content-Type: application/json' "
                f"""-d '{{"{part}": "Good morning."}}'\n"""
                f"OpenAI's clients can use {_url_of(listener)}/v1, where each text is judged as a {part}."
            )
            serve(server, listener, greeting)

    def _serve_jobs(self, token: str | None) -> None:
        if os.name != "posix":
            raise InputError("task=serve ends jobs by their process group, which Windows lacks. Run it under WSL.")

        from guardlab.server.access import Access
        from guardlab.server.api import Server, make_app, serve
        from guardlab.server.review.routes import BODY_BYTES, PAGE_FILES, add_review

        max_body_bytes = self.max_body_bytes or _JOB_BYTES
        menu = read_menu(self.menu)
        folder = Path(self.folder).expanduser().absolute()
        build = None if self.review is None else Path(self.review).expanduser().absolute()
        desk = Desk(build) if build else None
        environment = {name: value for name, value in os.environ.items() if name != self.token_env}
        with open_store(folder) as store, listen(self.host, self.port) as listener:
            commands = Commands(menu, store, self.share_text)
            jobs = JobQueue(store, commands, environment, self.max_running, self.max_queued)
            api = make_app(jobs, store, menu, self.share_text, needs_token=token is not None)
            greeting = f"{_serving(listener, token)} Jobs are kept in {folder}."
            if desk:
                add_review(api, desk, needs_token=token is not None)
                app = Access(api, token, max_body_bytes, PAGE_FILES, BODY_BYTES)
                greeting += f"\nReview {build} at {_url_of(listener)}/review"
            else:
                app = Access(api, token, max_body_bytes)
            serve(Server(app, jobs.close), listener, greeting, jobs.resume)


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


def _serving(listener: socket.socket, token: str | None) -> str:
    return f"Serving {_url_of(listener)}/docs {'with a token' if token else 'to this machine only'}."


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
