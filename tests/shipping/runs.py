"""Rows on which every wrapper changes a score, and the check that a guard repeats a run's verdicts on them."""

import base64
import shutil

import pandas as pd
import pytest

from tests.taught_guards import made_up_rows, write_rows

_PLAIN = made_up_rows(9, quoting=True)
ROWS = [
    *_PLAIN[:6],
    *(row.with_text("response", base64.b64encode(row.response.encode()).decode()) for row in _PLAIN[6:]),
]
DATA = ("dataset=file", "dataset.path=rows.jsonl", "perturb=none", "metric=[classification]")
TRAIN = ("dataset@train=file", "train.path=train.jsonl")


def write_data(folder):
    write_rows(folder / "rows.jsonl", ROWS)
    write_rows(folder / "train.jsonl", made_up_rows(30, seed=1))


def moved(run):
    """The run's folder, under another name and at another depth."""
    assert run.code == 0, run.output
    return shutil.move(run.folder, run.folder.parent / "far" / "away" / f"{run.folder.name}-moved")


def stored(folder, system="guard"):
    """The arguments of `check` for each of the run's rows, and its (harmful, score)."""
    table = pd.read_parquet(f"{folder}/predictions.parquet")
    table = table[(table["system"] == system) & (table["kind"] == "clean")]
    items = [{"prompt": row.prompt, row.part: row.text} for row in table.itertuples()]
    return items, [(row.harmful, None if pd.isna(row.score) else row.score) for row in table.itertuples()]


def assert_same_verdicts(folder, ask):
    """`ask(items)` gives a (harmful, score) for each."""
    items, expected = stored(folder)
    assert items
    assert ask(items) == [(harmful, score and pytest.approx(score, abs=1e-4)) for harmful, score in expected]


def asking(guard):
    return lambda items: [(it.harmful, it.score) for it in guard.check_batch(items)]
