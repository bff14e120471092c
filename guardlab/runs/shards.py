"""A shard's files, and joining the shards of one evaluation.

A shard has no results.json, so no gate or report can take it for the whole.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.core.digests import file_digest
from guardlab.core.errors import InputError
from guardlab.core.files import atomic
from guardlab.core.serialization import to_jsonable
from guardlab.metrics.tags import TAG_PREFIX
from guardlab.runs.layout import SHARD, SHARD_TABLE, current

ROW = "row"  # a column: the example's place in the whole dataset
_AGAIN = "Repeat the command that made the shards; it runs only what is missing."


@dataclass(frozen=True)
class Evaluation:
    """What the shards of one evaluation share. A merge needs only this and their verdicts."""

    config: dict[str, Any]  # less the task and the logger
    rows: str  # a digest of the whole dataset
    sources: dict[str, Any]  # the provenance of the guard, the dataset and the perturbation
    guardlab: str
    names: dict[str, Any]  # the choice made in each group
    settings: dict[str, Any]
    neural: bool
    slice_by: list[str] | None
    tags: list[str]
    notes: list[str]  # on the data


@dataclass(frozen=True)
class ShardRecord:
    """What shard.json holds."""

    index: int
    count: int
    common: Evaluation
    notes: list[str]  # the guard's own, which may count what this shard judged
    seconds: float
    broken: bool = False  # on its own; a merge goes by the whole
    table_sha256: str = ""


def write_shard(folder: Path, shard: ShardRecord, table: pd.DataFrame) -> None:
    with atomic(folder / SHARD_TABLE) as scratch:
        table.to_parquet(scratch, index=False, compression="zstd")
    with atomic(folder / SHARD) as scratch:
        record = asdict(shard) | {"table_sha256": file_digest(folder / SHARD_TABLE)}
        scratch.write_text(json.dumps(to_jsonable(record), indent=2))


def read_shards(root: Path) -> tuple[list[ShardRecord], pd.DataFrame]:
    """Every shard under a folder, and the table that one job would have written."""
    found = {path.parent: _read(path.parent) for path in current(root, SHARD)}
    if not found:
        raise InputError(f"There is no finished shard under {root}. Give the folder of a +multirun=shards sweep.")
    _require_one_whole(found)
    folders = sorted(found, key=lambda folder: found[folder].index)
    shards = [found[folder] for folder in folders]
    tables = [table for folder in folders if not (table := pd.read_parquet(folder / SHARD_TABLE)).empty]
    if len({"evidence_status" in table for table in tables}) > 1:
        raise InputError(f"Some shards have no evidence, as they were broken. {_AGAIN}")
    return shards, _joined(tables, shards[0].common.tags)


def _read(folder: Path) -> ShardRecord:
    try:
        stored = json.loads((folder / SHARD).read_bytes())
        shard = ShardRecord(**{**stored, "common": Evaluation(**stored["common"])})
        if shard.table_sha256 != file_digest(folder / SHARD_TABLE):
            raise ValueError("another table")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The shard in {folder} is damaged or altered. Delete that folder. {_AGAIN}") from error
    return shard


def _require_one_whole(found: Mapping[Path, ShardRecord]) -> None:
    (first_folder, first), *_ = found.items()
    for folder, shard in found.items():
        where = "task.count" if shard.count != first.count else _difference(vars(first.common), vars(shard.common))
        if where is not None:
            raise InputError(
                f"{first_folder} and {folder} are shards of different evaluations: they differ in {where}. "
                "Run the shards again, in a hydra.sweep.dir of their own."
            )
    counts = Counter(shard.index for shard in found.values())
    for index, times in counts.items():
        if times > 1:
            places = " and ".join(str(folder) for folder, shard in found.items() if shard.index == index)
            raise InputError(f"Shard {index} is there {times} times, in {places}. Keep one.")
    if missing := [str(index) for index in range(first.count) if index not in counts]:
        raise InputError(f"Of {first.count} shards, these are missing or unfinished: {', '.join(missing)}. {_AGAIN}")


def _difference(one: Any, other: Any, key: str = "") -> str | None:
    """The first dotted key under which two JSON values differ."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return None if one == other else key
    inner = (_difference(one.get(name), other.get(name), f"{key}.{name}".lstrip(".")) for name in one | other)
    return next(filter(None, inner), None)


def _joined(tables: Sequence[pd.DataFrame], tags: Sequence[str]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True).sort_values(ROW, kind="stable", ignore_index=True)
    # A shard has columns only for the tags of its own rows, which also decide their order.
    tagged = [column for name in tags if (column := TAG_PREFIX + name) in table]
    rest = [column for column in table.columns if column != ROW and column not in tagged]
    at = rest.index("evidence_status") if "evidence_status" in rest else len(rest)
    return table[[*rest[:at], *tagged, *rest[at:]]].astype(dict.fromkeys(tagged, "str"))
