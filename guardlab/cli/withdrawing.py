"""A command that fails before any job starts. The earlier results in its folder must not pass for its own."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from guardlab.cli.numbering import SweepFolder
from guardlab.runs.claim import Inputs, withdraw_if_free
from guardlab.runs.layout import layout_of
from guardlab.tasks.execute import inputs_of

_CHOOSES_FOLDER = re.compile(r"\+*(task|experiments|multirun|hydra\.(run\.dir|sweep\.dir|mode))=")
_DEPENDS_ON_KEYS = re.compile(r"\$\{(?!oc\.env:|now:)")


def withdraw_earlier(overrides: Sequence[str], compose: Callable[[list[str]], DictConfig], *, sweep: bool) -> None:
    """Set them aside, if the command names its folder beyond doubt."""
    deciding = [it for it in overrides if _CHOOSES_FOLDER.match(it)]
    without_task = [it for it in deciding if not it.startswith("task=")]
    for tried in (list(overrides), deciding, without_task):
        with suppress(Exception):  # the command's own error is the one to show
            config = compose(tried)
            sweep = sweep or config.hydra.mode == RunMode.MULTIRUN
            place = config.hydra.sweep if sweep else config.hydra.run
            written = cast(dict[str, Any], OmegaConf.to_container(place))["dir"]
            if len(tried) < len(overrides) and _DEPENDS_ON_KEYS.search(str(written)):
                return
            folder, values = Path(str(place.dir)).absolute(), _resolvable(config)
            inputs = [*inputs_of(values), *inputs_in(overrides)]
            if sweep:
                SweepFolder(folder, by_number=True).withdraw_all(layout_of(values), inputs)
            else:
                withdraw_if_free(folder, layout_of(values), inputs)
            return


def inputs_in(overrides: Sequence[str]) -> Inputs:
    """Whatever a word of the overrides names, for a config that may not compose."""
    pairs = (it.lstrip("+~").partition("=") for it in overrides if not it.lstrip("+").startswith("hydra"))
    words = {key: [value.strip("'\""), *re.split(r"""\s*[][{},:'"]\s*""", value)] for key, _, value in pairs}
    return inputs_of(words, any_key=True)


def _resolvable(config: DictConfig) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key in config:
        if key != "hydra":
            with suppress(Exception):
                node = config[key]
                values[str(key)] = OmegaConf.to_container(node)
                values[str(key)] = OmegaConf.to_container(node, resolve=True)
    return values
