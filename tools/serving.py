"""What the scripts that start real servers share."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import httpx
from filelock import FileLock

from guardlab.core.errors import InputError

REPO = Path(__file__).resolve().parents[1]
PROGRAMS = Path(os.environ.get("GUARDLAB_SERVERS") or REPO / ".servers").resolve()


def conda_environment(name: str, package: str) -> Path:
    """The bin folder of a conda-forge package, installed on first use."""
    folder = PROGRAMS / name
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    with FileLock(PROGRAMS / f"{name}.lock"):
        if not (folder / ".installed").is_file():
            if shutil.which("micromamba") is None:
                raise InputError(f"Installing {name} needs micromamba on the PATH: see https://mamba.readthedocs.io")
            run(["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge", package])
            (folder / ".installed").touch()
    return folder / "bin"


def run(command: Sequence[object]) -> None:
    words = [str(word) for word in command]
    if subprocess.run(words).returncode:
        raise InputError(f"This command failed, for the reason shown above: {' '.join(words)}")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def serving(
    command: Sequence[object], port: int, environment: Mapping[str, str] | None = None, health: str = "/health"
) -> Iterator[str]:
    """Run a server on loopback, yield its /v1 address once it is healthy, and stop it with all its workers."""
    root = f"http://127.0.0.1:{port}"
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:  # or another server's health would be taken for this one's
            raise InputError(f"Port {port} is in use. Choose another.")
    with tempfile.TemporaryFile() as log:
        words, variables = [str(word) for word in command], {**os.environ, **(environment or {})}
        process = subprocess.Popen(words, stdout=log, stderr=log, env=variables, start_new_session=True)
        try:
            deadline = time.monotonic() + 900
            while not _answers(root + health):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise InputError(f"{words[0]} did not start:\n{log.read().decode(errors='replace')[-3000:]}")
                time.sleep(0.1)
            yield f"{root}/v1"
        finally:
            stop(process)


def stop(process: subprocess.Popen[bytes]) -> None:
    """End a process that leads a group of its own, and all its workers."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(20)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def serve_until_stopped(server: AbstractContextManager[str]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), server as url:
            print(f"Ready: backend=http backend.url={url}", flush=True)
            signal.pause()
    except InputError as error:
        sys.exit(f"Error: {error}")


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
