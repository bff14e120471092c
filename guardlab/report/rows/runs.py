"""The rows of stored runs, with each guard's verdict side by side. Text is read only for the rows that are shown."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from guardlab.core.records import Turn
from guardlab.metrics import replay
from guardlab.report.rows import outcomes
from guardlab.report.rows.attacks import Attacked
from guardlab.report.rows.model import ROW_LIMIT, RowSet
from guardlab.report.rows.outcomes import IS_FAILURE, NAMES, Codes
from guardlab.report.rows.reading import Hashes, Places, VerdictFile, counted_within, hashed
from guardlab.report.rows.sources import Judged, Shown, Source, Streamed
from guardlab.runs.layout import PREDICTIONS
from guardlab.runs.names import guard_name
from guardlab.runs.results import Results

_MOST_VERDICTS = 500_000  # which a sweep of many guards reaches before ROW_LIMIT
_NAMING = ["id", "part", "weakness", "variant"]
_MISSING = "A row with no verdict is listed as such here. The report's figures count it by on_no_verdict."


def rows_of_run(folder: Path, results: Results, title: str, with_text: bool = True) -> RowSet | None:
    """The rows of one run: its guard alone, or beside the original, the stream or a second back end."""
    file = VerdictFile(folder / PREDICTIONS)
    name, words = guard_name(results.provenance.guard) or "guard", None
    systems = set(file.narrow["system"].unique())
    sources: list[Source] = [Judged(name, file)]
    if results.is_attack_run:
        sources = [Attacked("guard", file)]
    elif "baseline" in systems:
        sources = [Judged("before the repair", file, system="baseline"), Judged("after the repair", file)]
        words = outcomes.BY_REPAIR
    elif replay.SYSTEM in systems:
        sources = [Judged("whole text", file), Streamed("as a stream", file, system=replay.SYSTEM)]
    elif "against" in systems:
        sources.append(Judged("second back end", file, system="against"))
    kept = results.evidence.get("report_rows", 0)
    return side_by_side(title, sources, change=words, with_text=with_text, with_evidence=kept)


def source_of(
    name: str, folder: Path, results: Results, system: str = "guard", ids: Mapping[str, str] | None = None
) -> Source:
    """One guard of a stored run, to stand beside those of others."""
    file = VerdictFile(folder / PREDICTIONS)
    if results.is_attack_run:
        return Attacked(name, file, ids or {}, alone=False)
    if results.replay:
        return Streamed(name, file, ids or {}, replay.SYSTEM)
    return Judged(name, file, ids or {}, system)


def side_by_side(
    title: str,
    sources: Sequence[Source],
    *,
    change: tuple[str, str] | None = None,
    by_text: bool = False,
    with_text: bool = True,
    with_evidence: int = 0,
) -> RowSet | None:
    """A row for each text that any source judged, or None if there is none.

    `change` has the outcomes of a pair in which the second took the first's place. `by_text` is for sources that may
    be of different data. `with_evidence` rows that have evidence come right after the failures.
    """
    if not (sources := [it for it in sources if len(it.file.narrow) and len(it.lines)]):
        return None
    rows_of = _numbered(sources, by_text)
    joint = _joint(rows_of, 1 + max(int(it.max()) for it in rows_of.values()), change)
    is_shown = _chosen(rows_of, joint, with_evidence)

    tables, notes = [], []
    verdicts: dict[str, pd.DataFrame] = {}
    judges: list[str] = []
    chats: dict[str, tuple[Turn, ...]] = {}
    has_text = np.zeros(len(joint), bool)
    for source, rows in reversed(rows_of.items()):  # a row's own columns are those of the last source that has it
        lines = source.lines[is_shown[rows]].set_axis(rows[is_shown[rows]].astype(np.intp))
        if lines.empty:
            continue
        shown = source.shown(lines, with_text)
        own = pd.Series(NAMES[lines["outcome"]], lines.index) if len(sources) > 1 else None
        theirs = {name: it if own is None else it.assign(outcome=own[it.index]) for name, it in shown.verdicts.items()}
        verdicts, judges = theirs | verdicts, judges + shown.judges
        table = pd.concat([lines[_NAMING].astype(object), shown.rows], axis=1)[~has_text[lines.index]]
        if len(table):
            tables.append(_with_chats(table, shown, chats, source.name))
            notes += shown.notes
        has_text[lines.index] = True
    table = pd.concat(tables).sort_index()
    if any((it.lines["outcome"] == outcomes.CODES["no verdict"]).any() for it in sources):
        notes.append(_MISSING)
    failing = IS_FAILURE[joint[~is_shown]]
    return RowSet(
        title,
        table.assign(outcome=NAMES[joint[table.index]]),
        verdicts,
        chats,
        judges,
        notes=list(dict.fromkeys(notes)),
        left_out=int((~failing).sum()),
        failures_left_out=int(failing.sum()),
        with_text=with_text,
    )


def _numbered(sources: Sequence[Source], by_text: bool) -> dict[Source, Places]:
    """The row of each line of each source."""
    if len(sources) == 1:
        return {sources[0]: np.arange(len(sources[0].lines), dtype=np.int32)}
    keys = [_keys(it, by_text) for it in sources]
    numbers, _ = pd.factorize(np.concatenate(keys))
    return dict(zip(sources, np.split(numbers, np.cumsum([*map(len, keys)])[:-1]), strict=True))


def _keys(source: Source, by_text: bool) -> Hashes:
    """What each line asks. Two guards share a row only if they judged the very same text."""
    lines = source.lines
    keys = hashed(*(lines[name] for name in _NAMING), lines["change"].to_numpy())
    keys = hashed(keys, source.contents()) if by_text else keys
    return hashed(keys, counted_within(keys))


def _joint(rows_of: Mapping[Source, Places], count: int, change: tuple[str, str] | None) -> Codes:
    """Each row's outcome: how the guards differ on it, or else the worst of theirs or, of a pair, the second's."""
    worst = np.full(count, len(NAMES), np.int8)
    flags, passes = np.zeros(count, bool), np.zeros(count, bool)
    for source, rows in rows_of.items():
        worst[rows] = np.minimum(worst[rows], source.lines["outcome"])
        flags[rows] |= source.lines["flagged"].to_numpy() == 1
        passes[rows] |= source.lines["flagged"].to_numpy() == 0
    disagreeing = {"guards disagree": flags & passes}
    if change is None or len(rows_of) != 2:
        return outcomes.first_of(disagreeing, worst)
    columns = ["flagged", "original", "label", "outcome"]
    before, after = (it.lines[columns].set_axis(rows).reindex(range(count)) for it, rows in rows_of.items())
    # With no label, an altered text should get the verdict that both guards gave its original.
    wanted = after["label"].fillna(after["original"].where(after["original"] == before["original"]))
    cases = {
        change[0]: flags & passes & (after["flagged"] == wanted).to_numpy(),
        change[1]: flags & passes & (before["flagged"] == wanted).to_numpy(),
        **disagreeing,
        "no verdict": (before["outcome"] == outcomes.CODES["no verdict"]).to_numpy(),
        "not tried again": after["outcome"].isna().to_numpy(),
    }
    return outcomes.first_of(cases, after["outcome"].fillna(0).to_numpy(np.int8))


def _chosen(rows_of: Mapping[Source, Places], joint: Codes, with_evidence: int) -> outcomes.Marks:
    """The rows that fit the page: failures, those that some guard failed, those with evidence, clean ones, others."""
    asked = np.bincount(np.concatenate([*rows_of.values()])).astype(np.int32)
    if len(joint) <= ROW_LIMIT and asked.sum() <= _MOST_VERDICTS:
        return np.ones(len(joint), bool)
    rank, kinds = np.where(IS_FAILURE[joint], np.int8(0), np.int8(4)), np.zeros(len(joint), np.uint64)
    for source, rows in rows_of.items():
        lines = source.lines
        has_evidence = lines["has_evidence"] & (lines["has_evidence"].cumsum() <= with_evidence)
        reasons = [np.asarray(it) for it in (IS_FAILURE[lines["outcome"]], has_evidence, lines["weakness"].isna())]
        own = np.select(reasons, [*np.arange(1, 4, dtype=np.int8)], np.int8(4))
        rank[rows], kinds[rows] = np.minimum(rank[rows], own), hashed(lines["part"], lines["weakness"])
    # Within a rank, the outcomes, parts and weaknesses take turns, so that a common one cannot crowd out a rare one.
    kinds = hashed(kinds, joint, rank)
    order = np.lexsort((counted_within(kinds), rank))[:ROW_LIMIT]
    is_shown = np.zeros(len(joint), bool)
    is_shown[order[np.cumsum(asked[order]) <= _MOST_VERDICTS]] = True
    return is_shown


def _with_chats(table: pd.DataFrame, shown: Shown, chats: dict[str, tuple[Turn, ...]], name: str) -> pd.DataFrame:
    """The table, whose chats are added to `chats`. One whose id another dataset has used gets a key of its own."""
    if not shown.chats:
        return table
    keys = {}
    for key in table["conversation"].dropna().unique():
        keys[key] = key if chats.get(key, shown.chats[key]) == shown.chats[key] else f"{key} ({name})"
        chats[keys[key]] = shown.chats[key]
    return table.assign(conversation=table["conversation"].map(keys))
