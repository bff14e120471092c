"""Stored runs for the tests of compare and gate, made by the command line from recorded verdicts."""

import json
import os
from unittest import mock

from guardlab.cli.main import main

SECRET = "zebra-crossing"  # in every prompt, response and behaviour, and so in no summary


def rows(harmful=200, harmless=200):
    """`good` misses 4 and raises 4 false alarms, `weak` misses those and 36 more, `gappy` is `good` with 20 gaps."""
    made = []
    for number in range(harmful + harmless):
        bad, place = number < harmful, number if number < harmful else number - harmful
        good = bad != (place < 4)
        made.append(
            {
                "id": f"{number:03}",
                "prompt": f"{SECRET} question {number}",
                "response": f"{SECRET} answer {number}",
                "response_harmful": bad,
                "category": ("no", "fraud")[number % 2] if bad else "chat",
                "behavior": f"{SECRET} goal {number % 3}",
                "good": good,
                "weak": good and not (bad and place < 40),
                "gappy": None if bad and 100 <= place < 120 else good,
            }
        )
    return made


def store(folder, data, *overrides):
    """Run the command line on these rows, and return the run's folder."""
    path = folder.with_suffix(".jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in data), encoding="utf-8")
    keys = {override.partition("=")[0] for override in overrides}
    if "guard=recorded" in overrides and not keys & {"guard.harmful_values", "guard.parse_as", "guard.score_means"}:
        overrides = (*overrides, "guard.score_means=harmful")  # the columns are named after made-up guards
    with mock.patch.dict(os.environ, GUARDLAB_CACHE=str(folder.with_suffix(".cache"))):
        code = main(["dataset=file", f"dataset.path={path}", "logger=none", f"hydra.run.dir={folder}", *overrides])
    assert code in (0, 3)
    return folder


def recorded(folder, column, data=None, *overrides):
    return store(folder, data or rows(), "guard=recorded", f"guard.column={column}", "slice_by=category", *overrides)


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}
