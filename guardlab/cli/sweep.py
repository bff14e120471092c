"""A sweep: check every job, skip those that are finished, and run the rest.

Hydra's own sweeper numbers folders by position, and gives up at the first job that does not compose or return.
"""

import errno
import os
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf, open_dict

from guardlab.cli.failures import report_failure, worst
from guardlab.cli.jobs import prepare
from guardlab.cli.numbering import SweepFolder
from guardlab.cli.submitting import Outcome, cluster_of, submit
from guardlab.cli.sweep_job import SweepJob
from guardlab.cli.withdrawing import inputs_in
from guardlab.core.digests import digest
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import atomic
from guardlab.core.strict_yaml import load_yaml
from guardlab.runs.claim import Occupied
from guardlab.tasks.execute import inputs_of

_CONFIG = "multirun.yaml"
_NOT_IDENTITY = ("logger", "cache")  # these change no figure, so the job keeps its folder


@dataclass
class _Checked:
    overrides: list[str]
    config: DictConfig | None = None
    values: dict[str, Any] | None = None
    fault: Exception | None = None
    directory: Path | None = None  # hydra.sweep.dir, which a swept key may be part of


def is_supported(config: DictConfig) -> bool:
    """Otherwise the sweeper or the launcher is a plugin's, and Hydra drives it."""
    hydra = config.hydra
    known = hydra.launcher._target_.endswith(".BasicLauncher") or cluster_of(hydra.launcher) is not None
    return known and hydra.sweeper._target_.endswith(".BasicSweeper")


def run_sweep(
    config: DictConfig,
    parser: OverridesParser,
    compose: Callable[[list[str]], DictConfig],
    withdraw: Callable[[], None],
) -> ExitCode:
    """`withdraw` sets the folder's earlier results aside, for when no job can start."""
    given = [*(f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items())]
    given += OmegaConf.to_container(config.hydra.overrides.task)  # type: ignore[arg-type]
    checked = [_check(it, compose) for it in BasicSweeper.split_arguments(parser.parse_overrides(given), None)[0]]
    if all(it.fault for it in checked):
        withdraw()
    if not checked:
        raise InputError("The sweep has no jobs: one of its lists of values is empty. Give each at least one.")
    if all(it.fault for it in checked):  # a mistyped command should take no job's number
        return summarize([(number, it.overrides, _refused(it, number)) for number, it in enumerate(checked)])
    sweep = _make_folder(config, checked)
    identities = list(_identities(checked))
    reads = [named for it in checked for named in (inputs_of(it.values) if it.values else inputs_in(it.overrides))]
    numbers = sweep.assign({identity: it.overrides for identity, it in zip(identities, checked, strict=True)}, reads)
    with atomic(sweep.path / _CONFIG) as scratch:
        OmegaConf.save(config, scratch)

    planned = list(zip(checked, numbers, identities, strict=True))
    outcomes = {number: _refused(it, number) for it, number, _ in planned if it.fault}
    jobs = [_job(it, number, identity, sweep) for it, number, identity in planned if not it.fault]
    if len({job.folder for job in jobs}) < len(jobs):
        raise InputError("hydra.sweep.subdir gives two jobs one folder. Leave it out, or name every swept key in it.")

    finished = {job.number: Outcome(code) for job in jobs if (code := job.finished_earlier()) is not None}
    missing = [job for job in jobs if job.number not in finished]
    print(f"{len(checked)} jobs in {sweep.path}: {len(finished)} finished earlier, {len(missing)} to run.", flush=True)
    outcomes |= finished
    if missing:
        outcomes |= submit(missing, config.hydra) if cluster_of(config.hydra.launcher) else _run_here(missing)

    code = summarize([(number, it.overrides, outcomes[number]) for it, number, _ in planned])
    if others := sorted(sweep.present() - set(numbers)):
        print(
            f"The folder also holds runs with other settings, which a report includes: {', '.join(map(str, others))}."
        )
    if code in (ExitCode.BROKEN_RUN, ExitCode.BAD_INPUT):
        print(f"To run only what is missing, repeat the command with {shlex.quote(f'hydra.sweep.dir={sweep.path}')}.")
    return code


def summarize(jobs: Sequence[tuple[int, Sequence[str], Outcome]]) -> ExitCode:
    print(f"\n{sum(not outcome.code for _, _, outcome in jobs)} of {len(jobs)} jobs ended with exit code 0.")
    for number, overrides, outcome in jobs:
        if outcome.code:
            print(f"  #{number} ended with {int(outcome.code)}: {' '.join(overrides)}")
            if outcome.detail:
                print(f"    {outcome.detail}")
    return worst(outcome.code for _, _, outcome in jobs)


def _check(overrides: list[str], compose: Callable[[list[str]], DictConfig]) -> _Checked:
    """Here, so that a mistake does not wait in a queue."""
    try:
        config = compose(overrides)
        values = _resolved(config, 0, Path())
        return _Checked(overrides, config, values, directory=Path(config.hydra.sweep.dir).absolute())
    except Exception as error:
        return _Checked(overrides, fault=error)


def _refused(checked: _Checked, number: int) -> Outcome:
    assert checked.fault is not None
    print(f"#{number}: {' '.join(checked.overrides)}", file=sys.stderr)
    return Outcome(report_failure(checked.fault))


def _resolved(config: DictConfig, number: int, folder: Path) -> dict[str, Any]:
    with open_dict(config):
        config.hydra.job.id = config.hydra.job.num = number
        config.hydra.runtime.output_dir = str(folder)
    HydraConfig.instance().set_config(config.copy())  # for ${hydra:...}; it makes what it is given read-only
    job = prepare(config, config.hydra, folder)[1]
    return {**job.config, "choices": dict(sorted(job.names.items()))}


def _identities(checked: Iterable[_Checked]) -> Iterator[str]:
    """The same for the same settings, however the command spells or orders them."""
    seen: Counter[str] = Counter()
    for it in checked:
        settings = digest(sorted(it.overrides) if it.values is None else _settings(it.values))
        seen[settings] += 1
        yield digest(settings, seen[settings])[:32]


def _settings(value: Any, top: bool = True) -> Any:
    if isinstance(value, dict):
        kept = {str(key): it for key, it in value.items() if not (top and key in _NOT_IDENTITY)}
        return {key: _settings(it, top and key == "choices") for key, it in kept.items()}
    if isinstance(value, list):
        return [_settings(it, False) for it in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _job(checked: _Checked, number: int, identity: str, sweep: SweepFolder) -> SweepJob:
    config = checked.config
    assert config is not None and checked.directory is not None
    config.hydra.job.num = config.hydra.job.id = number
    config.hydra.sweep.dir = str(checked.directory)
    HydraConfig.instance().set_config(config.copy())
    folder = checked.directory / str(config.hydra.sweep.subdir)
    values = _resolved(config, number, folder)
    return SweepJob(number, identity, checked.overrides, config, values, folder, sweep)


def _make_folder(config: DictConfig, checked: Iterable[_Checked]) -> SweepFolder:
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
    return SweepFolder(path, subdir == "${hydra.job.num}" and all(it.directory in (None, path) for it in checked))


def _is_a_sweeps(path: Path) -> bool:
    """Only Hydra fills in `runtime`."""
    try:
        return bool(load_yaml(path.read_bytes())["hydra"]["runtime"]["version"])
    except (OSError, KeyError, TypeError, yaml.YAMLError):
        return False


def _run_here(jobs: Sequence[SweepJob]) -> dict[int, Outcome]:
    outcomes = {}
    # A job that was killed for memory took this process with it, and would again: the untried ones go first.
    for job in sorted(jobs, key=lambda job: job.folder.exists()):
        print(f"\n#{job.number}: {' '.join(job.overrides)}", flush=True)
        outcomes[job.number] = Outcome(job.run())
    return outcomes
