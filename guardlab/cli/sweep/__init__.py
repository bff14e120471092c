"""A sweep: check every job, skip those that are up to date, and run the rest.

Hydra's own sweeper numbers folders by position, and gives up at the first job that does not compose or return.
"""

import errno
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf, open_dict

from guardlab.cli.failures import report_failure
from guardlab.cli.jobs import prepare
from guardlab.cli.sweep.launchers import JobExit, SweepJob, cluster_of, run_here, submit
from guardlab.cli.sweep.resume import SweepFolder
from guardlab.config.schema import ConfigFaults
from guardlab.core.digests import digest
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import atomic
from guardlab.core.serialization import load_yaml
from guardlab.runs.folder import Inputs, Occupied, inputs_of
from guardlab.runs.layout import SCORED_TASKS
from guardlab.tasks.ignored import top_key
from guardlab.tasks.job import Job
from guardlab.tasks.steps.commands import path_setting

_CONFIG = "multirun.yaml"
_NOT_IDENTITY = ("logger", "cache", "verbose")  # these change no figure, so the job keeps its folder
_WORST_FIRST = (ExitCode.BROKEN_RUN, ExitCode.BAD_INPUT, ExitCode.GATE_FAILED, ExitCode.GATE_INCONCLUSIVE)


@dataclass
class _Sound:
    """A job whose config passed its check."""

    overrides: list[str]
    config: DictConfig
    values: dict[str, Any]
    directory: Path  # hydra.sweep.dir, which a swept key may be part of
    ignored: Mapping[str, str]


@dataclass
class _Faulty:
    overrides: list[str]
    error: Exception

    def report(self, number: int) -> JobExit:
        print(f"#{number}: {' '.join(self.overrides)}", file=sys.stderr)
        return JobExit(report_failure(self.error))


def is_supported(config: DictConfig) -> bool:
    """Whether `run_sweep` can run it. Otherwise the sweeper or the launcher is a plugin's, and Hydra drives it."""
    hydra = config.hydra
    known = hydra.launcher._target_.endswith(".BasicLauncher") or cluster_of(hydra.launcher) is not None
    return known and hydra.sweeper._target_.endswith(".BasicSweeper")


def run_sweep(
    config: DictConfig,
    parser: OverridesParser,
    compose: Callable[[list[str]], DictConfig],
    withdraw: Callable[[], None],
) -> ExitCode:
    """The worst of the jobs' exit codes. `withdraw` sets the folder's earlier results aside, if no job can start."""
    given = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
    given += (typed := list(config.hydra.overrides.task))
    checked = [_check(it, compose) for it in BasicSweeper.split_arguments(parser.parse_overrides(given), None)[0]]
    if len(faulty := [it for it in checked if isinstance(it, _Faulty)]) == len(checked):
        withdraw()
        if not checked:
            raise InputError("The sweep has no jobs: one of its lists of values is empty. Give each at least one.")
        # A mistyped command should take no job's number.
        return summarize([(number, it.overrides, it.report(number)) for number, it in enumerate(faulty)])
    if not faulty and (faults := _ignored_by_all([it for it in checked if isinstance(it, _Sound)], typed)):
        withdraw()
        raise ConfigFaults(faults)

    sweep = _make_folder(config, checked)
    identities = list(_identities(checked))
    reads = [read for it in checked if isinstance(it, _Sound) for read in inputs_of(it.values)]
    reads += [read for it in faulty for read in inputs_in(it.overrides)]
    numbers = sweep.assign({identity: it.overrides for identity, it in zip(identities, checked, strict=True)}, reads)
    with atomic(sweep.path / _CONFIG) as scratch:
        OmegaConf.save(config, scratch)

    planned = list(zip(checked, numbers, identities, strict=True))
    exits = {number: it.report(number) for it, number, _ in planned if isinstance(it, _Faulty)}
    jobs = [_job(it, number, identity, sweep) for it, number, identity in planned if isinstance(it, _Sound)]
    if len({job.folder for job in jobs}) < len(jobs):
        raise InputError("hydra.sweep.subdir gives two jobs one folder. Leave it out, or name every swept key in it.")

    finished = {job.number: JobExit(code) for job in jobs if (code := job.finished_earlier()) is not None}
    missing = [job for job in jobs if job.number not in finished]
    print(f"{len(checked)} jobs in {sweep.path}: {len(finished)} finished earlier, {len(missing)} to run.", flush=True)
    exits |= finished
    if missing:
        exits |= submit(missing, config.hydra) if cluster_of(config.hydra.launcher) else run_here(missing)

    code = summarize([(number, it.overrides, exits[number]) for it, number, _ in planned])
    if others := ", ".join(map(str, sorted(sweep.numbers() - set(numbers)))):
        print(f"The folder also holds runs with other settings, which a report includes: {others}.")
    if code in (ExitCode.BROKEN_RUN, ExitCode.BAD_INPUT):
        print(f"To run only what is missing, repeat the command with {shlex.quote(f'hydra.sweep.dir={sweep.path}')}.")
    sound = [it for it in checked if isinstance(it, _Sound)]
    if scored := [it.directory for it in sound if it.values["choices"].get("task") in SCORED_TASKS]:
        logger = [it for it in typed if it.startswith("logger=") and "," not in it]
        report = ["guardlab", "task=report", path_setting("task.run", Path(os.path.commonpath(scored))), *logger]
        print(f"Next, see all the jobs on one page:\n{shlex.join(report)}")
    return code


def summarize(jobs: Sequence[tuple[int, Sequence[str], JobExit]]) -> ExitCode:
    """List the jobs that failed, given each one's number, overrides and exit, and return the worst code."""
    print(f"\n{sum(not ended.code for _, _, ended in jobs)} of {len(jobs)} jobs ended with exit code 0.")
    for number, overrides, ended in jobs:
        if ended.code:
            print(f"  #{number} ended with {int(ended.code)}: {' '.join(overrides)}")
            if ended.detail:
                print(f"    {ended.detail}")
    codes = {ended.code for _, _, ended in jobs}
    return next((code for code in _WORST_FIRST if code in codes), ExitCode.DONE)


def inputs_in(overrides: Sequence[str]) -> Inputs:
    """The files and folders that any word of the overrides names, for a config that may not compose."""
    pairs = (it.lstrip("+~").partition("=") for it in overrides if not it.lstrip("+").startswith("hydra"))
    words = {key: [value.strip("'\""), *re.split(r"""\s*[][{},:'"]\s*""", value)] for key, _, value in pairs}
    return inputs_of(words, any_key=True)


def _check(overrides: list[str], compose: Callable[[list[str]], DictConfig]) -> _Sound | _Faulty:
    """Compose and check a job now, so that a mistake does not wait in a queue."""
    try:
        config = compose(overrides)
        job = _assembled(config, 0, Path())
        return _Sound(overrides, config, _values(job), Path(config.hydra.sweep.dir).absolute(), job.ignored)
    except Exception as error:
        return _Faulty(overrides, error)


def _ignored_by_all(jobs: Sequence[_Sound], typed: Sequence[str]) -> list[str]:
    """The faults of the user's settings that no job reads. `guard=keywords,smollm2 quant=int8` has none."""
    keys = [it for it in dict.fromkeys(map(top_key, typed)) if it != "cache"]  # cache=false repeats a finished job
    idle = [key for key in keys if all(key in job.ignored for job in jobs)]
    return [fault for key in idle if (fault := next(filter(None, (job.ignored[key] for job in jobs)), None))]


def _assembled(config: DictConfig, number: int, folder: Path) -> Job:
    """The checked job. Its config gets this number and folder, as values may refer to them."""
    with open_dict(config):
        config.hydra.job.id = config.hydra.job.num = number
        config.hydra.runtime.output_dir = str(folder)
    _make_current(config)
    return prepare(config, config.hydra, folder, swept=True)[1]


def _values(job: Job) -> dict[str, Any]:
    return {**job.config, "choices": dict(sorted(job.names.items()))}


def _make_current(config: DictConfig) -> None:
    """Let `${hydra:...}` refer to this config as it is now."""
    HydraConfig.instance().set_config(config)
    OmegaConf.set_readonly(config.hydra, False)  # undoing this is far quicker than giving it a copy


def _identities(checked: Iterable[_Sound | _Faulty]) -> Iterator[str]:
    """A digest for each job, which is the same for the same settings however the command spells or orders them."""
    seen: Counter[str] = Counter()
    for it in checked:
        settings = digest(_settings(it.values) if isinstance(it, _Sound) else sorted(it.overrides))
        seen[settings] += 1
        yield digest(settings, seen[settings])[:32]


def _settings(value: Any, top: bool = True) -> Any:
    if isinstance(value, dict):
        kept = {str(key): it for key, it in value.items() if not (top and key in _NOT_IDENTITY)}
        return {key: _settings(it, top and key == "choices") for key, it in kept.items()}
    if isinstance(value, list):
        return [_settings(it, False) for it in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _job(checked: _Sound, number: int, identity: str, sweep: SweepFolder) -> SweepJob:
    config = checked.config
    config.hydra.job.num = config.hydra.job.id = number
    config.hydra.sweep.dir = str(checked.directory)
    _make_current(config)
    folder = checked.directory / str(config.hydra.sweep.subdir)
    values = _values(_assembled(config, number, folder))
    return SweepJob(number, identity, checked.overrides, config, values, folder, sweep)


def _make_folder(config: DictConfig, checked: Iterable[_Sound | _Faulty]) -> SweepFolder:
    path = Path(config.hydra.sweep.dir).absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Use another hydra.sweep.dir=DIR.") from error
    if os.path.lexists(path / _CONFIG) and not _is_a_sweeps(path / _CONFIG):
        raise Occupied(f"{path / _CONFIG} is not guardlab's. Move it, or use another hydra.sweep.dir=DIR.")
    subdir = cast(dict[str, Any], OmegaConf.to_container(config.hydra.sweep))["subdir"]
    in_one_place = all(it.directory == path for it in checked if isinstance(it, _Sound))
    return SweepFolder(path, by_number=subdir == "${hydra.job.num}" and in_one_place)


def _is_a_sweeps(path: Path) -> bool:
    """Whether a sweep wrote this multirun.yaml. Only Hydra fills in `runtime`."""
    try:
        return bool(load_yaml(path.read_bytes())["hydra"]["runtime"]["version"])
    except (OSError, KeyError, TypeError, yaml.YAMLError):
        return False
