"""From the prediction table to keyed measures."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import pandas as pd

from guardlab.core.errors import InputError, require_choice, suggest
from guardlab.core.records import PARTS, Measure, PluginMeasure
from guardlab.metrics.coverage import coverage
from guardlab.metrics.estimates import difference
from guardlab.metrics.intervals import Bootstrap
from guardlab.metrics.rows import NO_VERDICT_POLICIES, Family, Figures, Rows
from guardlab.metrics.statistics import Statistic, Undefined, measure_all
from guardlab.metrics.tags import groupings

_TAG = "tag."


def score(
    table: pd.DataFrame,
    families: Sequence[Family],
    *,
    on_no_verdict: str = "wrong",
    seed: int = 0,
    matched_to: pd.DataFrame | None = None,
) -> dict[str, Measure]:
    """Measure one system's rows. `matched_to` holds the baseline's rows, if there is an intervention."""
    measures = {}
    for rows, baseline in rows_by_part(table, matched_to, on_no_verdict):
        owners: dict[str, Family] = {}
        for key, measure in measure_all(
            _figures(rows, baseline, families, owners), Bootstrap(rows.prompts, seed)
        ).items():
            ours = getattr(owners[key], "__module__", "").startswith("guardlab.")
            measures[key] = measure if ours else PluginMeasure(**asdict(measure))
    return measures


def paired_changes(
    before: pd.DataFrame,
    after: pd.DataFrame,
    families: Sequence[Family],
    *,
    on_no_verdict: str = "wrong",
    seed: int = 0,
) -> dict[str, Measure]:
    """After minus before for every key, with both sides matched to the false-positive rate of `before`."""
    changes = {}
    absent = Undefined("not measured")
    for rows, baseline in rows_by_part(after, before, on_no_verdict):
        assert baseline is not None
        old, new = statistics_of(baseline, baseline, families), statistics_of(rows, baseline, families)
        for key in new | old:
            changes[key] = difference(key, old.get(key, absent), new.get(key, absent), seed).measure
    return changes


def score_slices(
    table: pd.DataFrame,
    families: Sequence[Family],
    tags: Sequence[str] | None = None,
    *,
    on_no_verdict: str = "wrong",
    seed: int = 0,
) -> dict[str, dict[str, dict[str, Measure]]]:
    """Measures by tag and value. `tags=None` takes the known groupings. Untagged rows are left out."""
    known = [column.removeprefix(_TAG) for column in table.columns if column.startswith(_TAG)]
    if tags is None:
        tags = groupings(table)
    elif isinstance(tags, str):
        tags = [tags]
    for tag in tags:
        if tag not in known:
            cure = suggest(tag, known) if known else "The data has no tags: add a column to slice by."
            raise InputError(f"Cannot slice by {tag!r}: the data has no such tag. {cure}")
    slices = {}
    for tag in tags:
        values = table[_TAG + tag].groupby(pd.factorize(table["example"])[0]).transform("first")
        slices[tag] = {
            str(value): score(table[values.isin([value]).to_numpy()], families, on_no_verdict=on_no_verdict, seed=seed)
            for value in sorted(values.dropna().unique())
        }
    return slices


def rows_by_part(table: pd.DataFrame, baseline: pd.DataFrame | None, policy: str) -> Iterator[tuple[Rows, Rows | None]]:
    require_choice("on_no_verdict", policy, NO_VERDICT_POLICIES)
    tables = [table] if baseline is None else [table, baseline]
    for part in PARTS:
        # Sorted and shared, so that draws are paired between the sides and do not depend on the order of rows.
        groups = pd.Index(sorted({group for it in tables for group in it["group"][it["part"] == part].unique()}))
        if len(groups):
            rows = [Rows.of(it, part, policy, groups) for it in tables]
            yield rows[0], None if baseline is None else rows[1]


def statistics_of(rows: Rows, baseline: Rows | None, families: Sequence[Family]) -> dict[str, Statistic]:
    return dict(_figures(rows, baseline, families, {}))


def _figures(rows: Rows, baseline: Rows | None, families: Sequence[Family], owners: dict[str, Family]) -> Figures:
    """One at a time, as each holds a number for every prompt. `owners` learns whose each key is."""
    rows = replace(rows, baseline=baseline)
    for family in (*families, coverage) if rows else ():
        for key, statistic in family(rows):
            if key in owners:
                raise InputError(f"Two metric families both give {key}. Remove one, or rename its key.")
            owners[key] = family
            yield key, statistic
