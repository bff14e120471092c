"""What submitit calls in a job's own process, and how that process leaves when it is requeued."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from guardlab.cli.sweep_job import SweepJob
from guardlab.core.errors import ExitCode


@dataclass
class Worker:
    job: SweepJob
    threads: int | None = None  # where no scheduler confines the job to its cores
    gpus: str | None = None  # for CUDA_VISIBLE_DEVICES, which submitit's local launcher overwrites

    def __call__(self) -> int:
        from submitit import JobEnvironment

        if self.threads:
            os.environ.setdefault("OMP_NUM_THREADS", str(self.threads))
        if self.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpus
        warning = JobEnvironment._usr_sig()
        submitits_handler: Any = signal.getsignal(warning)
        signal.signal(warning, partial(_requeue_and_leave, submitits_handler))
        return int(self.job.run())

    def checkpoint(self) -> Any:
        """Run the same job again: its verdicts and its fit's checkpoint are in the cache."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _requeue_and_leave(requeue: Callable[..., None], number: int, frame: Any) -> NoReturn:
    """submitit's handler ends by raising, which the job would take for the guard's failure and publish as a result."""
    signal.signal(number, signal.SIG_IGN)  # SLURM may deliver it twice
    code: Any = ExitCode.BROKEN_RUN
    try:
        requeue(number, frame)
    except SystemExit as leaving:
        code = leaving.code
    except Exception as error:  # too many timeouts, or scontrol failed
        os.write(2, f"{error}\n".encode())
    finally:
        for child in multiprocessing.active_children():  # those of a fit on several devices
            child.kill()
        with suppress(RuntimeError, OSError):  # the signal may have come in the middle of a write
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
