"""Check guardlab on a GPU, with random weights of real shapes and no network, and print one Markdown table.

python -m tools.gpu_check [STEP ...]

The weights take 21 GB in guardlab's cache, and a repair 16 GB more while it runs. It exits with 1 if a check failed.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch

from guardlab.core.errors import ExitCode, InputError, require_choice
from guardlab.core.files import cache_dir
from tools.benchmark.goals import markdown
from tools.benchmark.hardware import describe_hardware
from tools.gpu_check.session import Check, Session, Skipped
from tools.gpu_check.steps import STEPS

_LOG_LINES = 25  # of a failed step, shown at once


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(STEPS)}; by default, all")
    parser.add_argument("--logs", type=Path, default=Path("outputs/gpu_check"), help="the folder for each step's log")
    parser.add_argument("--rehearse", action="store_true", help="try the steps themselves, on the CPU at a tiny shape")
    given = parser.parse_args(arguments)
    for name in given.steps:
        require_choice("step", name, STEPS)
    if not given.rehearse and not torch.cuda.is_available():
        cure = "Check nvidia-smi and CUDA_VISIBLE_DEVICES" if torch.version.cuda else "Install a build for CUDA"
        raise InputError(
            f"torch {torch.__version__} finds no GPU, so nothing was checked. {cure}, on a machine that has one. "
            "--rehearse tries the steps on the CPU."
        )
    given.logs.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in given.steps or STEPS:
        log, started = given.logs / f"{name}.log", time.monotonic()
        print(f"Running {name}, with its output in {log}", file=sys.stderr, flush=True)
        checks = _in_own_process(name, given.rehearse, log)
        rows += [[name, it.name, it.result, it.figures, ""] for it in checks]
        rows[-1][-1] = f"{time.monotonic() - started:.0f}"
        if any(it.result == "FAILED" for it in checks):
            print(*log.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:], sep="\n", file=sys.stderr)
    print(markdown(["Step", "Check", "Result", "Figures", "Seconds"], rows))
    if given.rehearse:
        print("\nThis was a rehearsal at a tiny shape, which says nothing about a GPU.")
    print(f"\nOn {describe_hardware('cpu' if given.rehearse else 'cuda')}.")
    return int(any(row[2] == "FAILED" for row in rows))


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


def _in_own_process(name: str, rehearsal: bool, log: Path) -> list[Check]:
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
    os.environ |= {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.stdout.reconfigure(line_buffering=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(ExitCode.BAD_INPUT)
