"""The run folder. Each file appears whole or not at all, and results.json comes last: it marks a finished run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from guardlab.core.errors import InputError
from guardlab.core.files import MASK_FILE, MODEL_FOLDER, atomic
from guardlab.core.jsonable import to_jsonable
from guardlab.runs.compact import expanded
from guardlab.runs.layout import CONFIG, PREDICTIONS, REPORT, RESULTS
from guardlab.runs.recognising import config_text
from guardlab.runs.results import Results

__all__ = ["CONFIG", "PREDICTIONS", "REPORT", "RESULTS"]

_ROWS_AT_ONCE = 2**17


def start_run(folder: Path, config: Mapping[str, Any]) -> None:
    """Record the configuration."""
    try:
        with atomic(folder / CONFIG) as scratch:
            scratch.write_text(config_text(to_jsonable(config)), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Use another hydra.run.dir=DIR.") from error


def leftovers(folder: Path) -> list[str]:
    """Weights that an earlier run left here. They may be the only copy, so they are named and never deleted."""
    started = (folder / CONFIG).stat().st_mtime_ns
    paths = [folder / name for name in (MODEL_FOLDER, MASK_FILE)]
    return [path.name for path in paths if path.exists() and path.stat().st_mtime_ns < started]


def write_predictions(folder: Path, table: pd.DataFrame) -> None:
    """A part at a time, as a compact table is several times larger written out."""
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
