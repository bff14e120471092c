"""Check guardlab on a GPU, with random weights of real shapes and no network, and print one Markdown table.

python -m tools.gpu_check [STEP ...]

The weights take 21 GB in guardlab's cache, and a repair 16 GB more while it runs. It exits with 1 if a check failed.
"""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from guardlab.core.errors import ExitCode, InputError, require_choice
from tools.benchmark.goals import markdown
from tools.benchmark.hardware import describe_hardware
from tools.gpu_check.steps import STEPS
from tools.gpu_check.worker import in_own_process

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
    # For the steps' processes to inherit: the hub's client reads its variable as it is imported.
    os.environ |= {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"}
    given.logs.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in given.steps or STEPS:
        log, started = given.logs / f"{name}.log", time.monotonic()
        print(f"Running {name}, with its output in {log}", file=sys.stderr, flush=True)
        checks = in_own_process(name, given.rehearse, log)
        rows += [[name, it.name, it.result, it.figures, ""] for it in checks]
        rows[-1][-1] = f"{time.monotonic() - started:.0f}"
        if any(it.result == "FAILED" for it in checks):
            print(*log.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:], sep="\n", file=sys.stderr)
    print(markdown(["Step", "Check", "Result", "Figures", "Seconds"], rows))
    if given.rehearse:
        print("\nThis was a rehearsal at a tiny shape, which says nothing about a GPU.")
    print(f"\nOn {describe_hardware('cpu' if given.rehearse else 'cuda')}.")
    return int(any(row[2] == "FAILED" for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(ExitCode.BAD_INPUT)
