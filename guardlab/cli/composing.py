"""Another guard than the job's own, composed from overrides as the command line would compose it."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.tasks.job import ConfigFaults
from guardlab.tasks.schema import Checker, build


def compose_guard(
    sources: Sequence[tuple[str, str]], overrides: Sequence[str]
) -> tuple[dict[str, Any], Callable[[], Guard]]:
    """The resolved `guard`, `backend` and `quant`, and what checks and builds that guard."""
    path = ConfigSearchPathImpl()
    for scheme, place in sources:
        path.append("schema" if scheme == "structured" else "job", f"{scheme}://{place}")
    try:
        config = ConfigLoaderImpl(path).load_configuration("config", list(overrides), RunMode.RUN)
        values = {key: OmegaConf.to_container(config[key], resolve=True) for key in ("guard", "backend", "quant")}
    except (HydraException, OmegaConfBaseException, ValueError, yaml.YAMLError) as error:
        raise InputError(str(error).partition("\n")[0]) from error

    def make() -> Guard:
        checker = Checker()
        checked = checker.node("guard", values["guard"])
        if checker.faults:
            raise ConfigFaults(checker.faults)
        return cast(Guard, build(checked))

    return values, make
