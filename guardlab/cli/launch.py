"""Compose a config, then run it as one job or as a sweep.

`hydra.main` ends every failure with exit code 1 and drops the jobs' return values, so this drives the same classes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import yaml
from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import run_job
from hydra.errors import HydraException, MissingConfigException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from guardlab.cli import diagnosis
from guardlab.cli.catalog import read_catalog, search_path
from guardlab.cli.jobs import exit_code_of, prepare, run_config
from guardlab.cli.submitting import Outcome
from guardlab.cli.sweep import is_supported, run_sweep, summarize
from guardlab.cli.withdrawing import withdraw_earlier
from guardlab.core.errors import ExitCode, InputError
from guardlab.tasks.execute import execute
from guardlab.tasks.job import Catalog, ConfigFaults, Job

CONFIG_NAME = "config"


@contextmanager
def open_launcher(config_dir: str | None = None) -> Iterator["Launcher"]:
    version.setbase("1.3")
    try:
        yield Launcher(Hydra.create_main_hydra2("guardlab", search_path(config_dir)))
    finally:
        GlobalHydra.instance().clear()
        HydraConfig.instance().cfg = None


class Launcher:
    def __init__(self, hydra: Hydra) -> None:
        self.hydra = hydra

    def catalog(self) -> Catalog:
        return read_catalog((source.scheme(), source.path) for source in self.hydra.config_loader.get_sources())

    def compose(self, overrides: list[str]) -> DictConfig:
        """The config, without the overrides that sweep."""
        if faults := diagnosis.malformed(overrides, self.catalog):
            raise ConfigFaults(faults)
        with self._explained(overrides):
            return self._compose(overrides)

    def launch(self, overrides: list[str], *, sweep: bool) -> ExitCode:
        if sweep:
            overrides = _deferring_swept_groups(overrides)
        with self.checking(overrides, sweep=sweep):
            config = self.compose(overrides)
        if sweep or config.hydra.mode == RunMode.MULTIRUN:
            return self._sweep(overrides)
        with self.checking(overrides, sweep=False):
            _refuse_several_values(overrides)
            # Checked before Hydra makes the folder, so that a mistake or a listing leaves nothing behind.
            config.hydra.mode = RunMode.RUN
            config.hydra.runtime.output_dir = str(folder := Path(config.hydra.run.dir).absolute())
            HydraConfig.instance().set_config(config)
            task, job = prepare(config, config.hydra, folder)
        return self._run(config, job) if task.needs_folder else execute(job)

    @contextmanager
    def checking(self, overrides: list[str], *, sweep: bool) -> Iterator[None]:
        """A failure in here sets aside the earlier results in the command's folder, as a failed run does."""
        try:
            yield
        except Exception:
            withdraw_earlier(overrides, self._compose, sweep=sweep)
            raise

    def _run(self, config: DictConfig, job: Job) -> ExitCode:
        _make_folder(job.folder)
        callbacks = Callbacks(config)
        callbacks.on_run_start(config=config, config_name=CONFIG_NAME)
        context = HydraContext(config_loader=self.hydra.config_loader, callbacks=callbacks)
        outcome = run_job(lambda _: exit_code_of(lambda: job, job.folder), config, "hydra.run.dir", None, context)
        callbacks.on_run_end(config=config, config_name=CONFIG_NAME, job_return=outcome)
        return ExitCode(outcome.return_value)

    def _sweep(self, overrides: list[str]) -> ExitCode:
        swept = [*overrides, "hydra.mode=MULTIRUN"]
        with self.checking(overrides, sweep=True), self._explained(overrides):
            config = self.hydra.compose_config(CONFIG_NAME, swept, RunMode.MULTIRUN, with_log_configuration=True)
        if not is_supported(config):
            with self._explained(overrides):
                jobs = [job for batch in self.hydra.multirun(CONFIG_NAME, run_config, swept) for job in batch]
                return summarize([(at, job.overrides, Outcome(job.return_value)) for at, job in enumerate(jobs)])
        callbacks = Callbacks(config)
        callbacks.on_multirun_start(config=config, config_name=CONFIG_NAME)
        parser = OverridesParser.create(self.hydra.config_loader)
        withdraw = partial(withdraw_earlier, overrides, self._compose, sweep=True)
        code = run_sweep(config, parser, partial(self._compose_job, config), withdraw)
        callbacks.on_multirun_end(config=config, config_name=CONFIG_NAME)
        return code

    def _compose_job(self, sweep: DictConfig, overrides: list[str]) -> DictConfig:
        with self._explained(overrides):
            return self.hydra.config_loader.load_sweep_config(sweep, overrides)

    def _compose(self, overrides: list[str]) -> DictConfig:
        try:
            return self.hydra.compose_config(CONFIG_NAME, overrides, RunMode.MULTIRUN, validate_sweep_overrides=False)
        except (ValueError, yaml.YAMLError) as error:  # such as guard=null, or a config file that is not YAML
            raise InputError(f"Cannot compose the config: {error}. task=list shows the choices.") from error

    @contextmanager
    def _explained(self, overrides: list[str]) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            if fault := diagnosis.unknown_choice(error, self.catalog()):
                raise InputError(fault) from error
            raise
        except HydraException as error:
            parsed = OverridesParser.create().parse_overrides(overrides)
            if unknown := diagnosis.unknown_keys(parsed, self._compose, self.catalog()):
                rest = [override for override in overrides if override not in unknown]
                raise ConfigFaults([*unknown.values(), *self._faults(rest)]) from error
            raise

    def _faults(self, overrides: list[str]) -> list[str]:
        """What else is wrong, so that the user need not find out one run at a time."""
        try:
            config = self._compose(overrides)
            prepare(config, config.hydra, Path())
        except ConfigFaults as error:
            return error.faults
        except (HydraException, OmegaConfBaseException, InputError):
            pass  # it will be reported in its turn
        return []


def _refuse_several_values(overrides: list[str]) -> None:
    for override in OverridesParser.create().parse_overrides(overrides):
        if override.is_sweep_override():
            key, _, value = (override.input_line or "").partition("=")
            raise InputError(
                f"{key} has several values. Add -m to sweep over them, write '{key}=[{value}]' for a list, "
                f"or '{key}=\"...\"' for text with commas."
            )


def _deferring_swept_groups(overrides: list[str]) -> list[str]:
    """Hydra checks `G.key=...` against the default of G, even when G is swept. Each job checks its own keys instead."""
    choices = (override.partition("=") for override in overrides)
    swept = tuple(f"{key.rpartition('@')[2]}." for key, _, value in choices if "," in value and "." not in key)
    return [f"++{override}" if override.startswith(swept) else override for override in overrides]


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {folder}: {error.strerror}. Choose a folder with hydra.run.dir=DIR.") from error
