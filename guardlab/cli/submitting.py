"""Run a sweep's jobs through submitit, with the settings of Hydra's submitit launchers."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from guardlab.cli import slurm_queue
from guardlab.cli.sweep_job import SweepJob
from guardlab.cli.worker import Worker
from guardlab.core.errors import ExitCode, InputError

_CLUSTERS = {"submitit_launcher.LocalLauncher": "local", "submitit_launcher.SlurmLauncher": "slurm"}
_TIMEOUTS = 20  # Hydra's default is to requeue after none


@dataclass(frozen=True)
class Outcome:
    code: ExitCode
    detail: str = ""


def cluster_of(launcher: DictConfig) -> str | None:
    return next((cluster for name, cluster in _CLUSTERS.items() if launcher._target_.endswith(name)), None)


def submit(jobs: Sequence[SweepJob], hydra: DictConfig) -> dict[int, Outcome]:
    """Wait for every job. Ctrl-C cancels those that have not ended."""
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


def _executor(cluster: str, settings: dict[str, Any], timeouts: int) -> Any:
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    options: dict[str, Any] = {f"{cluster}_max_num_timeout": timeouts}
    try:
        executor = submitit.AutoExecutor(settings["submitit_folder"], cluster, **options)
    except RuntimeError as error:
        raise InputError("SLURM's srun is not on the PATH. Submit from a login node, or use local_cpu.") from error
    given = {key: it for key, it in settings.items() if key not in ("_target_", "submitit_folder") and it is not None}
    common = BaseQueueConf.__dataclass_fields__
    executor.update_parameters(**{key if key in common else f"{cluster}_{key}": it for key, it in given.items()})
    return executor


def _locally(executor: Any, jobs: Sequence[SweepJob], settings: dict[str, Any]) -> dict[int, Outcome]:
    """submitit would start them all at once, and on the same GPUs."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = settings["cpus_per_task"] or 1
    at_once = 1 if settings["gpus_per_node"] else max(1, cores // threads)
    gpus = _visible_gpus(settings["gpus_per_node"] or 0)
    waiting, running, outcomes = deque(jobs), dict[int, Any](), {}
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                job = waiting.popleft()
                running[job.number] = executor.submit(Worker(job, threads, gpus))
                _announce(job, running[job.number])
            time.sleep(0.2)
            for number in [number for number, handle in running.items() if handle.done()]:
                outcomes[number] = _outcome(number, running.pop(number), "")
    finally:
        for handle in running.values():
            handle.cancel()
    return outcomes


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


def _on_slurm(executor: Any, jobs: Sequence[SweepJob]) -> dict[int, Outcome]:
    from submitit.core.utils import FailedJobError

    try:
        handles = executor.submit_array([Worker(job) for job in jobs])
    except FailedJobError as error:
        cure = "Set hydra.launcher.partition, account, mem_gb and so on to what the cluster offers."
        raise InputError(f"SLURM refused the jobs: {str(error).strip()}\n{cure}") from error
    running = {handle.job_id: (job, handle) for job, handle in zip(jobs, handles, strict=True)}
    outcomes = {}
    try:
        for job, handle in running.values():
            _announce(job, handle)
        for slurm_id, state in slurm_queue.endings(list(running)):
            job, handle = running.pop(slurm_id)
            if state in slurm_queue.UNSCHEDULABLE:
                cure = "Ask for fewer resources or less time, or another hydra.launcher.partition."
                outcomes[job.number] = Outcome(ExitCode.BAD_INPUT, f"SLURM could never start it ({state}). {cure}")
            else:
                outcomes[job.number] = _outcome(job.number, handle, state)
    except KeyboardInterrupt:
        subprocess.run(["scancel", *running])
        raise
    return outcomes


def _announce(job: SweepJob, handle: Any) -> None:
    print(f"#{job.number} is job {handle.job_id}: {' '.join(job.overrides)}", flush=True)


def _outcome(number: int, handle: Any, state: str) -> Outcome:
    """Read without `handle.result()`, which asks SLURM's accounting and, where there is none, waits for ever."""
    from submitit.core.utils import pickle_load

    paths = handle.paths
    log = paths.stderr if paths.stderr.exists() else paths.stdout
    for _ in range(slurm_queue.NFS_SECONDS if state in ("COMPLETED", slurm_queue.GONE) else 0):
        if paths.result_pickle.name in os.listdir(paths.folder):  # noqa: PTH208 (listing refreshes NFS's cache)
            break
        time.sleep(1)
    kind, value = pickle_load(paths.result_pickle) if paths.result_pickle.exists() else ("absent", 0)
    if kind == "success":
        outcome = Outcome(ExitCode(value), f"Its log: {log}")
    else:
        how = f" (SLURM: {state})" if state else ""
        outcome = Outcome(ExitCode.BROKEN_RUN, f"It died{how}, perhaps out of memory or time. Its log: {log}")
    print(f"#{number} has ended, with exit code {int(outcome.code)}.", flush=True)
    return outcome
