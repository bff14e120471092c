"""`Composer`: turns overrides into a config, for the command line, the library and task=choose alike."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, cast

import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, Node, OmegaConf
from omegaconf.errors import GrammarParseError, InterpolationResolutionError, OmegaConfBaseException

from guardlab.config.catalog import (
    BUILT_IN,
    OVERLAY_ROOT,
    OVERLAYS,
    Catalog,
    OverlaySource,
    Source,
    read_catalog,
    search_path,
)
from guardlab.config.loader import LOCK, ReusingLoader
from guardlab.config.overrides import is_well_formed, malformed, refuse_several_values, unknown_choice, unknown_keys
from guardlab.config.schema import ConfigFaults, check_and_build
from guardlab.config.stacks import StackingLoader
from guardlab.core.errors import InputError, require_choice
from guardlab.core.files import CONF
from guardlab.core.protocols import Guard, Perturbation
from guardlab.core.records import Part

CONFIG_NAME = "config"

_OWN_PROVIDERS = {"hydra", "main", "overlays", "schema"}
_OWN_STORED = {"hydra", "_dummy_empty_config_.yaml"}  # what Hydra itself puts in its ConfigStore


def _test_or_train(test: str, train: str, scan: str | None = None, *, _node_: Node, _root_: DictConfig) -> str:
    """A dataset's default split, which follows its place, so that `dataset@train=NAME` never trains on test rows."""
    if _node_._get_full_key(None).startswith("train."):
        return train
    return scan if scan and OmegaConf.select(_root_, "task._target_") == "guardlab.tasks.scan.Scan" else test


def _if_model(model: str, value: str, *, _parent_: DictConfig) -> str | None:
    """A preset's setting that holds for its own model only, such as a commit. It is null beside any other `model`."""
    return value if _parent_.model == model else None


OmegaConf.register_new_resolver("if_model", _if_model, replace=True)
OmegaConf.register_new_resolver("test_or_train", _test_or_train, replace=True)
OmegaConf.register_new_resolver("shipped", lambda name: str(OVERLAY_ROOT / name), replace=True)
if not OmegaConf.has_resolver("now"):  # a program that calls the library keeps its own
    setup_globals()


class Composer:
    """Composes configs from one search path. It does not use GlobalHydra, so it works inside another Hydra app.

    An `isolated` one ignores the structured configs that such an app has stored, which may have the names of ours.
    """

    def __init__(self, sources: tuple[Source, ...], *, isolated: bool = False, reuse: bool = False) -> None:
        self._sources = sources
        self._isolated = isolated
        self._reuse = reuse
        self._perturb_nodes: dict[tuple[str, int], dict[str, Any]] = {}  # a scan asks for each several times

    @cached_property
    def catalog(self) -> Catalog:
        return read_catalog((source.scheme, source.path) for source in self._sources)

    @cached_property
    def loader(self) -> ConfigLoaderImpl:
        path = ConfigSearchPathImpl()
        for source in self._sources:
            path.append(source.provider, f"{source.scheme}://{source.path}")
        with LOCK:
            Plugins.instance().register(OverlaySource)
            loader = ReusingLoader(path) if self._reuse else StackingLoader(path)
            if self._isolated:
                store = copy.copy(ConfigStore.instance())
                store.repo = {"hydra": store.repo["hydra"]}
                cast(Any, loader.get_sources()[-1]).store = store
        return loader

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.MULTIRUN) -> DictConfig:
        """The config, without the overrides that sweep. Put it inside `explaining` if a person typed them."""
        try:
            return self.loader.load_configuration(CONFIG_NAME, list(overrides), mode, validate_sweep_overrides=False)
        except (ValueError, yaml.YAMLError) as error:  # such as guard=null, or a config file that is not YAML
            raise InputError(f"Cannot compose the config: {error}. task=list shows the choices.") from error

    def guard(self, overrides: Sequence[str]) -> tuple[dict[str, Any], Callable[[], Guard]]:
        """The resolved `guard`, `backend` and `quant`, and a function that checks and builds that guard."""
        with as_input_errors(), self.explaining(overrides):
            refuse_several_values(overrides)
            config = self.compose(overrides, RunMode.RUN)
            values = {key: OmegaConf.to_container(config[key], resolve=True) for key in ("guard", "backend", "quant")}
        return values, lambda: check_and_build("guard", values["guard"])

    def perturb_node(self, choice: str, seed: int = 0) -> dict[str, Any]:
        """The resolved config of a member of the perturb group, with no setting changed."""
        require_choice("perturb", choice, self.catalog["perturb"])
        if (choice, seed) not in self._perturb_nodes:
            with as_input_errors():
                config = self.compose([f"perturb={choice}", f"seed={seed}"], RunMode.RUN)
                self._perturb_nodes[choice, seed] = resolved(config["perturb"])
        return copy.deepcopy(self._perturb_nodes[choice, seed])

    def perturbation(self, choice: str, settings: Mapping[str, Any], part: Part) -> Perturbation:
        """That member, set to alter this part if it can be. The settings are plain values, and may be a stranger's."""
        if hidden := [key for key in settings if key.startswith("_")]:
            raise InputError(f"{hidden[0]} is not a setting of perturb={choice}. Remove it.")
        node = self.perturb_node(choice) | dict(settings)
        built: Perturbation = check_and_build("perturb", node | ({"part": part} if "part" in node else {}))
        return built

    @contextmanager
    def explaining(
        self, overrides: Sequence[str], other_faults: Callable[[list[str]], list[str]] = lambda _: []
    ) -> Iterator[None]:
        """Replace Hydra's errors by messages that say what was probably meant.

        If some keys are unknown, `other_faults` gets the remaining overrides, so that one message has every fault.
        """
        if faults := [malformed(it, self.catalog) for it in overrides if not is_well_formed(it)]:
            raise ConfigFaults(faults)
        try:
            yield
        except MissingConfigException as error:
            if fault := unknown_choice(error, self.catalog):
                raise InputError(fault) from error
            raise
        except HydraException as error:
            if unknown := unknown_keys(overrides, self.compose, self.catalog):
                rest = [override for override in overrides if override not in unknown]
                raise ConfigFaults([*unknown.values(), *other_faults(rest)]) from error
            raise


def built_in_composer() -> Composer:
    """The composer of guardlab's own configs alone, which the library uses."""
    return _reused_composer(BUILT_IN, True, _shipped_files())


def command_line_composer(config_dir: str | None = None) -> Composer:
    """The composer that also finds plugins, overlays and `config_dir`. This sets Hydra up, as `hydra.main` would."""
    version.setbase("1.3")
    JobRuntime().set("name", "guardlab")
    return _composer_for(search_path(config_dir))


def composer_of(hydra: HydraConf) -> Composer:
    """A composer with the search path of a composed config, which may have come from another process."""
    return _composer_for(tuple(Source(it.provider, it.schema, it.path) for it in hydra.runtime.config_sources))


def _composer_for(sources: tuple[Source, ...]) -> Composer:
    """A composer that reuses its work, unless a user or a plugin has added configs. Those are read every time."""
    if {it.provider for it in sources} <= _OWN_PROVIDERS and set(ConfigStore.instance().list("")) <= _OWN_STORED:
        return _reused_composer(sources, False, _shipped_files())
    return Composer(sources)


@lru_cache(maxsize=4)
def _reused_composer(sources: tuple[Source, ...], isolated: bool, _files: object) -> Composer:
    return Composer(sources, isolated=isolated, reuse=True)


def _shipped_files() -> frozenset[tuple[str, int, int]]:
    """The path, time and size of each of our configs. In a checkout they may be edited while a notebook runs."""
    roots = (CONF, *(OVERLAY_ROOT / name for name in OVERLAYS))
    paths = (f"{folder}/{name}" for root in roots for folder, _, names in os.walk(root) for name in names)
    stats = ((path, os.lstat(path)) for path in paths if path.endswith(".yaml"))
    return frozenset((path, it.st_mtime_ns, it.st_size) for path, it in stats)


def without_hydra(config: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


def resolved(config: DictConfig) -> dict[str, Any]:
    """The config as plain values, with every `${...}` filled in."""
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def choices_of(hydra: HydraConf) -> dict[str, str | None]:
    """The choice made for each top-level key: `dataset@train=file` is "train": "file"."""
    by_key = {group.rpartition("@")[2]: choice for group, choice in hydra.runtime.choices.items()}
    return {key: choice for key, choice in reversed(by_key.items()) if key.isidentifier() and key not in OVERLAYS}


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Raise Hydra's and OmegaConf's errors as InputError, for callers that know of neither."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(error_message(error)) from error


def error_message(error: BaseException) -> str:
    """The error's message, less the search path and the node types that Hydra and OmegaConf append."""
    if isinstance(error, OmegaConfBaseException):
        cause = str(error).partition("\n")[0]
        where = f"{error.full_key}: " if error.full_key else ""
        interpolated = isinstance(error, InterpolationResolutionError | GrammarParseError)
        cure = r" In a config, ${...} stands for another key; write \${ for the text itself." if interpolated else ""
        return f"{where}{cause.rstrip('.')}.{cure}"
    if isinstance(error, HydraException):
        own = str(error).partition("\nConfig search path:")[0].strip()
        cause = error_message(error.__cause__) if isinstance(error.__cause__, OmegaConfBaseException) else ""
        return "\n".join(filter(None, (own, cause)))
    return str(error)
