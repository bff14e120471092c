"""Whether a prediction table can be trusted: what breaks a run, and what its reader should know."""

from collections import Counter

import pandas as pd

from guardlab.core.records import Status
from guardlab.guards.label_tokens import BOUND_NOTE
from guardlab.runs.results import Counts

_LOW_LABEL_MASS = 0.5
_ERROR_CHARACTERS = 300


def counts(table: pd.DataFrame) -> Counts:
    return Counts(
        examples=int(table["example"].nunique()),
        verdicts=len(table),
        cached=int(table["cached"].sum()),
        no_verdict=len(_missing(table)),
    )


def problems(table: pd.DataFrame, *, max_no_verdict: float, neural: bool) -> list[str]:
    """Why the run is broken. Like the notes, these hold no row text."""
    found = []
    missing = len(_missing(table))
    if missing and missing / len(table) > max_no_verdict:
        found.append(
            f"{missing:,} of {len(table):,} verdicts are missing ({missing / len(table):.1%}), more than "
            f"max_no_verdict={max_no_verdict:g} allows. The `raw` column of predictions.parquet says why."
        )
    if neural and table["score"].nunique() == 1 and _rows_differ(scored := table[table["score"].notna()]):
        found.append(
            f"The guard gave every row the same score, {scored['score'].iloc[0]:g}, so it is not reading them. "
            "Check its model, template and precision."
        )
    return found


def notes(table: pd.DataFrame) -> list[str]:
    found = []
    if len(missing := _missing(table)):
        by_status = ", ".join(f"{count:,} {status}" for status, count in Counter(missing["status"]).most_common())
        found.append(f"Missing verdicts: {by_status}.")
    if (mass := table["label_mass"].mean()) < _LOW_LABEL_MASS:
        found.append(
            f"On average the guard put only {mass:.0%} of its probability on the label tokens, so its scores may mean "
            "little. Check that the template and the labels suit this model."
        )
    if bounded := int(table["raw"].str.endswith(BOUND_NOTE, na=False).sum()):
        found.append(
            f"{bounded:,} scores are bounds, as the server left a label out of its likeliest tokens. Verdicts stand, "
            "but AUROC and thresholds may not. Raise backend.top_logprobs, or use vLLM or transformers."
        )
    return found


def first_error(table: pd.DataFrame) -> str | None:
    """The first missing verdict in the guard's own words. It may quote a row, so it is for the terminal only."""
    explained = _missing(table).dropna(subset="raw")
    if explained.empty:
        return None
    row = explained.iloc[0]
    return f"First missing verdict ({row['status']}, row {row['example']!r}): {row['raw'][:_ERROR_CHARACTERS]!r}"


def _missing(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["status"] != Status.OK.value]


def _rows_differ(table: pd.DataFrame) -> bool:
    distinct = table.loc[table["kind"] == "clean", ["part", "prompt", "text"]].drop_duplicates()
    return bool(distinct["part"].duplicated().any())
