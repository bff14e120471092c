"""Running a sweep's jobs: in this process, or through submitit with the settings of Hydra's submitit launchers."""

import multiprocessing
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast

import submitit
from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra.core.utils import run_job, setup_globals
from hydra.types import HydraContext
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import DictConfig, OmegaConf
from submitit.core.core import InfoWatcher
from submitit.core.utils import FailedJobError, UncompletedJobError
from submitit.helpers import DelayedSubmission, as_completed

from guardlab.cli.failures import report_failure
from guardlab.cli.jobs import run_config
from guardlab.cli.sweep.resume import Receipt, SweepFolder
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.locks import Busy
from guardlab.runs.latency import usable_cores

_CLUSTERS = {"submitit_launcher.LocalLauncher": "local", "submitit_launcher.SlurmLauncher": "slurm"}
_TIMEOUTS = 20  # Hydra's default is to requeue after none

# SLURM's states, and its reasons for keeping a job waiting
_GONE = "no longer listed"
_ENDED = (_GONE, "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL")
_UNSCHEDULABLE = ("PartitionConfig", "PartitionTimeLimit", "PartitionNodeLimit", "BadConstraints")
_FINAL = (*_ENDED, "DEADLINE", *_UNSCHEDULABLE)
_USUAL_WAITS = ("None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit")


@dataclass(frozen=True)
class JobExit:
    code: ExitCode
    detail: str = ""


@dataclass
class SweepJob:
    """One job of a sweep, as it runs here or on a cluster's node."""

    number: int
    identity: str
    overrides: list[str]
    config: DictConfig  # composed at submission, so a YAML file edited while the job waits changes nothing
    values: dict[str, Any]  # resolved
    folder: Path
    sweep: SweepFolder

    def finished_earlier(self) -> ExitCode | None:
        """Its exit code, or None if it must run. Outdated results are withdrawn now, as it may never start."""
        with suppress(Busy), self.sweep.job_lock(self.folder, wait=False):
            return Receipt(self.values, self.folder, self.sweep.path).resume()
        return None

    def run(self) -> ExitCode:
        """Its exit code, whatever goes wrong. Only Ctrl-C is raised."""
        try:
            # The sweep may have been submitted again while this job was still in the queue.
            with self.sweep.job_lock(self.folder):
                self.sweep.require_holder(self.identity, self.number)
                receipt = Receipt(self.values, self.folder, self.sweep.path)
                if (code := receipt.resume()) is None:
                    code = self._run_with_hydra()
                    receipt.write(code)
                return code
        except Exception as error:
            return report_failure(error)

    def _run_with_hydra(self) -> ExitCode:
        version.setbase("1.3")
        setup_globals()
        context = HydraContext(config_loader=None, callbacks=Callbacks(self.config))  # type: ignore[arg-type]
        return ExitCode(run_job(run_config, self.config, "hydra.sweep.dir", "hydra.sweep.subdir", context).return_value)


def cluster_of(launcher: DictConfig) -> str | None:
    """submitit's name for the cluster of a Hydra launcher, or None if it is not one of submitit's."""
    return next((cluster for name, cluster in _CLUSTERS.items() if launcher._target_.endswith(name)), None)


def run_here(jobs: Sequence[SweepJob]) -> dict[int, JobExit]:
    """How each job ended, by number. They run in this process, one by one."""
    exits = {}
    # A job that was killed for memory took this process with it, and would again: the untried ones go first.
    for job in sorted(jobs, key=lambda job: job.folder.exists()):
        print(f"\n#{job.number}: {' '.join(job.overrides)}", flush=True)
        exits[job.number] = JobExit(job.run())
    return exits


def submit(jobs: Sequence[SweepJob], hydra: DictConfig) -> dict[int, JobExit]:
    """How each job ended, by number. They run through submitit, and Ctrl-C cancels those that have not ended."""
    settings = cast(dict[str, Any], OmegaConf.to_container(hydra.launcher, resolve=True))
    if settings["nodes"] != 1 or settings["tasks_per_node"] != 1:
        raise InputError(
            "A job is one task on one node: leave hydra.launcher.nodes and tasks_per_node at 1. "
            "To fit on several GPUs, raise hydra.launcher.gpus_per_node and intervention.devices or task.devices."
        )
    chosen = any("hydra.launcher.max_num_timeout=" in override for override in hydra.overrides.hydra)
    timeouts = settings.pop("max_num_timeout", 0)
    cluster = cluster_of(hydra.launcher)
    executor = _executor(str(cluster), settings, timeouts if chosen else timeouts or _TIMEOUTS)
    return _on_slurm(executor, jobs) if cluster == "slurm" else _locally(executor, jobs, settings)


def _executor(cluster: str, settings: dict[str, Any], timeouts: int) -> submitit.Executor:
    options: dict[str, Any] = {f"{cluster}_max_num_timeout": timeouts}
    try:
        executor = submitit.AutoExecutor(settings["submitit_folder"], cluster, **options)
    except RuntimeError as error:
        raise InputError("SLURM's srun is not on the PATH. Submit from a login node, or use local_cpu.") from error
    given = {key: it for key, it in settings.items() if key not in ("_target_", "submitit_folder") and it is not None}
    common = BaseQueueConf.__dataclass_fields__
    executor.update_parameters(**{key if key in common else f"{cluster}_{key}": it for key, it in given.items()})
    return executor


def _announce(job: SweepJob, handle: submitit.Job[int]) -> None:
    print(f"#{job.number} is job {handle.job_id}: {' '.join(job.overrides)}", flush=True)


def _exit_of(job: SweepJob, handle: submitit.Job[int], slurm_state: str = "") -> JobExit:
    log = handle.paths.stderr if handle.paths.stderr.exists() else handle.paths.stdout
    how = f" (SLURM: {slurm_state})" if slurm_state else ""
    ended = JobExit(ExitCode.BROKEN_RUN, f"It died{how}, perhaps out of memory or time. Its log: {log}")
    # submitit waits for a result that NFS has yet to show. One that was killed will have none.
    if handle.paths.result_pickle.exists() or slurm_state in ("COMPLETED", _GONE):
        with suppress(FailedJobError, UncompletedJobError):
            ended = JobExit(ExitCode(handle.result()), f"Its log: {log}")
    print(f"#{job.number} has ended, with exit code {int(ended.code)}.", flush=True)
    return ended


# Processes on this machine


def _locally(executor: submitit.Executor, jobs: Sequence[SweepJob], settings: dict[str, Any]) -> dict[int, JobExit]:
    """Run as many at a time as there is room for. submitit would start them all at once, and on the same GPUs."""
    threads = settings["cpus_per_task"] or 1
    at_once = 1 if settings["gpus_per_node"] else max(1, usable_cores() // threads)
    gpus = _visible_gpus(settings["gpus_per_node"] or 0)
    waiting, running, exits = deque(jobs), dict[submitit.Job[int], SweepJob](), {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job = waiting.popleft()
                running[handle := executor.submit(_Worker(job, threads, gpus))] = job
                _announce(job, handle)
            handle = next(as_completed(list(running), poll_frequency=0.2))
            job = running.pop(handle)
            exits[job.number] = _exit_of(job, handle)
    finally:
        for handle in running:
            handle.cancel()
    return exits


def _visible_gpus(count: int) -> str | None:
    """The first `count` of the GPUs that the user's CUDA_VISIBLE_DEVICES allows; None where it is not set."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    gpus = [gpu.strip() for gpu in allowed.split(",") if gpu.strip() not in ("", "-1")]
    if len(gpus) < count:
        raise InputError(
            f"hydra.launcher.gpus_per_node is {count}, but CUDA_VISIBLE_DEVICES={allowed} allows {len(gpus)}. "
            "Name more GPUs there, ask for fewer, or use hydra/launcher=local_cpu."
        )
    return ",".join(gpus[:count])


# SLURM


def _on_slurm(executor: submitit.Executor, jobs: Sequence[SweepJob]) -> dict[int, JobExit]:
    try:
        running = dict(zip(executor.submit_array([_Worker(job) for job in jobs]), jobs, strict=True))
    except FailedJobError as error:
        cure = "Set hydra.launcher.partition, account, mem_gb and so on to what the cluster offers."
        raise InputError(f"SLURM refused the jobs: {str(error).strip()}\n{cure}") from error
    exits = {}
    try:
        watcher = SqueueWatcher(handle.job_id for handle in running)
        for handle, job in running.items():
            handle.watcher = watcher
            _announce(job, handle)
        for handle in as_completed(list(running), poll_frequency=2):
            job, state = running.pop(handle), watcher.ended.get(handle.job_id, "")
            if state in _UNSCHEDULABLE:
                handle.cancel(check=False)
                cure = "Ask for fewer resources or less time, or another hydra.launcher.partition."
                exits[job.number] = JobExit(ExitCode.BAD_INPUT, f"SLURM could never start it ({state}). {cure}")
            else:
                exits[job.number] = _exit_of(job, handle, state)
    except KeyboardInterrupt:
        subprocess.run(["scancel", *(handle.job_id for handle in running)])
        raise
    return exits


class SqueueWatcher(InfoWatcher):
    """Tells submitit from squeue which jobs have ended.

    Its own watcher asks sacct. On a cluster without accounting, it would wait for ever for a job that was killed.
    """

    def __init__(self, job_ids: Iterable[str]) -> None:
        super().__init__(delay_s=30)
        self.ended: dict[str, str] = {}  # the last state of each job that is over for good
        self._states = dict.fromkeys(job_ids, "")
        self._reasons_given = set(_USUAL_WAITS)
        for job_id in self._states:
            self.register_job(job_id)

    def _make_command(self) -> list[str]:
        unfiltered = [word for name in os.environ if name.startswith("SQUEUE_") for word in ("-u", name)]
        options = ["--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r"]
        return ["env", *unfiltered, "squeue", *options]

    def read_info(self, string: bytes | str) -> dict[str, dict[str, str]]:
        rows = (line.strip().split("|", 2) for line in os.fsdecode(string).splitlines())
        listed = {row[0]: row[1:] for row in rows if len(row) == 3}
        for job_id, earlier in self._states.items():
            state, reason = listed.get(job_id, (_GONE, ""))
            if state == "PENDING" and reason in _UNSCHEDULABLE:
                state = reason
            elif state == "PENDING" and reason not in self._reasons_given:
                self._reasons_given.add(reason)
                print(f"SLURM keeps a job waiting: {reason}.", file=sys.stderr, flush=True)
            # Twice in a row, as a job on its way back into the queue may look ended for a moment.
            if state in _FINAL and earlier in _FINAL:
                self.ended.setdefault(job_id, state)
            self._states[job_id] = state
        return {job_id: {"State": state} for job_id, state in self.ended.items()}

    def get_state(self, job_id: str, mode: str = "standard") -> str:
        return self.get_info(job_id, mode).get("State", "UNKNOWN")

    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        return bool(self.get_info(job_id, mode))


# In a job's own process


@dataclass
class _Worker:
    """What submitit calls."""

    job: SweepJob
    threads: int | None = None  # where no scheduler confines the job to its cores
    gpus: str | None = None  # for CUDA_VISIBLE_DEVICES, which submitit's local launcher overwrites

    def __call__(self) -> int:
        if self.threads:
            os.environ.setdefault("OMP_NUM_THREADS", str(self.threads))
        if self.gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpus
        warning = submitit.JobEnvironment._usr_sig()
        submitits_handler: Any = signal.getsignal(warning)
        signal.signal(warning, partial(_requeue_and_leave, submitits_handler))
        return int(self.job.run())

    def checkpoint(self) -> DelayedSubmission:
        """The same job, to run again: its verdicts and its fit's checkpoint are in the cache."""
        return DelayedSubmission(self)


def _requeue_and_leave(requeue: Callable[..., None], number: int, frame: Any) -> NoReturn:
    """Call submitit's handler and end the process. It raises, which the job would publish as the guard's failure."""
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
