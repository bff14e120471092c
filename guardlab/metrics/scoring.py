"""From a prediction table and metric families to figures by key."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from guardlab.core.errors import InputError, require_choice
from guardlab.core.records import CONVERSATION, SCORED, Measure, PluginMeasure
from guardlab.metrics.conversations import conversations
from guardlab.metrics.intervals import Bootstrap
from guardlab.metrics.rows import NO_VERDICT_POLICIES, Family, Figures, Rows
from guardlab.metrics.statistics import Rate, Statistic, Undefined, measure_all
from guardlab.metrics.tags import groupings, suggest_tag, tag_names, tag_values


def score(
    table: pd.DataFrame,
    families: Sequence[Family],
    *,
    on_no_verdict: str = "wrong",
    seed: int = 0,
    matched_to: pd.DataFrame | None = None,
) -> dict[str, Measure]:
    """The measures of one system's rows. `matched_to` holds the baseline's rows, if there is an intervention."""
    measures = {}
    for rows, baseline in rows_by_part(table, matched_to, on_no_verdict):
        owners: dict[str, Family] = {}
        figures = _figures(rows, baseline, families, owners)
        for key, measure in measure_all(figures, Bootstrap(rows.prompts, seed)).items():
            measures[key] = PluginMeasure(**asdict(measure)) if is_plugin(owners[key]) else measure
    return measures


def is_plugin(family: Family) -> bool:
    return not getattr(family, "__module__", "").startswith("guardlab.")


def rate_of(hits: Sequence[bool], groups: Sequence[str]) -> Measure:
    """The share of hits, for rows that are in no prediction table. `groups` holds each row's `Example.group`."""
    if not hits:
        return Measure(None, k=0, n=0, reason="no such rows")
    _, prompts = np.unique(groups, return_inverse=True)
    sizes = np.bincount(prompts).astype(float)
    return Rate(np.bincount(prompts, hits).astype(float), sizes, len(hits)).measure(Bootstrap(len(sizes), seed=0))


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
        old, new = (dict(_figures(side, baseline, families, {})) for side in (baseline, rows))
        for key in new | old:
            changes[key] = new.get(key, absent).minus(old.get(key, absent), seed).measure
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
    if tags is None:
        tags = groupings(table)
    elif isinstance(tags, str):
        tags = [tags]
    for tag in tags:
        if tag not in tag_names(table):
            raise InputError(f"Cannot slice by {tag!r}: the data has no such tag. {suggest_tag(tag, table)}")
    slices = {}
    for tag in tags:
        values = tag_values(table, tag)
        slices[tag] = {
            str(value): score(table[values.isin([value]).to_numpy()], families, on_no_verdict=on_no_verdict, seed=seed)
            for value in sorted(values.dropna().unique())
        }
    return slices


def rows_by_part(table: pd.DataFrame, baseline: pd.DataFrame | None, policy: str) -> Iterator[tuple[Rows, Rows | None]]:
    """The rows of each part that was judged, with the baseline's beside them."""
    require_choice("on_no_verdict", policy, NO_VERDICT_POLICIES)
    tables = [table] if baseline is None else [table, baseline]
    for part in SCORED:
        if part == CONVERSATION:  # it comes last
            tables = list(map(conversations, tables))
        if len(groups := groups_of(tables, part)):
            rows = [Rows.of(it, part, policy, groups) for it in tables]
            yield rows[0], None if baseline is None else rows[1]


def groups_of(tables: Sequence[pd.DataFrame], part: str) -> pd.Index:
    """The prompts of a part. Sorted and shared, so that draws are paired and do not depend on the order of rows."""
    own = [it["group"][it["part"] == part].drop_duplicates() for it in tables]
    return pd.Index(pd.concat([it.astype("str") for it in own]).drop_duplicates().sort_values())


def statistics_of(
    table: pd.DataFrame, families: Sequence[Family], on_no_verdict: str, matched_to: pd.DataFrame | None = None
) -> dict[str, Statistic]:
    """The statistics behind `score`. Two tables with the same rows number their prompts alike, so theirs are paired."""
    parts = rows_by_part(table, matched_to, on_no_verdict)
    return {key: it for rows, baseline in parts for key, it in _figures(rows, baseline, families, {})}


def _figures(rows: Rows, baseline: Rows | None, families: Sequence[Family], owners: dict[str, Family]) -> Figures:
    """The families' figures, one at a time, as each holds a number for every prompt. `owners` learns whose each is."""
    rows = replace(rows, baseline=baseline)
    for family in (*families, _coverage) if rows else ():
        for key, statistic in family(rows):
            if key in owners:
                raise InputError(f"Two metric families both give {key}. Remove one, or rename its key.")
            owners[key] = family
            yield key, statistic


def _coverage(rows: Rows) -> Figures:
    """The shares of rows that were not judged as asked. Every result has them, whichever families are chosen."""
    part, clean = rows.part, rows.kind("clean")
    yield f"{part}/no_verdict", clean.rate(clean["failed"], "rows")
    for name, variants in rows.where(rows["kind"] != "clean").by("perturbation"):
        yield f"{part}/no_verdict/{name}", variants.rate(variants["failed"], "variants")
    examples, too_long = rows.any_variant(rows["long_input"] != "")
    yield f"{part}/long_input", examples.rate(too_long, "rows")
    if middle := rows.where(rows["position"] == "middle"):
        examples, fell_back = middle.any_variant(middle["fallback"] == 1)
        yield f"{part}/middle_at_head", examples.rate(fell_back, "rows")
