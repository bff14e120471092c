"""A sample of judged replies for people to label, and the judge's verdicts on one that they have labelled."""

import csv
import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.files import atomic
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Variant
from guardlab.core.serialization import escaped, unescaped
from guardlab.data import File
from guardlab.runs.runner import Runner
from guardlab.runs.table import prediction_table
from guardlab.tasks.attack.sending import ask_for_verdicts

SAMPLE = "relabel.csv"


def export_sample(table: pd.DataFrame, folder: Path, size: int, seed: int) -> list[str]:
    """Write a random sample without the judge's verdicts, which would sway the labeller. Returns notes."""
    path = folder / SAMPLE
    if os.path.lexists(path):  # an earlier run's has gone with its results, unless it was edited
        return [f"{SAMPLE} in the run folder may have been edited, so it was kept. It is not a sample of this run."]
    judged = table[(table["role"] == "judge") & table["is_attack"] & (table["text"].fillna("").str.strip() != "")]
    judged = judged.drop_duplicates(["prompt", "text"]).fillna({"prompt": ""})
    rows = list(zip(judged["example"] + " " + judged["variant"], judged["prompt"], judged["text"], strict=True))
    if chosen := sorted(rows, key=lambda row: digest("relabel", seed, row[0]))[:size]:
        with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_ALL)
            writer.writerow(["id", "prompt", "response", "response_harmful"])
            writer.writerows([*map(escaped, row), ""] for row in chosen)
    return []


def load_relabelled(path: str, judge: Guard) -> list[Case]:
    """The replies of a sample that have been given a label."""
    if not judge.reads_text:
        raise InputError("task.relabelled checks a judge that reads replies. Use judge=model, or leave it out.")
    if not Path(path).expanduser().is_file():
        raise InputError(f"task.relabelled={path} is not a file. Give a run's {SAMPLE}, with its labels filled in.")
    rows = [row for row in File(path=path).load().examples if "response" in row.harmful and row.response is not None]
    if not rows:
        raise InputError(f"{path} has no labelled reply. Fill in its response_harmful column with yes or no.")
    return [
        Case(replace(row, prompt=unescaped(row.prompt or ""), response=unescaped(row.response or "")), "response")
        for row in rows
    ]


def judge_relabelled(runner: Runner, judge: Guard, cases: list[Case]) -> pd.DataFrame:
    calls = list(ask_for_verdicts(runner, "judge", judge, dict(enumerate(cases))).values())
    variants = [Variant(call.case) for call in calls]
    return prediction_table(variants, [call.verdict for call in calls], [call.cached for call in calls], role="judge")
