"""A run's hold on its folder: it touches only what guardlab wrote, never an input, and keeps the last results."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from guardlab.core.digests import file_digest
from guardlab.core.errors import InputError
from guardlab.core.files import MODEL_FOLDER, before_placing, clear_scratch
from guardlab.core.locks import Busy, holding_folder
from guardlab.core.narration import narrate
from guardlab.runs import layout as names
from guardlab.runs.layout import LASTING, LEDGER, PREVIOUS, PREVIOUS_LEDGER, RESULTS, SHARD, Layout, layout_of
from guardlab.runs.ledger import Ledger, files_at
from guardlab.runs.recognising import json_object, recognised, stored_config

Inputs = Sequence[tuple[str, Path]]  # each with the key that names it

_MOVING = ".moving"  # the next previous/ until it is whole, so that a kill cannot part results from their table
# Whoever finds one of these damaged is told to repeat the run, so they move aside although they have changed.
_RECORDS = (RESULTS, names.PREDICTIONS, SHARD, names.SHARD_TABLE, names.RECEIPT)
_UNFINISHED, _BROKEN, _DONE = range(3)
_ELSEWHERE = "Use another hydra.run.dir=DIR."


class Occupied(InputError):
    """A run would touch what is not its own, so the folder is left as it is."""


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Keep other runs out. Two at once would leave the config of one beside the results of the other."""
    with ExitStack() as stack:
        try:
            stack.enter_context(holding_folder(folder))
        except Busy:
            raise Occupied(f"Another run is under way in {folder}. Wait for it to end. {_ELSEWHERE}") from None
        yield


def withdraw(folder: Path, layout: Layout, inputs: Inputs) -> bool:
    """Clear the folder for a run, or raise Occupied before anything changes. True if results went to previous/."""
    if not layout.writes or not folder.is_dir():
        return False
    try:
        ledger = _ledger_of(folder)
        _require_free(ledger, layout, inputs)
        listed = [it for it in ledger.names() if _top(it) not in LASTING and not reader_of(folder / it, inputs)]
        damaged = [it for it in listed if it in _RECORDS and not ledger.owns(it)]
        going = [it for it in listed if it in damaged or ledger.owns(it)]
        state = _DONE if damaged or (folder / _MOVING).is_dir() else _state(folder)
        kept = state >= max(_BROKEN, _state(folder / PREVIOUS))
        if kept or any(_top(it) in layout.writes for it in ledger.names() if _top(it) in LASTING):
            _require_own_previous(folder, inputs if kept else ())

        for place in {folder, *(folder / _top(it) for it in (*going, *layout.may_write) if it not in LASTING)}:
            clear_scratch(place)
        adopted, ledger = ledger.entries, Ledger(folder / LEDGER)
        ledger.add(adopted)
        if state == _DONE:  # in case it was killed just after its results: these are no verdicts to resume from
            shutil.rmtree(folder / names.UNFINISHED, ignore_errors=True)
        going.sort(key=lambda name: name not in (RESULTS, SHARD))  # first what marks a finished run
        if kept:
            _move(ledger, going, Ledger(folder / _MOVING / PREVIOUS_LEDGER))
            _empty(folder / PREVIOUS)
            (folder / _MOVING).rename(folder / PREVIOUS)
        for name in going:
            (folder / name).unlink(missing_ok=True)
        ledger.tidy()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. {_ELSEWHERE}") from error
    return kept


def withdraw_if_free(folder: Path, layout: Layout, inputs: Inputs) -> None:
    """For a command that failed before its run began: the earlier results must not pass for its own."""
    with suppress(InputError), alone_in(folder):
        if withdraw(folder, layout, inputs):
            narrate(f"The earlier results were moved to {folder / PREVIOUS}.")


def restore(folder: Path) -> bool:
    """Bring the results in previous/ back, unless a run has begun since they went there."""
    previous = Ledger(folder / PREVIOUS / PREVIOUS_LEDGER)
    back = sorted(previous.names(), key=lambda name: (name == names.RECEIPT, name in (RESULTS, SHARD)))
    if any(os.path.lexists(folder / name) for name in (names.CONFIG, *back)) or previous.first_foreign():
        return False
    _move(previous, back, Ledger(folder / LEDGER))
    _empty(previous.folder)
    return True


@contextmanager
def recording(folder: Path, layout: Layout, inputs: Inputs = ()) -> Iterator[None]:
    """Enter each of the layout's files in the ledger as it is written, and refuse to replace one that is not there."""
    ledger = Ledger(folder / LEDGER)
    if names.JOURNAL in layout.writes:  # it is appended to, in place
        ledger.add([(names.JOURNAL, "-")])
    token = before_placing.set(partial(_admit, ledger, (*layout.writes, *layout.may_write), inputs))
    try:
        yield
    finally:
        before_placing.reset(token)
        with suppress(OSError):
            ledger.tidy()


def reader_of(path: Path, inputs: Inputs) -> str | None:
    """The setting that names this file, or anything in this folder, however it is spelt or linked."""
    if path.exists():
        for key, named in inputs:
            if any(it.samefile(path) for read in _read_through(named) for it in (read, *read.parents)):
                return f"{key}={named}"
    return None


def _read_through(path: Path) -> set[Path]:
    """The path, and where the links of a model's folder or a run's lead."""
    found = [path]
    for folder in (path, path / MODEL_FOLDER):
        with suppress(OSError):
            found += [it for it in folder.iterdir() if it.is_symlink()]
    return {it.resolve() for it in found if it.exists()}


def _admit(ledger: Ledger, tops: Sequence[str], inputs: Inputs, path: Path, scratch: Path) -> None:
    if not path.is_relative_to(ledger.folder) or _top(name := path.relative_to(ledger.folder).as_posix()) not in tops:
        return
    new = {((name / it.relative_to(scratch)).as_posix(), file_digest(it)) for it in files_at(scratch)}
    is_same = path.is_file() and not path.is_symlink() and new == {(name, file_digest(path))}
    if not is_same:
        _require_replaceable(ledger, name, inputs)
    earlier = [it for it in ledger.names() if name in (it, _top(it))] if name in LASTING else []
    if earlier and not is_same and not (ledger.folder / PREVIOUS / name).exists():
        # Otherwise previous/ has those of the last finished run, and these are an unfinished one's.
        _require_own_previous(ledger.folder, ())
        previous = Ledger(ledger.folder / PREVIOUS / PREVIOUS_LEDGER)
        previous.add(ledger.of(earlier))
        path.rename(previous.folder / name)
    ledger.add(new)


def _ledger_of(folder: Path) -> Ledger:
    """With what it recognises added, in memory only."""
    ledger = Ledger(folder / LEDGER)
    for place in (folder / PREVIOUS, folder):  # the user may have copied or moved previous/ back
        aside = Ledger(place / PREVIOUS_LEDGER).entries - ledger.entries
        ledger.entries |= {
            (it, sha) for it, sha in aside if (folder / it).is_file() and file_digest(folder / it) == sha
        }
    if not ledger.of([names.CONFIG]):
        unlisted = set(recognised(folder)) - {name for name, _ in ledger.entries}
        ledger.entries |= {(it, file_digest(folder / it)) for it in unlisted if (folder / it).is_file()}
    return ledger


def _require_free(ledger: Ledger, layout: Layout, inputs: Inputs) -> None:
    folder = ledger.folder
    holds_model = any((folder / name).exists() for name in ("config.json", "adapter_config.json", MODEL_FOLDER))
    for key, path in inputs:
        # A folder may be named after a model that a server holds.
        if path.samefile(folder) and (holds_model or not key.endswith(".model")):
            raise Occupied(f"{key}={path} is the run folder, whose files would be overwritten. {_ELSEWHERE}")
        if key.endswith(".model") and holds_model and (path / MODEL_FOLDER).resolve() == folder.resolve():
            raise Occupied(f"{key}={path} reads its weights from the run folder, {folder}. {_ELSEWHERE}")
    if any((folder / name).exists() for name in layout.refuses):
        raise Occupied(f"{folder} holds {layout.holding}. {_ELSEWHERE}")
    if layout.reads_runs and (earlier := stored_config(folder)) and not layout_of(earlier).reads_runs:
        raise Occupied(f"{folder} holds another task's run, which would be overwritten. {_ELSEWHERE}")
    listed = ledger.names()
    for name in layout.writes:
        _require_replaceable(ledger, name, inputs, changed_too=name in _RECORDS and name in listed)


def _require_replaceable(ledger: Ledger, name: str, inputs: Inputs, changed_too: bool = False) -> None:
    if setting := reader_of(ledger.folder / name, inputs):
        raise Occupied(f"This run would replace {ledger.folder / name}, and it reads {setting}. {_ELSEWHERE}")
    if not changed_too and (foreign := ledger.first_foreign(name)):
        raise _not_ours(ledger, foreign, name)


def _require_own_previous(folder: Path, inputs: Inputs) -> None:
    previous = Ledger(folder / PREVIOUS / PREVIOUS_LEDGER)
    if setting := reader_of(previous.folder, inputs):
        raise Occupied(f"This run would replace {previous.folder}, and it reads {setting}. {_ELSEWHERE}")
    if foreign := previous.first_foreign():
        raise _not_ours(previous, foreign, "")


def _not_ours(ledger: Ledger, name: str, replaced: str) -> Occupied:
    why = "has changed since guardlab wrote it" if ledger.of([name]) else "is not guardlab's"
    what = "it" if name == replaced else ledger.folder / replaced
    return Occupied(
        f"{ledger.folder / name} {why}, and this run would replace {what}. Move it, or use another hydra.run.dir=DIR."
    )


def _state(folder: Path) -> int:
    if results := json_object(folder / RESULTS):
        return _DONE if results.get("status") == "done" else _BROKEN
    if shard := json_object(folder / SHARD):
        return _BROKEN if shard.get("broken") else _DONE
    return _UNFINISHED


def _move(source: Ledger, moved: Iterable[str], target: Ledger) -> None:
    target.add(source.of(moved))
    for name in moved:
        (target.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (source.folder / name).replace(target.folder / name)


def _empty(previous: Path) -> None:
    """Remove a previous/ that has been checked. Its ledger goes last, so that what a kill leaves is still known."""
    for path in files_at(previous):
        if path.name != PREVIOUS_LEDGER:
            path.unlink()
    if previous.is_dir():
        shutil.rmtree(previous)


def _top(name: str) -> str:
    return name.partition("/")[0]
