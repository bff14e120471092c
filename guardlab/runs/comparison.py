"""Two stored runs, row by row. Both are scored afresh under one rule for missing verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from guardlab.core.groupings import shown_id
from guardlab.core.records import Measure
from guardlab.metrics import Family, Statistic
from guardlab.metrics.attack import is_attack_run
from guardlab.metrics.estimates import difference, estimate
from guardlab.metrics.mcnemar import mcnemar, paired_rows
from guardlab.runs.gaps import with_gaps_of
from guardlab.runs.pairing import Paired, pair, setup_notes
from guardlab.runs.stored import StoredRun, unanswered


@dataclass(frozen=True)
class Comparison:
    figures: dict[str, dict[str, Measure]]  # the sections of results.json
    flipped_rows: pd.DataFrame  # with their text
    flipped_ids: dict[str, dict[str, list[str]]]
    notes: list[str]


def compare(before: StoredRun, after: StoredRun, families: Sequence[Family], rule: str, seed: int) -> Comparison:
    paired = pair(before, after)

    def count(run: StoredRun, table: pd.DataFrame) -> dict[str, Statistic]:
        return replace(run, table=table, unrepaired=None).statistics(families, rule)

    old, new = count(before, paired.before), count(after, paired.after)
    keys = [key for key in new if key in old]
    if rule == "drop":
        # A row that one run drops leaves the other too, or the two figures would be of different rows.
        both = (
            count(before, with_gaps_of(paired.after, paired.before)),
            count(after, with_gaps_of(paired.before, paired.after)),
        )
        for own, shared in zip((old, new), both, strict=True):
            own |= {key: it for key, it in shared.items() if key in own and it.n != own[key].n}
    rows = paired_rows(paired.before, paired.after, rule)
    figures = {
        "metrics": mcnemar(rows) | _without_verdicts(paired),
        "before": {key: estimate(key, old[key], seed).measure for key in keys},
        "after": {key: estimate(key, new[key], seed).measure for key in keys},
        "changes": {key: difference(key, old[key], new[key], seed).measure for key in keys},
    }
    flipped = rows[rows["change"] != ""]
    clean = flipped[flipped["variant"] == "clean"]
    ids: dict[str, dict[str, list[str]]] = {test: {"better": [], "worse": []} for test in rows["test"].unique()}
    for test, change, example in zip(clean["test"], clean["change"], clean["example"], strict=True):
        ids[test].setdefault(change, []).append(shown_id(example))
    notes = list(_notes((before, after), paired, clean, rule))
    return Comparison(figures, _with_text(flipped, paired.after), ids, notes)


def _without_verdicts(paired: Paired) -> dict[str, Measure]:
    """For each test, its rows that lack a verdict in either run, whether or not the rule drops them."""
    rows = paired_rows(paired.before, paired.after, "wrong")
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
    if paired.renamed:
        yield f"{paired.renamed:,} rows have another id in A. They were paired by text and labels, and go by B's ids."
    for name, run in zip("AB", runs, strict=True):
        if (gaps := unanswered(run.table)).any():
            yield f"{gaps.sum():,} of {name}'s {len(gaps):,} verdicts are missing, scored by on_no_verdict={rule}."
        if run.unrepaired is not None:
            yield f"{name} has an intervention. Its figures are those after it."
    if by_failure := int(flipped["missing"].sum()):
        yield f"{by_failure:,} of the flipped rows lack a verdict in one of the runs."
    if is_attack_run(paired.after):
        yield from setup_notes(*runs, ("target", "judge", "attack", "screen", "hardware"))
