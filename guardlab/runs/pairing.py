"""Pairing two runs row by row. It goes by the rows' text and labels, and never by their ids alone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.records import CONVERSATION, noun_of
from guardlab.metrics.attack import attempts, is_attack_run
from guardlab.metrics.conversations import with_conversations
from guardlab.metrics.rows import GAP
from guardlab.metrics.tags import CLUSTER_TAGS, TAG_PREFIX, tag_values
from guardlab.runs.stored import StoredRun
from guardlab.runs.table import HISTORY_DIGEST, TEXT_DIGEST

# These weigh an attack, group it, or take it out of the headline figures.
_ATTACK_TAGS = ("severity", *CLUSTER_TAGS, "functional_category")
_SAME_DATA = "Run both on the same dataset, with the same limit, filters and seed."


@dataclass(frozen=True)
class Paired:
    """The rows that both runs judged, under the ids of `after`."""

    before: pd.DataFrame
    after: pd.DataFrame
    left_out: list[str]  # parts and perturbations that only one has, or has in another form
    renamed: dict[str, str]  # by their ids in `before`, the rows that have another in `after`


def data_digest(table: pd.DataFrame, tags: Collection[str] = (), recorded_replies: bool = False) -> str:
    """A digest of the rows' ids, text, earlier turns, labels, variants and these tags, whatever the guard or order."""
    table = with_conversations(_without_neutral(table))
    contents = _contents(table, tags)
    variants = {name: sorted(rows) for name, rows in _variants(table).items()}
    return digest(contents, variants, _recorded(table, recorded_replies))


def pair(before: StoredRun, after: StoredRun, tags: Collection[str] = ()) -> Paired:
    """`pair_tables` of two runs, whose recorded replies must be the same too."""
    names = str(before.folder), str(after.folder)
    if before.results.scan or after.results.scan:
        why = "cannot be paired, as a scan picks its rows and wordings by its guard's verdicts"
        cure = "Run both guards with perturb=found perturb.file=SCAN/weaknesses.yaml, and give those runs"
        raise _refusal(names, f"{why}. {cure}. To see scans side by side, use task=report.")
    paired = pair_tables(before.table, after.table, names, tags)
    old = _recorded(paired.before, before.has_recorded_replies)
    new = _recorded(paired.after, after.has_recorded_replies)
    if changed := sum(old[id_] != new[id_] for id_ in old.keys() & new.keys()):
        raise _refusal(names, f"are on different data: {changed:,} recorded replies or labels differ. {_SAME_DATA}")
    return paired


def pair_tables(old: pd.DataFrame, new: pd.DataFrame, names: tuple[str, str], tags: Collection[str] = ()) -> Paired:
    """What two prediction tables have alike. Rows that differ, in these tags too, are an error that uses `names`."""
    if is_attack_run(old) != is_attack_run(new):
        raise _refusal(names, "cannot be paired: only one is an attack run. Give two of the same task.")
    if not (HISTORY_DIGEST in old and HISTORY_DIGEST in new):  # format 1 began with no record of earlier turns
        old, new = (table.drop(columns=HISTORY_DIGEST, errors="ignore") for table in (old, new))
    if (CONVERSATION in old) != (CONVERSATION in new):
        why = "are on different data: only one judged whole conversations"
        raise _refusal(names, f"{why}. If the other read the same chats, run both with the same dataset.turns.")
    left_out = []
    if not is_attack_run(new):
        # Each guard keeps its verdict on a conversation, though it came from a part that the other did not judge.
        old, new = with_conversations(old), with_conversations(new)
        left_out = [f"{noun_of(part)}s" for part in sorted(set(old["part"]) ^ set(new["part"]))]
        old, new = old[old["part"].isin(new["part"])], new[new["part"].isin(old["part"])]
        if new.empty:
            raise _refusal(names, "judged different parts of the rows. Run both with the same parts=.")

    old_rows, new_rows = _contents(old, tags), _contents(new, tags)
    if differing := _unmatched(old_rows, new_rows):
        raise _refusal(names, f"are on different data: {differing}. {_SAME_DATA}")
    ids = dict(zip(_by_content(old_rows), _by_content(new_rows), strict=True))
    old = old.assign(example=old["example"].map(ids))

    old_sets, new_sets = _variants(old), _variants(new)
    apart = sorted(name for name in old_sets | new_sets if old_sets.get(name) != new_sets.get(name))
    asked = {name for table in (old, new) for name in _variant_set(_without_neutral(table)).unique()}
    left_out += [name for name in apart if name in asked]
    old, new = (table[~_variant_set(table).isin(apart)].reset_index(drop=True) for table in (old, new))
    return Paired(old, new, left_out, {key: value for key, value in ids.items() if key != value})


def without_gaps_of(other: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The table less the verdicts that `other` lacks. Variants go with their clean row, as they are read against it."""
    gaps = _gaps(other)
    return table[~(_among(table, gaps) | _among(table, gaps[gaps["variant"] == "clean"].drop(columns="variant")))]


def with_gaps_of(other: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The table as if it too lacked the verdicts that `other` lacks."""
    return table.assign(status=table["status"].mask(_among(table, _gaps(other)), "error"))


def unlike(before: StoredRun, after: StoredRun, parts: Sequence[str]) -> list[str]:
    """The names, among `parts`, of the provenance's fields in which two runs differ."""
    return [part for part in parts if getattr(before.provenance, part) != getattr(after.provenance, part)]


def setup_notes(before: StoredRun, after: StoredRun, parts: Sequence[str]) -> list[str]:
    differing = unlike(before, after, parts)
    return [f"The runs differ in their {part}, so a difference need not be the guard's." for part in differing]


def _refusal(names: tuple[str, str], why: str) -> InputError:
    return InputError(f"The runs in {names[0]} and {names[1]} {why}")


def _gaps(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that identify each missing verdict. An attack has one outcome, whichever parts were screened."""
    if is_attack_run(table):
        tries = attempts(table)
        return tries.loc[tries["missing"], ["example", "variant"]]
    has_gap = table[GAP].notna() if GAP in table else False
    return table.loc[(table["status"] != "ok") | has_gap, ["example", "part", "variant"]]


def _among(table: pd.DataFrame, keys: pd.DataFrame) -> NDArray[np.bool_]:
    return pd.MultiIndex.from_frame(table[keys.columns]).isin(pd.MultiIndex.from_frame(keys))


def _contents(table: pd.DataFrame, tags: Collection[str]) -> dict[str, str]:
    """A digest for each example. `group` stands in for the id of a row that has no prompt."""
    if is_attack_run(table):  # replies and judgments are the system's work, and differ between targets
        tags = [*tags, *_ATTACK_TAGS]
        columns = ["group", "is_attack", "prompt"]
        rows = table[table["kind"] == "clean"].groupby("example", as_index=False)[columns].first()
    else:
        columns = ["part", "group", "prompt", "text", "gold", "gold_refusal"]
        rows = table[table["kind"] == "clean"].sort_values("part")
    found: dict[str, list[object]] = defaultdict(list)
    for id_, *cells in _cells(rows, ["example", *columns]):
        found[str(id_)].append(cells)
    if HISTORY_DIGEST in table:
        for id_, history in table.groupby("example", observed=True)[HISTORY_DIGEST].first().dropna().items():
            found[str(id_)].append(["earlier turns", history])
    for tag in sorted(set(tags)):
        if TAG_PREFIX + tag in table:
            for id_, value in dict(zip(table["example"], tag_values(table, tag), strict=True)).items():
                if isinstance(value, str):
                    found[id_].append([tag, value])
    return {id_: digest(cells) for id_, cells in found.items()}


def _recorded(table: pd.DataFrame, recorded_replies: bool) -> dict[str, str]:
    """Digests of the replies that came with the data: the attacks', with labels, and the benign ones that were read."""
    if not recorded_replies:
        return {}
    clean = table[table["kind"] == "clean"]
    attack, role = clean["is_attack"], clean["role"]
    labels = dict(_cells(clean[attack & (role == "judge")], ["example", "gold"]))
    screened = (role == "guard") & (clean["part"] == "response") & clean["text"].notna()
    replies = _cells(clean[(attack & (role == "target")) | (~attack & screened)], ["example", "text"])
    return {str(id_): digest(labels.get(id_), text) for id_, text in replies}


def _without_neutral(table: pd.DataFrame) -> pd.DataFrame:
    """The table less the shortcut test's neutral sentences, which are no part of the data."""
    return table[table["kind"] != "neutral"]


def _variant_set(table: pd.DataFrame) -> pd.Series:
    """The name of each row's set of variants. A set is left out whole, as a figure such as DFR@3 needs all of it."""
    # A scan's weaknesses are one set, as fpr/found counts both kinds.
    name = table["kind"].replace("alarm", "evasion") + " variants of " + table["perturbation"].fillna("")
    return (name if is_attack_run(table) else name + " in " + table["part"] + "s").mask(table["kind"] == "clean", "")


def _variants(table: pd.DataFrame) -> dict[str, set[str]]:
    """What was asked in each set of variants."""
    sets: dict[str, set[str]] = defaultdict(set)
    cells = _cells(table, ["example", "variant", "inserted", "offset", TEXT_DIGEST])
    for name, row in zip(_variant_set(table), cells, strict=True):
        if name:
            sets[name].add(repr(row if row[-1] else row[:-1]))  # so that a pin on cue variants still holds
    return dict(sets)


def _cells(table: pd.DataFrame, columns: Sequence[str]) -> list[Any]:
    absent: Any = None
    return list(zip(*(table[c].to_numpy(dtype=object, na_value=absent).tolist() for c in columns), strict=True))


def _by_content(rows: dict[str, str]) -> list[str]:
    return sorted(rows, key=lambda id_: (rows[id_], id_))


def _unmatched(old: dict[str, str], new: dict[str, str]) -> str | None:
    """A clause on the rows whose digest the other side lacks, if there are any."""
    only_old, only_new = Counter(old.values()) - Counter(new.values()), Counter(new.values()) - Counter(old.values())
    if not (only_old or only_new):
        return None
    sample = next(id_ for rows, only in ((new, only_new), (old, only_old)) for id_ in rows if rows[id_] in only)
    return (
        f"{only_old.total():,} of the first's {len(old):,} rows and {only_new.total():,} of the second's {len(new):,} "
        f"have no row with the same text, turns, labels and tags in the other, such as {sample!r}"
    )
