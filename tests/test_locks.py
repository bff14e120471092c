import errno
import subprocess
import sys

import pytest
from filelock import FileLock

from guardlab.core.errors import InputError
from guardlab.core.locks import exclusively

HOLD = """
import pathlib, sys
from guardlab.core.locks import exclusively
with exclusively(pathlib.Path(sys.argv[1]), "fitting"):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_waiting_job_gets_the_lock_of_one_that_is_killed(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", HOLD, tmp_path / "lock"]
    with subprocess.Popen(command, text=True, **pipes) as holder:
        assert holder.stdout.readline() == "held\n"
        with subprocess.Popen(command, text=True, **pipes) as waiter:
            try:
                assert "another job, which is fitting" in waiter.stderr.readline()
            finally:
                holder.kill()
            assert waiter.communicate(timeout=60)[0] == "held\n"


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", refuse)
    with pytest.raises(InputError, match="gives no locks"), exclusively(tmp_path / "lock", "fitting"):
        pass
