"""A command in a process group of its own, led by a supervisor: this file, run as a script.

The supervisor runs the command and prints its exit code. When its standard input closes, because the server cancelled
the job or died, it ends the group. So no job outlives its server, and no server has to trust a stored process id.
It imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path


class Supervised:
    """The server's handle on a running command."""

    def __init__(self, command: Sequence[str], log: Path, environment: Mapping[str, str], grace_s: float = 5) -> None:
        with log.open("ab") as output:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, str(grace_s), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env=environment,
                start_new_session=True,
            )

    def stop(self) -> None:
        """Have the group sent SIGTERM and, after the grace, SIGKILL."""
        assert self._supervisor.stdin is not None
        self._supervisor.stdin.close()

    def wait(self) -> int | None:
        """The command's exit code, or None if the supervisor was killed before it could tell."""
        with self._supervisor as supervisor:
            assert supervisor.stdout is not None
            told = supervisor.stdout.read()
            # In case the supervisor alone was killed. It has not been reaped yet, so its id cannot be anyone else's.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(supervisor.pid, signal.SIGKILL)
        return int(told) if told else None


def _supervise(grace_s: float, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # unlike SIG_IGN, the command does not inherit this
    try:
        job = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        threading.Thread(target=_end_group_when_input_closes, args=(grace_s,), daemon=True).start()
        print(job.wait(), flush=True)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)  # whatever the command left behind, and this process


def _end_group_when_input_closes(grace_s: float) -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(grace_s)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _supervise(float(sys.argv[1]), sys.argv[2:])
