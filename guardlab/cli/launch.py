"""`Launcher`: composes a command's config, then runs it as one job or as a sweep.

`hydra.main` ends every failure with exit code 1 and drops the jobs' return values, so this drives the same classes.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import env_override, run_job
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from guardlab.cli.jobs import exit_code_of, prepare, run_config
from guardlab.cli.sweep import inputs_in, is_supported, run_sweep, summarize
from guardlab.cli.sweep.launchers import JobExit
from guardlab.cli.sweep.resume import SweepFolder
from guardlab.config.compose import CONFIG_NAME, Composer, command_line_composer
from guardlab.config.overrides import parse, refuse_several_values
from guardlab.config.schema import ConfigFaults
from guardlab.core.errors import ExitCode, InputError
from guardlab.runs.folder import inputs_of, withdraw_if_free
from guardlab.runs.layout import layout_of
from guardlab.tasks.execute import execute
from guardlab.tasks.job import Job

_CHOOSES_FOLDER = re.compile(r"\+*(task|experiments|multirun|hydra\.(run\.dir|sweep\.dir|mode))=")
_DEPENDS_ON_KEYS = re.compile(r"\$\{(?!oc\.env:|now:)")


@contextmanager
def open_launcher(config_dir: str | None = None) -> Iterator["Launcher"]:
    try:
        yield Launcher(command_line_composer(config_dir))
    finally:
        HydraConfig.instance().cfg = None  # `${hydra:...}` reads it


class Launcher:
    def __init__(self, composer: Composer) -> None:
        self._composer = composer
        self._hydra = Hydra("guardlab", composer.loader)

    def compose(self, overrides: list[str]) -> DictConfig:
        """The config, without the overrides that sweep."""
        with self._explaining(overrides):
            return self._composer.compose(overrides)

    def show_config(self, overrides: list[str], part: str, package: str | None, resolve: bool) -> None:
        config = self.compose(overrides)  # for its better messages
        if package is not None and package != "_global_" and OmegaConf.select(config, package) is None:
            raise InputError(f"--package {package} is not set. Leave it out to see every key.")
        self._hydra.show_cfg(CONFIG_NAME, overrides, part, package, resolve)

    def show_info(self, overrides: list[str], topic: str) -> None:
        self._hydra.show_info(topic, CONFIG_NAME, overrides)

    def launch(self, overrides: list[str], *, sweep: bool) -> ExitCode:
        if sweep:
            overrides = _deferring_swept_groups(overrides)
        with self.checking(overrides, sweep=sweep):
            config = self.compose(overrides)
        if sweep or config.hydra.mode == RunMode.MULTIRUN:
            return self._sweep(overrides)
        # Checked before Hydra makes the folder, so that a mistake or a listing leaves nothing behind.
        with self.checking(overrides, sweep=False):
            refuse_several_values(overrides)
            config.hydra.mode = RunMode.RUN
            config.hydra.runtime.output_dir = str(folder := Path(config.hydra.run.dir).absolute())
            HydraConfig.instance().set_config(config)
            with env_override(config.hydra.job.env_set):
                task, job = prepare(config, config.hydra, folder)
        return self._run(config, job) if task.needs_folder else execute(job)

    @contextmanager
    def checking(self, overrides: list[str], *, sweep: bool) -> Iterator[None]:
        """A failure in here sets aside the earlier results in the command's folder, as a failed run does."""
        try:
            yield
        except Exception:
            self._withdraw_earlier(overrides, sweep=sweep)
            raise

    def _run(self, config: DictConfig, job: Job) -> ExitCode:
        try:
            job.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            cure = "Choose a folder with hydra.run.dir=DIR."
            raise InputError(f"Cannot make {job.folder}: {error.strerror}. {cure}") from error
        callbacks = Callbacks(config)
        callbacks.on_run_start(config=config, config_name=CONFIG_NAME)
        context = HydraContext(config_loader=self._composer.loader, callbacks=callbacks)
        run = partial(execute, job)
        ended = run_job(lambda _: exit_code_of(run, job.folder), config, "hydra.run.dir", None, context)
        callbacks.on_run_end(config=config, config_name=CONFIG_NAME, job_return=ended)
        return ExitCode(ended.return_value)

    def _sweep(self, overrides: list[str]) -> ExitCode:
        swept = [*overrides, "hydra.mode=MULTIRUN"]
        with self.checking(overrides, sweep=True), self._explaining(overrides):
            config = self._hydra.compose_config(CONFIG_NAME, swept, RunMode.MULTIRUN, with_log_configuration=True)
        if not is_supported(config):
            with self._explaining(overrides):
                jobs = [job for batch in self._hydra.multirun(CONFIG_NAME, run_config, swept) for job in batch]
                return summarize([(at, job.overrides, JobExit(job.return_value)) for at, job in enumerate(jobs)])
        callbacks = Callbacks(config)
        callbacks.on_multirun_start(config=config, config_name=CONFIG_NAME)
        parser = OverridesParser.create(self._composer.loader)
        withdraw = partial(self._withdraw_earlier, overrides, sweep=True)
        code = run_sweep(config, parser, partial(self._compose_job, config), withdraw)
        callbacks.on_multirun_end(config=config, config_name=CONFIG_NAME)
        return code

    def _compose_job(self, sweep: DictConfig, overrides: list[str]) -> DictConfig:
        with self._explaining(overrides):
            return self._composer.loader.load_sweep_config(sweep, overrides)

    def _explaining(self, overrides: list[str]) -> AbstractContextManager[None]:
        return self._composer.explaining(overrides, self._faults)

    def _faults(self, overrides: list[str]) -> list[str]:
        """What the config check finds wrong, so that the user need not find out one run at a time."""
        try:
            config = self._composer.compose(overrides)
            prepare(config, config.hydra, Path(), swept=any(it.is_sweep_override() for it in parse(overrides)))
        except ConfigFaults as error:
            return error.faults
        except (HydraException, OmegaConfBaseException, InputError):
            pass  # it will be reported in its turn
        return []

    def _withdraw_earlier(self, overrides: list[str], *, sweep: bool) -> None:
        """Set aside the results in a failed command's folder, if the command names it beyond doubt.

        The whole command may not compose, so this falls back on those overrides that choose the folder.
        """
        deciding = [it for it in overrides if _CHOOSES_FOLDER.match(it)]
        without_task = [it for it in deciding if not it.startswith("task=")]
        for tried in (overrides, deciding, without_task):
            with suppress(Exception):  # the command's own error is the one to show
                config = self._composer.compose(tried)
                sweep = sweep or config.hydra.mode == RunMode.MULTIRUN
                place = config.hydra.sweep if sweep else config.hydra.run
                written = cast(dict[str, Any], OmegaConf.to_container(place))["dir"]
                if len(tried) < len(overrides) and _DEPENDS_ON_KEYS.search(str(written)):
                    return
                folder, values = Path(str(place.dir)).absolute(), _components_of(config)
                inputs = [*inputs_of(values), *inputs_in(overrides)]
                if sweep:
                    SweepFolder(folder, by_number=True).withdraw_all(layout_of(values), inputs)
                else:
                    withdraw_if_free(folder, layout_of(values), inputs)
                return


def _deferring_swept_groups(overrides: list[str]) -> list[str]:
    """The overrides with `++` before each key of a swept group, which each job checks for itself.

    Hydra would check `G.key=...` against the default choice of G, even when G is swept.
    """
    choices = (override.partition("=") for override in overrides)
    swept = tuple(f"{key.rpartition('@')[2]}." for key, _, value in choices if "," in value and "." not in key)
    return [f"++{override}" if override.startswith(swept) else override for override in overrides]


def _components_of(config: DictConfig) -> dict[str, Any]:
    """The components' nodes in a config that may be faulty, each resolved if it can be."""
    values: dict[str, Any] = {}
    for key in config:
        if key != "hydra":
            with suppress(Exception):
                node = config[key]
                values[str(key)] = OmegaConf.to_container(node)
                values[str(key)] = OmegaConf.to_container(node, resolve=True)
    return values
