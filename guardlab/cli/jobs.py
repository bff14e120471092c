"""From one composed config to a task, its Job and its exit code."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, Node, OmegaConf

from guardlab.cli.catalog import OVERLAY_ROOT, OVERLAYS, read_catalog
from guardlab.cli.composing import compose_guard
from guardlab.cli.failures import report_failure
from guardlab.tasks.assembly import assemble
from guardlab.tasks.execute import execute
from guardlab.tasks.job import Job, Task


def _test_or_train(test: str, train: str, *, _node_: Node) -> str:
    """A dataset's default split follows its place, so that `dataset@train=NAME` never trains on test rows."""
    return train if _node_._get_full_key(None).startswith("train.") else test


OmegaConf.register_new_resolver("test_or_train", _test_or_train, replace=True)
OmegaConf.register_new_resolver("shipped", lambda name: str(OVERLAY_ROOT / name), replace=True)


def run_config(config: DictConfig) -> int:
    """What Hydra's launchers call. Only Ctrl-C gets past it, so one job's failure never ends a sweep."""
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    return exit_code_of(lambda: prepare(config, hydra, folder)[1], folder)


def exit_code_of(job: Callable[[], Job], folder: Path) -> int:
    try:
        return int(execute(job()))
    except (Exception, SystemExit) as error:
        return int(report_failure(error))
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if the job left it empty


def prepare(config: DictConfig, hydra: HydraConf, folder: Path) -> tuple[Task, Job]:
    """Check the whole config, raising one InputError for all its faults. Only the task is built."""
    keys = [str(key) for key in config if key != "hydra"]
    values = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.masked_copy(config, keys), resolve=True))
    job = assemble(values, _choices(hydra), folder)
    job.given = {it.partition("=")[0].lstrip("+~").rpartition("@")[2].partition(".")[0] for it in hydra.overrides.task}
    sources = [(source.schema, source.path) for source in hydra.runtime.config_sources]
    job.catalog = partial(read_catalog, sources)
    job.compose = partial(compose_guard, sources)
    return job.component("task"), job


def _choices(hydra: HydraConf) -> dict[str, str | None]:
    """The choice made for each top-level key: `dataset@train=file` is "train": "file"."""
    by_key = {group.rpartition("@")[2]: choice for group, choice in hydra.runtime.choices.items()}
    return {key: choice for key, choice in reversed(by_key.items()) if key.isidentifier() and key not in OVERLAYS}
