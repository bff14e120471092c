"""Running a step in a process of its own. Such a process cannot import anything from `__main__`."""

import multiprocessing
import os
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from guardlab.core.files import cache_dir
from tools.gpu_check.session import Check, Session, Skipped
from tools.gpu_check.steps import STEPS


def run_step(name: str, session: Session) -> list[Check]:
    """The step's checks. An error becomes a failed one, after those that were made."""
    checks: list[Check] = []
    try:
        for check in STEPS[name](session):
            checks.append(check)
    except Skipped as reason:
        checks.append(Check("", "skipped", str(reason)))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        checks.append(Check("it runs to its end", "FAILED", cause[:200].replace("|", "/")))
    return checks or [Check("it checks something", "FAILED", "it gave no result")]


def in_own_process(name: str, rehearsal: bool, log: Path) -> list[Check]:
    """A CUDA error spoils its whole process, and a step should find the card empty."""
    log.write_bytes(b"")
    with (
        tempfile.TemporaryDirectory(dir=cache_dir("benchmark")) as folder,  # /tmp may be held in memory
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker, (log,)) as worker,
    ):
        try:
            return worker.submit(run_step, name, Session(Path(folder), rehearsal)).result()
        except BrokenProcessPool:
            return [Check("it runs to its end", "FAILED", "its process died, as when main memory runs out")]


def _start_worker(log: Path) -> None:
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.stdout.reconfigure(line_buffering=True)
