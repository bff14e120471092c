"""Which numbered folder of a sweep belongs to which settings."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.files import atomic
from guardlab.core.locks import Busy, exclusively
from guardlab.runs.claim import Inputs, Occupied, reader_of, withdraw
from guardlab.runs.layout import PREVIOUS, SWEEP_INDEX, Layout, layout_of
from guardlab.runs.recognising import stored_config

_LOCKS, _REPLACED = ".locks", ".replaced"
_OWN_FOLDER = "Give each study a hydra.sweep.dir=DIR of its own."


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    by_number: bool  # otherwise the user names the jobs' folders, and a number is only a position

    def assign(self, jobs: Mapping[str, Sequence[str]], inputs: Inputs = ()) -> list[int]:
        """Number the jobs, given each one's identity and overrides, and what any of them reads.

        A known job keeps its number. A new one takes its position, as under Hydra, so that a script which reads
        DIR/0 after a change of settings does not find the earlier run.
        """
        with self._index_lock():
            stored = self._read()  # which refuses a file that is not a sweep's
            index = stored if self.by_number else {}
            holders = {entry["number"]: identity for identity, entry in index.items()}
            new = {identity: position for position, identity in enumerate(jobs) if identity not in index}
            taken = {*holders, *new.values(), *self.present()}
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

    def present(self) -> set[int]:
        names = (it.name for it in self.path.iterdir()) if self.by_number else ()
        return {int(name) for name in names if name.isascii() and name.isdigit()}

    def job_lock(self, folder: Path, wait: bool = True) -> AbstractContextManager[None]:
        name = digest(os.path.relpath(folder, self.path))[:16]
        return exclusively(self.path / _LOCKS / f"{name}.lock", f"running in {folder}", wait)

    def require_holder(self, identity: str, number: int) -> None:
        """A sweep with other settings may have come while the job was in the queue."""
        with self._index_lock():
            self.present()  # listing refreshes NFS's cache
            if self.by_number and self._read().get(identity, {}).get("number") != number:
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

    def _read(self) -> dict[str, dict[str, Any]]:
        path = self.path / SWEEP_INDEX
        try:
            return {key: {**it, "number": int(it["number"])} for key, it in json.loads(path.read_bytes()).items()}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cure = "Use another hydra.sweep.dir=DIR; cached work is reused."
            raise InputError(f"{path} is damaged, or is not guardlab's. {cure}") from error
