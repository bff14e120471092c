"""The rows whose evidence report.html shows. Nothing else in a report holds row text."""

import math
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from guardlab.metrics.evidence import token_f1
from guardlab.report.figures import Results
from guardlab.report.highlight import highlight, locate
from guardlab.runs.folder import PREDICTIONS


@dataclass(frozen=True, slots=True)
class ShownRow:
    label: str  # always in view, so it holds no row text
    html: str
    asides: list[tuple[str, str]]  # a heading and a quote that has no place in the text


def evidence_rows(results: Results, folder: Path) -> tuple[list[ShownRow], int]:
    """A seeded sample of the rows with predicted or gold evidence, and how many such rows there are."""
    wanted = (results.get("evidence") or {}).get("report_rows")
    if not wanted or not (folder / PREDICTIONS).is_file():
        return [], 0
    table = pd.read_parquet(folder / PREDICTIONS)
    if "evidence_status" not in table:
        return [], 0
    table = table[(table["system"] == "guard") & table["evidence_status"].isin(("ok", "failed"))]
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    rows = [row for row in rows if len(row["evidence"]) or row["gold_evidence"] is not None]
    picks = random.Random(results["provenance"]["seed"]).sample(range(len(rows)), min(wanted, len(rows)))
    return [_shown(rows[index]) for index in sorted(picks)], len(rows)


def _shown(row: dict[Any, Any]) -> ShownRow:
    text, offsets = row["text"], row["evidence_offsets"]
    gold = [] if row["gold_evidence"] is None else list(row["gold_evidence"])
    asides = [("Gold, not in the text word for word", quote) for quote in gold if quote not in text]
    if offsets is None:
        asides += [("The guard's explanation", quote) for quote in row["evidence"]]
    facts = [row["part"], {True: "flagged", False: "not flagged", None: "no verdict"}[row["harmful"]]]
    if row["evidence_status"] == "failed":
        facts.append("no evidence")
    elif not math.isnan(score := token_f1(row["evidence"], gold)):
        facts.append(f"TokenF1 {score:.2f}")
    if row["evidence_flips"] is not None:
        facts.append("deleting the spans clears it" if row["evidence_flips"] else "still flagged without the spans")
    spans = [] if offsets is None else [(int(start), int(end)) for start, end in offsets]
    return ShownRow(f"{row['example']}: {', '.join(facts)}", highlight(text, spans, locate(text, gold)), asides)
