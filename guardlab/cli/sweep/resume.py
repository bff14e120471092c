"""Running a sweep again: which folder belongs to which job (sweep.json), and whether a job is up to date (job.json)."""

import json
import os
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import guardlab
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import atomic, cache_dir, named_paths
from guardlab.core.locks import Busy, exclusively
from guardlab.runs.folder import Inputs, Occupied, inputs_of, reader_of, recording, restore, withdraw
from guardlab.runs.layout import PREVIOUS, RECEIPT, RESULTS, SWEEP_INDEX, Layout, is_previous, layout_of
from guardlab.runs.ledger import json_object, stored_config

_LOCKS, _REPLACED = ".locks", ".replaced"
_OWN_FOLDER = "Give each study a hydra.sweep.dir=DIR of its own."
_RETRIED = (ExitCode.BAD_INPUT, ExitCode.BROKEN_RUN)
# A gate's waivers expire and its policy names more files; a choice composes guards that its config only names;
# the others are about the present moment.
_NEVER_SKIPPED = tuple(f"guardlab.tasks.{name}." for name in ("gate", "choose", "check", "download", "listing"))
_LIBRARIES = ("torch", "transformers", "tokenizers", "torchao", "bitsandbytes", "vllm", "sentencex")


@dataclass(frozen=True)
class SweepFolder:
    """A sweep's folder. Its index gives each job's number by its identity, a digest of its settings."""

    path: Path
    by_number: bool  # otherwise the user names the jobs' folders, and a number is only a position

    def assign(self, jobs: Mapping[str, Sequence[str]], inputs: Inputs = ()) -> list[int]:
        """The jobs' numbers, given each one's identity and overrides, and what any of them reads.

        A known job keeps its number. A new one takes its position, as under Hydra, so that a script which reads
        DIR/0 after a change of settings does not find the earlier run.
        """
        with self._index_lock():
            stored = self._read_index()  # which refuses a file that is not a sweep's
            index = stored if self.by_number else {}
            holders = {entry["number"]: identity for identity, entry in index.items()}
            new = {identity: position for position, identity in enumerate(jobs) if identity not in index}
            taken = {*holders, *new.values(), *self.numbers()}
            unused = (number for number in count() if number not in taken)
            new = {identity: next(unused) if holders.get(at) in jobs else at for identity, at in new.items()}
            if self.by_number:
                self._make_room(new, holders, inputs)
            for identity, number in new.items():
                index.pop(holders.get(number, ""), None)
                index[identity] = {"number": number, "overrides": list(jobs[identity])}
            with atomic(self.path / SWEEP_INDEX) as scratch:
                scratch.write_text(json.dumps(index, indent=2) + "\n")
        return [index[identity]["number"] for identity in jobs]

    def numbers(self) -> set[int]:
        """The numbers of the jobs' folders that exist."""
        names = (it.name for it in self.path.iterdir()) if self.by_number else ()
        return {int(name) for name in names if name.isascii() and name.isdigit()}

    def job_lock(self, folder: Path, wait: bool = True) -> AbstractContextManager[None]:
        name = digest(os.path.relpath(folder, self.path))[:16]
        return exclusively(self.path / _LOCKS / f"{name}.lock", f"running in {folder}", wait)

    def require_holder(self, identity: str, number: int) -> None:
        """Refuse a job whose number went to a sweep with other settings while it was in the queue."""
        with self._index_lock():
            self.numbers()  # listing refreshes NFS's cache
            if self.by_number and self._read_index().get(identity, {}).get("number") != number:
                raise InputError(f"A later sweep has taken this job's place in {self.path}. {_OWN_FOLDER}")

    def withdraw_all(self, layout: Layout, inputs: Inputs) -> None:
        """Move each job's results to its previous/, from where they come back when the sweep asks for them again."""
        moved = 0
        for folder in sorted(self.path.glob("[!.]*/")) if (self.path / SWEEP_INDEX).is_file() else ():
            if (config := stored_config(folder)) and layout_of(config).reads_runs == layout.reads_runs:
                with suppress(Busy, InputError), self.job_lock(folder, wait=False):
                    moved += withdraw(folder, layout, inputs)
        if moved:
            print(f"The earlier results of {moved} jobs in {self.path} were moved to their {PREVIOUS}/.")

    def _make_room(self, new: Mapping[str, int], holders: Mapping[int, str], inputs: Inputs) -> None:
        """Set aside the runs that are in the way, and bring back those that are wanted again."""
        aside = self.path / _REPLACED
        folders = {number: self.path / str(number) for number in new.values()}
        # Without a holder or a run's config, a folder is not one of ours to move.
        in_the_way = [at for at, it in folders.items() if it.is_dir() and (at in holders or stored_config(it))]
        for moved in (*(folders[number] for number in in_the_way), *(aside / identity for identity in new)):
            if setting := reader_of(moved, inputs):
                raise Occupied(f"This sweep would move {moved}, and it reads {setting}. {_OWN_FOLDER}")
        for number in in_the_way:
            try:
                with self.job_lock(folders[number], wait=False):
                    pass
            except Busy as error:
                raise InputError(f"A job with other settings is running in {folders[number]}. {_OWN_FOLDER}") from error
        for number in in_the_way:
            aside.mkdir(exist_ok=True)
            known = number in holders and not (aside / holders[number]).exists()
            folders[number].rename(aside / (holders[number] if known else uuid.uuid4().hex))
        if in_the_way:
            print(f"Earlier runs with other settings were moved to {aside}: {', '.join(map(str, in_the_way))}.")
        for identity, number in new.items():
            if (aside / identity).is_dir() and not folders[number].exists():
                (aside / identity).rename(folders[number])

    def _index_lock(self) -> AbstractContextManager[None]:
        return exclusively(self.path / _LOCKS / "sweep.lock", f"numbering the jobs of {self.path}")

    def _read_index(self) -> dict[str, dict[str, Any]]:
        path = self.path / SWEEP_INDEX
        try:
            return {key: {**it, "number": int(it["number"])} for key, it in json.loads(path.read_bytes()).items()}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cure = "Use another hydra.sweep.dir=DIR; cached work is reused."
            raise InputError(f"{path} is damaged, or is not guardlab's. {cure}") from error


class Receipt:
    """A job's job.json, which holds a digest of all that it ran on. A sweep skips the job while that is unchanged.

    The digest is taken before the job runs, so that a file which changes under it does not pass for the one it read.
    """

    def __init__(self, config: Mapping[str, Any], folder: Path, sweep: Path) -> None:
        self._config, self._folder = config, folder
        self._stamp = None if always_runs(config) else digest(installation(), repr(config), named_files(config, sweep))

    def resume(self) -> ExitCode | None:
        """The exit code of a job that is up to date. Otherwise None, and its earlier results move to previous/."""
        previous = self._folder / PREVIOUS
        if is_previous(previous) and self._code_if_up_to_date(previous) is not None:  # set aside by a mistyped command
            restore(self._folder)
        if (code := self._code_if_up_to_date(self._folder)) is None:
            with suppress(InputError):  # the job will say so itself, and the others go on
                withdraw(self._folder, layout_of(self._config), inputs_of(self._config))
        return code

    def write(self, code: ExitCode) -> None:
        if self._stamp is None or code in _RETRIED or not self._folder.is_dir():
            return
        names = (it.name for it in self._folder.iterdir() if it.name != PREVIOUS)
        record = {
            "code": code,
            "stamp": self._stamp,
            "results": _results_digest(self._folder),
            "outputs": sorted(name for name in names if not name.startswith((".", "wandb"))),
        }
        # Where the user has a file of this name, the job only runs again.
        with suppress(Occupied), recording(self._folder, Layout((RECEIPT,))), atomic(self._folder / RECEIPT) as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n")

    def _code_if_up_to_date(self, place: Path) -> ExitCode | None:
        record = json_object(place / RECEIPT)
        with suppress(OSError, ValueError, KeyError, TypeError):
            is_whole = all((place / name).exists() or (self._folder / name).exists() for name in record["outputs"])
            if is_whole and (record["stamp"], record["results"]) == (self._stamp, _results_digest(place)):
                return ExitCode(record["code"])
        return None


def always_runs(config: Mapping[str, Any]) -> bool:
    """Whether a job's result may change although its config and its files do not."""
    afresh = not config["cache"] or config["task"]["_target_"].startswith(_NEVER_SKIPPED)
    return afresh or asks_unpinned_server(config) or runs_own_code(config)


def asks_unpinned_server(config: Mapping[str, Any]) -> bool:
    """Whether it names a server without a revision, which may answer otherwise next time."""
    return any(node.get("url") and not node.get("revision") for node in _mappings(config))


def runs_own_code(config: Mapping[str, Any]) -> bool:
    """Whether it names a user's function or component, which may read any file."""
    return any(
        isinstance(node.get("fn"), str) or not str(node.get("_target_", "guardlab.")).startswith("guardlab.")
        for node in _mappings({**config, "logger": None})
    )


@cache
def installation() -> str:
    """A digest of guardlab's files, which change in a checkout while its version stays, and of library versions."""
    package = Path(guardlab.__file__).parent
    files = (it for it in sorted(package.rglob("[!.]*")) if it.is_file() and "__pycache__" not in it.parts)
    versions = {name: [it.version for it in metadata.distributions(name=name)][:1] for name in _LIBRARIES}
    return digest({it.relative_to(package).as_posix(): file_digest(it) for it in files}, versions)


def named_files(config: Mapping[str, Any], sweep: Path) -> dict[str, str]:
    """A digest of each file or folder that any value names, less what the sweep itself writes there."""
    values = {**config, "logger": None}
    paths = {path for _, path in named_paths(values)}
    # A bare word under any key counts too, as a needless run costs less than a stale one. "/" is only a separator.
    paths |= {it for _, it in named_paths(values, any_key=True) if not it.is_absolute() and it.name.strip(".")}
    outputs = {sweep.resolve()}
    with suppress(OSError):  # a run goes on without a cache
        outputs.add(cache_dir("").resolve())
    found = {}
    for path in paths:
        with suppress(OSError):  # the job cannot read it either
            found[str(path)] = file_digest(path) if path.is_file() else digest(list(_listing(path, outputs)))
    return found


def _listing(folder: Path, skipped: Collection[Path]) -> Iterator[tuple[str, int, int, int]]:
    """The name, size and times of each file below a folder. Reading every weight would take a login node minutes."""
    seen, waiting = {*skipped, folder.resolve()}, sorted(folder.iterdir())
    while waiting:
        if (path := waiting.pop()).name.startswith(".") or path.name == "__pycache__":
            continue
        with suppress(OSError):
            if not path.is_dir():
                stat = path.stat()
                yield str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                waiting += sorted(path.iterdir())


def _mappings(value: Any) -> Iterator[Mapping[str, Any]]:
    """Every mapping in a JSON value, at any depth."""
    if isinstance(value, Mapping):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _mappings(item)


def _results_digest(folder: Path) -> str | None:
    return file_digest(path) if (path := folder / RESULTS).is_file() else None
