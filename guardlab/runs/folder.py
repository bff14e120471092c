"""The run folder: claiming it, setting earlier results aside, and writing a run's files.

A run touches only what guardlab wrote, and never an input. Each file appears whole or not at all, and results.json
comes last, as it marks a finished run. docs/runs.md lists the guarantees.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from guardlab.core.console import narrate
from guardlab.core.digests import file_digest
from guardlab.core.errors import RUN_FOLDER, InputError, spelt
from guardlab.core.files import MASK_FILE, MODEL_FOLDER, atomic, before_placing, clear_scratch, named_paths
from guardlab.core.locks import Busy, lock_folder
from guardlab.core.serialization import to_jsonable
from guardlab.core.store import JOURNAL
from guardlab.runs.layout import (
    CONFIG,
    LASTING,
    LEDGER,
    PREDICTIONS,
    PREVIOUS,
    PREVIOUS_LEDGER,
    RECEIPT,
    RESULTS,
    SHARD,
    SHARD_TABLE,
    UNFINISHED,
    Layout,
    layout_of,
)
from guardlab.runs.ledger import Ledger, config_text, files_at, json_object, ledger_with_recognised, stored_config
from guardlab.runs.results import Results
from guardlab.runs.table import expanded

Inputs = Sequence[tuple[str, Path]]  # the files and folders that a run reads, each with the key that names it

_NO_INPUTS = ("logger.", "task.shards")  # a merge reads only the shards' own files, so it may write beside them
_MOVING = ".moving"  # the next previous/ until it is whole, so that a kill cannot part results from their table
_FINISHED_MARKS = (RESULTS, SHARD)
# Whoever finds one of these damaged is told to repeat the run, so they move aside although they have changed.
_RECORDS = (RESULTS, PREDICTIONS, SHARD, SHARD_TABLE, RECEIPT)
_UNFINISHED, _BROKEN, _DONE = range(3)
_ROWS_AT_ONCE = 2**15


class Occupied(InputError):
    """A run would touch what is not its own, so the folder is left as it is."""


# Claiming a folder


@contextmanager
def claim(folder: Path, layout: Layout, inputs: Inputs) -> Iterator[None]:
    """Hold a folder for one run. It is cleared first, so that no failure leaves results that could pass for new."""
    with _made(folder), _alone_in(folder):
        _withdraw_aloud(folder, layout, inputs)
        with recording(folder, layout, inputs):
            yield


def inputs_of(config: Mapping[str, Any], *, any_key: bool = False) -> list[tuple[str, Path]]:
    """The files and folders that a config reads. With `any_key`, every word may name a folder."""
    return [(key, path) for key, path in named_paths(config, any_key=any_key) if not key.startswith(_NO_INPUTS)]


def reader_of(path: Path, inputs: Inputs) -> str | None:
    """The setting that names this file, or anything in this folder, however it is spelt or linked."""
    if path.exists():
        for key, named in inputs:
            if any(it.samefile(path) for read in _link_targets(named) for it in (read, *read.parents)):
                return f"{key}={named}"
    return None


@contextmanager
def recording(folder: Path, layout: Layout, inputs: Inputs = ()) -> Iterator[None]:
    """Enter each of the layout's files in the ledger as it is written, and refuse to replace one that is not there."""
    ledger = Ledger(folder / LEDGER)
    if JOURNAL in layout.writes:  # it is appended to, in place
        ledger.add([(JOURNAL, "-")])
    token = before_placing.set(partial(_record, ledger, (*layout.writes, *layout.may_write), inputs, set()))
    try:
        yield
    finally:
        before_placing.reset(token)
        with suppress(OSError):
            ledger.prune()


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a new folder at once, so that it can be locked. It goes again if the run leaves it empty."""
    is_new = False
    with suppress(OSError):  # the run will say why it cannot write
        folder.mkdir(parents=True)
        is_new = True
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Keep other runs out. Two at once would leave the config of one beside the results of the other."""
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_folder(folder))
        except Busy:
            raise _occupied(f"Another run is under way in {folder}. Wait for it to end") from None
        yield


def _record(ledger: Ledger, tops: Sequence[str], inputs: Inputs, own: set[str], path: Path, scratch: Path) -> None:
    """Check and list a finished scratch copy, just before it takes the name `path`. `own` has what this run wrote."""
    if not path.is_relative_to(ledger.folder) or _top(name := path.relative_to(ledger.folder).as_posix()) not in tops:
        return
    new = {((name / it.relative_to(scratch)).as_posix(), file_digest(it)) for it in files_at(scratch)}
    is_same = path.is_file() and not path.is_symlink() and new == {(name, file_digest(path))}
    if not is_same:
        _require_replaceable(ledger, name, inputs)
        earlier = [it for it in ledger.names() if name in (it, _top(it))] if name in LASTING else []
        # If previous/ has this name, it has the last finished run's, and these are only an unfinished one's.
        if earlier and name not in own and not (ledger.folder / PREVIOUS / name).exists():
            previous = _previous_ledger(ledger.folder)
            _require_replaceable(previous, "", ())
            previous.add(ledger.entries_for(earlier))
            path.rename(previous.folder / name)
    ledger.add(new)
    own.add(name)


def _link_targets(path: Path) -> set[Path]:
    """Where a path leads, and where the links in a model's folder or a run's do."""
    found = [path]
    for folder in (path, path / MODEL_FOLDER):
        with suppress(OSError):
            found += [it for it in folder.iterdir() if it.is_symlink()]
    return {it.resolve() for it in found if it.exists()}


# Setting earlier results aside


def withdraw(folder: Path, layout: Layout, inputs: Inputs) -> bool:
    """Clear the folder for a run, or raise Occupied before anything changes. True if results went to previous/."""
    if not layout.writes or not folder.is_dir():
        return False
    try:
        known = ledger_with_recognised(folder)
        _require_free(known, layout, inputs)
        listed = [it for it in known.names() if _top(it) not in LASTING and not reader_of(folder / it, inputs)]
        damaged = [it for it in listed if it in _RECORDS and not known.owns(it)]
        going = [it for it in listed if it in damaged or known.owns(it)]
        going.sort(key=lambda name: name not in _FINISHED_MARKS)
        state = _DONE if damaged or (folder / _MOVING).is_dir() else _state(folder)
        is_kept = state >= max(_BROKEN, _state(folder / PREVIOUS))
        if is_kept or any(_top(it) in layout.writes for it in known.names() if _top(it) in LASTING):
            _require_replaceable(_previous_ledger(folder), "", inputs if is_kept else ())

        # Nothing has changed so far.
        for place in {folder, *(folder / _top(it) for it in (*going, *layout.may_write) if it not in LASTING)}:
            clear_scratch(place)
        ledger = Ledger(folder / LEDGER)
        ledger.add(known.entries)
        if state == _DONE:  # in case it was killed just after its results: these are no verdicts to resume from
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
        if is_kept:
            _move(ledger, going, Ledger(folder / _MOVING / PREVIOUS_LEDGER))
            _remove_previous(folder)
            (folder / _MOVING).rename(folder / PREVIOUS)
        for name in going:
            (folder / name).unlink(missing_ok=True)
        ledger.prune()
    except OSError as error:
        raise _unwritable(folder, error) from error
    return is_kept


def withdraw_if_free(folder: Path, layout: Layout, inputs: Inputs) -> None:
    """Set results aside after a command failed before its run began, so that they cannot pass for its own."""
    with suppress(InputError), _alone_in(folder):
        _withdraw_aloud(folder, layout, inputs)


def restore(folder: Path) -> None:
    """Bring the results in previous/ back, unless a run has begun since they went there."""
    previous = _previous_ledger(folder)
    back = sorted(previous.names(), key=lambda name: (name == RECEIPT, name in _FINISHED_MARKS))
    if not any(os.path.lexists(folder / name) for name in (CONFIG, *back)) and not previous.first_foreign():
        _move(previous, back, Ledger(folder / LEDGER))
        _remove_previous(folder)


def _withdraw_aloud(folder: Path, layout: Layout, inputs: Inputs) -> None:
    if withdraw(folder, layout, inputs):
        narrate(f"The earlier results were moved to {folder / PREVIOUS}.")


def _state(folder: Path) -> int:
    """How far the folder's run got. Results of any format count, as they are only moved."""
    if results := json_object(folder / RESULTS):
        return _DONE if results.get("status") == "done" else _BROKEN
    if shard := json_object(folder / SHARD):
        return _BROKEN if shard.get("broken") else _DONE
    return _UNFINISHED


def _move(source: Ledger, names: Iterable[str], target: Ledger) -> None:
    target.add(source.entries_for(names))
    for name in names:
        (target.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (source.folder / name).replace(target.folder / name)


def _remove_previous(folder: Path) -> None:
    """Remove a previous/ that has been checked. Its ledger goes last, so that what a kill leaves is still known."""
    for path in files_at(folder / PREVIOUS):
        if path.name != PREVIOUS_LEDGER:
            path.unlink()
    if (folder / PREVIOUS).is_dir():
        shutil.rmtree(folder / PREVIOUS)


def _previous_ledger(folder: Path) -> Ledger:
    return Ledger(folder / PREVIOUS / PREVIOUS_LEDGER)


def _top(name: str) -> str:
    return name.partition("/")[0]


# Refusing a folder


def _require_free(ledger: Ledger, layout: Layout, inputs: Inputs) -> None:
    folder = ledger.folder
    holds_model = any((folder / name).exists() for name in ("config.json", "adapter_config.json", MODEL_FOLDER))
    for key, path in inputs:
        # A folder may be named after a model that a server holds.
        if path.samefile(folder) and (holds_model or not key.endswith(".model")):
            raise _occupied(f"{key}={path} is the run folder, whose files would be overwritten")
        if key.endswith(".model") and holds_model and (path / MODEL_FOLDER).resolve() == folder.resolve():
            raise _occupied(f"{key}={path} reads its weights from the run folder, {folder}")
    if any((folder / name).exists() for name in layout.refuses):
        raise _occupied(f"{folder} holds {layout.holding}")
    if layout.reads_runs and (earlier := stored_config(folder)) and not layout_of(earlier).reads_runs:
        raise _occupied(f"{folder} holds another task's run, which would be overwritten")
    listed = ledger.names()
    for name in layout.writes:
        _require_replaceable(ledger, name, inputs, changed_too=name in _RECORDS and name in listed)


def _require_replaceable(ledger: Ledger, name: str, inputs: Inputs, changed_too: bool = False) -> None:
    """Raise Occupied if `name` is an input, or holds a file that is not as guardlab wrote it. "" is the folder."""
    path = ledger.folder / name
    if setting := reader_of(path, inputs):
        raise _occupied(f"This run would replace {path}, and it reads {setting}")
    if not changed_too and (foreign := ledger.first_foreign(name)):
        why = "has changed since guardlab wrote it" if ledger.entries_for([foreign]) else "is not guardlab's"
        raise Occupied(
            f"{ledger.folder / foreign} {why}, and this run would replace {'it' if foreign == name else path}. "
            f"Move it, or use another {spelt(RUN_FOLDER)}."
        )


def _occupied(cause: str) -> Occupied:
    return Occupied(f"{cause}. Use another {spelt(RUN_FOLDER)}.")


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {folder}: {error.strerror}. Use another {spelt(RUN_FOLDER)}.")


# Writing a run's files


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    try:
        with atomic(folder / CONFIG) as scratch:
            scratch.write_text(config_text(to_jsonable(config)), encoding="utf-8")
    except OSError as error:
        raise _unwritable(folder, error) from error


def write_predictions(folder: Path, table: pd.DataFrame) -> None:
    """Write the table a part at a time, as a compact one is several times larger once expanded."""
    plain_types = expanded(table.iloc[:0])
    schema = pa.Schema.from_pandas(plain_types, preserve_index=False)
    for place, name in enumerate(plain_types):
        if plain_types[name].dtype == object:
            schema = schema.set(place, pa.field(name, pa.infer_type(table[name].to_numpy(), from_pandas=True)))
    with atomic(folder / PREDICTIONS) as scratch, pq.ParquetWriter(scratch, schema, compression="zstd") as writer:
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part = expanded(table.iloc[start : start + _ROWS_AT_ONCE])
            writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False))


def write_results(folder: Path, results: Results) -> None:
    text = json.dumps(results.to_dict(), indent=2, ensure_ascii=False, allow_nan=False)
    with atomic(folder / RESULTS) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def leftovers(folder: Path) -> list[str]:
    """The weights that an earlier run left here. They may be the only copy, so they are named and never deleted."""
    started = (folder / CONFIG).stat().st_mtime_ns
    paths = [folder / name for name in (MODEL_FOLDER, MASK_FILE)]
    return [path.name for path in paths if path.exists() and path.stat().st_mtime_ns < started]
