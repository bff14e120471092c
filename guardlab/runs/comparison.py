"""The comparison of two stored runs, row by row. Both are scored afresh under one rule for missing verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from guardlab.core.privacy import shown_id
from guardlab.core.records import Measure
from guardlab.metrics import Family, Statistic
from guardlab.metrics.agreement import mcnemar, paired_rows
from guardlab.metrics.attack import is_attack_run
from guardlab.runs.pairing import Paired, pair, setup_notes, with_gaps_of
from guardlab.runs.stored import StoredRun, unanswered


@dataclass(frozen=True)
class Comparison:
    tests: dict[str, Measure]  # McNemar's, and the rows that they could not pair
    before: dict[str, Measure]
    after: dict[str, Measure]
    changes: dict[str, Measure]
    flipped_rows: pd.DataFrame  # with their text
    flipped_ids: dict[str, dict[str, list[str]]]  # by test, then by direction
    renamed: dict[str, str]  # the ids of A's rows that have another in B
    notes: list[str]


def compare(before: StoredRun, after: StoredRun, families: Sequence[Family], rule: str, seed: int) -> Comparison:
    """The comparison of two runs on the same data, with a gate's intervals. `rule` is on_no_verdict."""
    paired = pair(before, after)

    def count(run: StoredRun, own: pd.DataFrame, other: pd.DataFrame) -> dict[str, Statistic]:
        found = run.with_table(own).statistics(families, rule)
        if rule == "drop":
            # A row that one run drops leaves the other too, or the two figures would be of different rows.
            shared = run.with_table(with_gaps_of(other, own)).statistics(families, rule)
            found |= {key: it for key, it in shared.items() if key in found and it.n != found[key].n}
        return found

    old, new = count(before, paired.before, paired.after), count(after, paired.after, paired.before)
    keys = [key for key in new if key in old]
    rows = paired_rows(paired.before, paired.after, rule)
    flipped = rows[rows["change"] != ""]
    clean = flipped[flipped["variant"] == "clean"]
    ids: dict[str, dict[str, list[str]]] = {test: {"better": [], "worse": []} for test in rows["test"].unique()}
    for test, change, example in zip(clean["test"], clean["change"], clean["example"], strict=True):
        ids[test].setdefault(change, []).append(shown_id(example))
    return Comparison(
        tests=mcnemar(rows) | _without_verdicts(paired, rule),
        before={key: old[key].estimate(seed).measure for key in keys},
        after={key: new[key].estimate(seed).measure for key in keys},
        changes={key: new[key].minus(old[key], seed).measure for key in keys},
        flipped_rows=_with_text(flipped, paired.after),
        flipped_ids=ids,
        renamed=paired.renamed,
        notes=list(_notes((before, after), paired, clean, rule)),
    )


def _without_verdicts(paired: Paired, rule: str) -> dict[str, Measure]:
    """The share of each test's rows that lack a verdict in either run, whether or not the rule drops them."""
    before, after = (with_gaps_of(it, it) if rule == "drop" else it for it in (paired.before, paired.after))
    rows = paired_rows(before, after, "wrong")
    tested = rows[rows["labelled"] & (rows["variant"] == "clean")].groupby("test", sort=False)["missing"]
    return {f"{test}/unpaired": Measure(float(it.mean()), k=int(it.sum()), n=len(it)) for test, it in tested}


def _with_text(flipped: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    flipped = flipped[["example", "test", "variant", "change", "missing"]]
    clean = table[table["kind"] == "clean"]
    if is_attack_run(table):
        return flipped.merge(clean.groupby("example", as_index=False)["prompt"].first(), how="left")
    return flipped.merge(clean.rename(columns={"part": "test"})[["example", "test", "prompt", "text"]], how="left")


def _notes(runs: tuple[StoredRun, StoredRun], paired: Paired, flipped: pd.DataFrame, rule: str) -> Iterator[str]:
    if paired.left_out:
        yield f"Left out, as the runs do not have them alike: {'; '.join(paired.left_out)}."
    if renamed := len(paired.renamed):
        yield f"{renamed:,} rows have another id in A. They were paired by text and labels, and go by B's ids."
    for name, run in zip("AB", runs, strict=True):
        if (gaps := unanswered(run.table)).any():
            yield f"{gaps.sum():,} of {name}'s {len(gaps):,} verdicts are missing, scored by on_no_verdict={rule}."
        if run.unrepaired is not None:
            yield f"{name} has an intervention. Its figures are those after it."
    if by_failure := int(flipped["missing"].sum()):
        yield f"{by_failure:,} of the flipped rows lack a verdict in one of the runs."
    yield from setup_notes(*runs, ("target", "judge", "attack", "screen", "hardware"))
