"""From one composed config to a task, its Job and its exit code."""

from contextlib import suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, Node, OmegaConf

from guardlab.cli.catalog import OVERLAYS, read_catalog
from guardlab.cli.composing import compose_guard
from guardlab.cli.failures import report_failure
from guardlab.cli.schema import Checker, Component, build
from guardlab.core.errors import InputError, suggest
from guardlab.tasks.job import ConfigFaults, Job, Settings, Task

# A job cannot do without these. Any other group in the defaults list is a component too, and may be empty.
_REQUIRED = ("task", "guard", "dataset", "metric", "logger")
_ATTACK_ONLY = ("target", "judge", "attack")
_SETTINGS = [field.name for field in fields(Settings)]


def _test_or_train(test: str, train: str, *, _node_: Node) -> str:
    """A dataset's default split follows its place, so that `dataset@train=NAME` never trains on test rows."""
    return train if _node_._get_full_key(None).startswith("train.") else test


OmegaConf.register_new_resolver("test_or_train", _test_or_train, replace=True)


def run_config(config: DictConfig) -> int:
    """What Hydra's launchers call. Only Ctrl-C gets past it, so one job's failure never ends a sweep."""
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    try:
        task, job = prepare(config, hydra, folder)
        return int(task.run(job))
    except (Exception, SystemExit) as error:
        return int(report_failure(error))
    finally:
        with suppress(OSError):
            folder.rmdir()  # only if the job left it empty


def prepare(config: DictConfig, hydra: HydraConf, folder: Path) -> tuple[Task, Job]:
    """Check the whole config, raising one InputError for all its faults. Only the task is built."""
    keys = [str(key) for key in config if key != "hydra"]
    values = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.masked_copy(config, keys), resolve=True))
    names = _choices(hydra)
    checker = Checker()
    settings = _settings(checker, values)
    components = _components(checker, values, known=list(dict.fromkeys([*names, *_REQUIRED])))
    if checker.faults or settings is None:
        raise ConfigFaults(checker.faults)
    if not getattr(components["task"].target, "attacks", False):  # its record should not name models that it never ran
        for key in _ATTACK_ONLY:
            values.pop(key, None)
            names.pop(key, None)
    sources = [(source.schema, source.path) for source in hydra.runtime.config_sources]
    job = Job(
        factories={key: partial(build, checked) for key, checked in components.items() if checked},
        folder=folder,
        settings=settings,
        names={key: name for key, name in names.items() if name is not None},
        config=values,
        catalog=partial(read_catalog, sources),
        compose=partial(compose_guard, sources),
    )
    return job.component("task"), job


def _choices(hydra: HydraConf) -> dict[str, str | None]:
    """The choice made for each top-level key: `dataset@train=file` is "train": "file"."""
    by_key = {group.rpartition("@")[2]: choice for group, choice in hydra.runtime.choices.items()}
    return {key: choice for key, choice in reversed(by_key.items()) if key.isidentifier() and key not in OVERLAYS}


def _settings(checker: Checker, values: dict[str, Any]) -> Settings | None:
    checked = checker.call("", Settings, {key: values[key] for key in _SETTINGS if key in values})
    if checker.faults:
        return None
    try:
        return cast(Settings, build(checked))
    except InputError as error:
        checker.fault(*str(error).split(" ", 1))
        return None


def _components(checker: Checker, values: dict[str, Any], known: list[str]) -> dict[str, Any]:
    components = {"task": checker.node("task", values.get("task"))}
    if isinstance(task := components["task"], Component) and not getattr(task.target, "needs_folder", True):
        return components
    for key, value in values.items():
        if key in OVERLAYS:
            checker.fault(key, "holds a file that changes nothing. Make its first line `# @package _global_`.")
        elif key not in (*known, *_SETTINGS):
            checker.fault(key, f"is not a key. {suggest(key, [*known, *OVERLAYS, *_SETTINGS])}")
        elif key in known and not isinstance(value, dict | None):
            checker.fault(key, f"cannot be {value!r}. It takes a component: choose one with GROUP@{key}=NAME.")
        elif key == "metric" and value and all(isinstance(v, dict) and [*v] == ["_target_"] for v in value.values()):
            # With no keys to check, a mistake elsewhere need not wait for the families to import pandas.
            components[key] = Component(partial(_check_and_build, key, value), {})
        elif key == "intervention" and "_target_" not in (value or {}):
            continue  # intervention=none, perhaps under an overlay's settings for another choice
        elif key in known:
            components[key] = checker.node(key, value)
    for key in _REQUIRED:
        value = values.get(key)
        if not value or (key != "metric" and isinstance(value, dict) and "_target_" not in value):
            checker.fault(key, f"is required, with a `_target_`. Choose one with {key}=NAME; task=list shows them.")
    return components


def _check_and_build(key: str, value: Any) -> Any:
    checker = Checker()
    checked = checker.node(key, value)
    if checker.faults:
        raise ConfigFaults(checker.faults)
    return build(checked)
