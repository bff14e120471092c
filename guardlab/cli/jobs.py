"""One job of the command line, from its composed config to its exit code."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from guardlab.cli.failures import report_failure
from guardlab.config.compose import choices_of, composer_of, resolved, without_hydra
from guardlab.tasks.assembly import assemble
from guardlab.tasks.execute import execute
from guardlab.tasks.job import Job, Task


def prepare(config: DictConfig, hydra: HydraConf, folder: Path, *, swept: bool = False) -> tuple[Task, Job]:
    """The task and the Job of a composed config. One InputError holds all of the config's faults.

    A `swept` job may ignore a setting, as another job may read it.
    """
    given = (override.partition("=")[0] for override in hydra.overrides.task)
    values = resolved(without_hydra(config))
    job = assemble(values, choices_of(hydra), folder, composer_of(hydra), given, strict=not swept)
    job.overrides = list(hydra.overrides.task)
    return job.task, job


def run_config(config: DictConfig) -> int:
    """The exit code of one job of a sweep. This is the task function that Hydra's `run_job` calls."""
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    return exit_code_of(lambda: execute(prepare(config, hydra, folder, swept=True)[1]), folder)


def exit_code_of(run: Callable[[], int], folder: Path) -> int:
    """What `run` returns, or the code of its failure. Only Ctrl-C gets past, so one job never ends a sweep."""
    try:
        return int(run())
    except (Exception, SystemExit) as error:
        return int(report_failure(error))
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if the job left it empty
