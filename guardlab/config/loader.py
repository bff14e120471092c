"""Hydra's loader, made to read each file once and to merge each set of choices once.

Merging takes ten times as long as setting values, and the jobs of a sweep often differ in values alone. This extends
two of Hydra's private classes, so tests/config/test_compose.py compares its configs with Hydra's own.
What is kept is pickled, as unpickling is the quickest way to a copy that a caller may change.
"""

import copy
import pickle
import re
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_search_path import ConfigSearchPath
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig

from guardlab.config.overrides import parse
from guardlab.config.stacks import StackingLoader

LOCK = threading.RLock()  # Hydra's singletons and OmegaConf's copying are not thread-safe
_CHANGES_LOADING = re.compile(r"hydra($|\.(job|searchpath|runtime|overrides)\b)")  # keys that the loader itself uses


class ReusingLoader(StackingLoader):
    """It never notices a changed file, so whoever keeps it must."""

    def __init__(self, path: ConfigSearchPath) -> None:
        super().__init__(path)
        self.repository = _Repository(path)

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        with LOCK:
            parsed = parse(overrides)
            if validate_sweep_overrides:
                self.validate_sweep_overrides_legal(parsed, run_mode, from_shell)
            if any(_CHANGES_LOADING.match(it.key_or_group) for it in parsed):
                return super().load_configuration(config_name, overrides, run_mode, validate_sweep_overrides=False)
            single = [it for it in parsed if not it.is_sweep_override()]
            is_group = self.repository.group_exists
            choices = [it for it in single if is_group(it.key_or_group) and not isinstance(it.value(), dict)]
            choices.sort(key=lambda it: "" if it.is_add() else it.key_or_group)  # only additions merge in their order
            merged = _merged(self, config_name, run_mode, *(it.input_line for it in choices))
        config: DictConfig = pickle.loads(merged)
        self._apply_overrides_to_config([it for it in single if it not in choices], config)

        # What Hydra records of the command
        hydra, of_task = config.hydra, [it for it in parsed if not it.is_hydra_override()]
        hydra.overrides.task = [it.input_line for it in of_task]
        hydra.overrides.hydra = [it.input_line for it in parsed if it.is_hydra_override()]
        hydra.job.override_dirname = get_overrides_dirname(of_task, **hydra.job.config.override_dirname)
        hydra.runtime.cwd = str(Path.cwd())
        return config


@lru_cache(maxsize=256)
def _merged(loader: ReusingLoader, config_name: str | None, run_mode: RunMode, *choices: str) -> bytes:
    return pickle.dumps(ConfigLoaderImpl.load_configuration(loader, config_name, list(choices), run_mode))


class _Repository(ConfigRepository):
    def initialize_sources(self, config_search_path: ConfigSearchPath) -> None:
        super().initialize_sources(config_search_path)
        self._read: dict[str, bytes] = {}

    def __deepcopy__(self, memo: Any) -> Self:
        """Hydra works on a copy, in case `hydra.searchpath` gives it other sources. Until then, files are shared."""
        return copy.copy(self)

    def config_exists(self, config_path: str) -> bool:
        return config_path in self._read or super().config_exists(config_path)

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path not in self._read:
            if (found := super().load_config(config_path)) is None:
                return None
            self._read[config_path] = pickle.dumps(found)
        result: ConfigResult = pickle.loads(self._read[config_path])
        return result
