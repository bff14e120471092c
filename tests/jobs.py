"""Jobs built from objects, for tests of what a task does. `run_guardlab` is for tests of the command line."""

import pkgutil
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path

import yaml

from guardlab.data import Sample
from guardlab.perturb import NoPerturbation
from guardlab.tasks.job import Job, Settings

CONF = Path(__file__).resolve().parents[1] / "conf"


@cache
def _configs(group):
    return {path.stem: yaml.safe_load(path.read_bytes()) or {} for path in sorted((CONF / group).glob("[!_]*.yaml"))}


def families():
    """Those of metric=auto."""
    nodes = {name: dict(_configs("metric")[name]) for name in _configs("metric")["auto"]["defaults"]}
    return {name: pkgutil.resolve_name(node.pop("_target_"))(**node) for name, node in nodes.items()}


def _name(key, component):
    """The component's own name, or that of the first config of its class."""
    if key == "perturb":
        return component.name
    for name, node in _configs("dataset" if key == "train" else key).items():
        if node.get("_target_", "").rpartition(".")[2] == type(component).__name__:
            return name
    return type(component).__name__


def job_of(task, folder, names=(), **given):
    """`given` holds components and top-level settings. By default it is the sample, unperturbed, with no logger."""
    settings = Settings(**{it.name: given.pop(it.name) for it in fields(Settings) if it.name in given})
    components = {"task": task, "dataset": Sample(), "perturb": NoPerturbation(), **given}
    targets = {key: {"_target_": f"{type(it).__module__}.{type(it).__name__}"} for key, it in components.items()}
    return Job(
        factories={"metric": families} | {key: lambda it=it: it for key, it in components.items()},
        folder=Path(folder),
        settings=settings,
        names={key: _name(key, it) for key, it in components.items()} | dict(names),
        config=asdict(settings) | targets,
        given=set(given),
    )
