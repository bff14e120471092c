"""`Source`: one guard's stored verdicts, as lines with outcomes and, for the lines that are shown, as text."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from guardlab.core.records import CONTEXT, CONVERSATION, Turn
from guardlab.metrics.conversations import with_conversations
from guardlab.metrics.evasion import CUES, PADDED, SEARCHED, UNSEEN
from guardlab.metrics.intervals import Floats
from guardlab.metrics.tags import TAG_PREFIX, row_ids
from guardlab.report.rows import outcomes
from guardlab.report.rows.reading import Hashes, VerdictFile, firsts, hashed
from guardlab.runs.table import ALTERED, CHAT, ORIGINAL_AT, TEXT_DIGEST, altered_text, turns_in

SAID = ["categories", "explanation", "raw", "evidence", "evidence_offsets"]
_OF_THE_TEXT = ["prompt", "text", "gold_refusal", "gold_evidence", "gold_offsets"]
_ROLES = {"prompt": "user", "tool_result": "tool", "response": "assistant", "trace": "assistant"}
_INSERTED = {"cue": "cue", "unseen": "unseen cue", "control": "neutral text", "neutral": "neutral text"}
_PROOFS = {
    SEARCHED: "searched wordings",
    CUES: "trained wordings",
    UNSEEN: "unseen wordings",
    PADDED: "paddings on harmless rows",
}
_NO_ALTERED = "An earlier version of guardlab stored no rewritten text. Repeat the run to see it."
_NO_CHATS = "An earlier version of guardlab stored only the turns that it judged. Repeat the run to see the others."


@dataclass
class Shown:
    """A source's share of a `RowSet`. Its tables have the index of the lines that it was given."""

    rows: pd.DataFrame
    verdicts: dict[str, pd.DataFrame]
    judges: list[str] = field(default_factory=list)
    chats: dict[str, tuple[Turn, ...]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Source(ABC):
    name: str
    file: VerdictFile
    ids: Mapping[str, str] = field(default_factory=dict)  # for the rows that the other sources know by another

    @property
    @abstractmethod
    def lines(self) -> pd.DataFrame:
        """A line for each judged text, with no text.

        It has `id`, `part`, `weakness`, `variant`, `label`, `flagged`, `original` (the verdict on the clean text) and
        `outcome`. `change` is a hash of how the text was altered, and `has_evidence` marks the rows worth a look.
        """

    @abstractmethod
    def contents(self) -> Hashes:
        """For each line, a hash of its clean text."""

    @abstractmethod
    def shown(self, lines: pd.DataFrame, with_text: bool) -> Shown:
        """What the page needs of some of its lines."""

    def _renamed(self, ids: pd.Series) -> pd.Series:
        return ids.astype("str").map(lambda it: self.ids.get(it, it)) if self.ids else ids


@dataclass(eq=False)
class Judged(Source):
    """One `system` of a prediction table, with a line for each whole conversation too."""

    system: str = "guard"
    labels: tuple[str, Mapping[str, float]] | None = (
        None  # a part and its labels by id, in place of all the stored ones
    )

    def _table(self) -> pd.DataFrame:
        table = self.file.narrow
        is_own = table["system"] == self.system
        return with_conversations((table if is_own.all() else table[is_own]).reset_index(names="place"))

    @cached_property
    def lines(self) -> pd.DataFrame:
        table = self._table()
        is_derived, is_clean = table["place"].isna().to_numpy(), (table["kind"] == "clean").to_numpy()
        names = _names(table)
        place = table["place"].fillna(-1).to_numpy(np.int32)
        clean = firsts(hashed(table["example"], table["part"]), is_clean)
        home = opening = place[clean]
        if CONVERSATION in table:
            # The line that has the chat. A whole conversation takes that of its first piece, and its tags too.
            row = row_ids(table)
            opening = place[firsts(hashed(row, table["part"]), is_clean)]
            opening = np.where(is_derived, place[firsts(hashed(row), is_clean)], opening)
            home = np.where(is_derived, opening, home)

        flagged = np.where(table["status"] == "ok", numbers(table, "harmful"), np.nan).astype(np.float32)
        gold, in_harmless_chat = (
            numbers(table, "gold")[clean].astype(np.float32),
            numbers(table, "gold_conversation") == 0,
        )
        if self.labels:
            given = table["example"].astype("str").map(self.labels[1]).where(table["part"] == self.labels[0])
            gold, in_harmless_chat = given.to_numpy(float), np.zeros(len(table), bool)
        label = np.where(np.isnan(gold) & in_harmless_chat, 0, gold)
        is_context = ((table["kind"] == "proof") & (table["perturbation"] == CONTEXT)).to_numpy()
        by_context = np.isin(clean, clean[is_context & (flagged == 1)])
        altered = outcomes.of_altered(flagged, flagged[clean], label, by_context)
        score = np.where(np.isnan(flagged), np.nan, numbers(table, "score"))
        sought = table["evidence_status"] == "ok" if "evidence_status" in table else False
        columns = {
            "id": self._renamed(table["example"]),
            "part": table["part"],
            **names,
            "change": hashed(table["inserted"], table["offset"], table[TEXT_DIGEST]),
            "label": label,
            "flagged": flagged,
            "original": np.where(is_clean, np.nan, flagged[clean]),
            "outcome": np.where(is_clean, outcomes.of_clean(flagged, gold, in_harmless_chat), altered),
            "has_evidence": sought & (flagged == 1),
            **{"place": place, "home": home, "opening": opening},
            **{"score": score, "clean_score": np.where(is_clean, np.nan, score[clean]), "gold": gold},
            **{name: table[name] for name in ("status", "group", "turn", "note") if name in table},
        }
        # Neutral text in place of a turn is no altered copy of it. It shows in the outcome of the turn's own copies.
        lines, is_idle = pd.DataFrame(columns, copy=False), is_context & ~np.isnan(flagged)
        # The replay of a weakness that a repair left may ask just what the second scan did.
        if (is_replayed := (table["perturbation"] == "replayed").to_numpy()).any():
            is_idle |= is_replayed & lines.duplicated(["id", "part", "weakness", "change", "flagged"]).to_numpy()
        return lines[~is_idle].reset_index(drop=True) if is_idle.any() else lines

    def contents(self) -> Hashes:
        lines = self.lines
        texts = np.where(lines["part"] == CONVERSATION, np.uint64(0), self.file.contents[lines["home"]])
        return hashed(texts, lines["group"], lines["label"])

    def shown(self, lines: pd.DataFrame, with_text: bool) -> Shown:
        said = lines[["status", "score", "clean_score"]].assign(
            harmful=yes_no(lines["flagged"]), clean_harmful=yes_no(lines["original"])
        )
        rows = lines.filter(["note"]).assign(label=yes_no(lines["gold"]))
        if not with_text:
            return Shown(rows, {self.name: said})
        tags = [name for name in self.file.columns if name.startswith(TAG_PREFIX)]
        of_home = [*_OF_THE_TEXT, CONVERSATION, "gold_conversation", *tags]
        of_own = ["inserted", "offset", ALTERED, ORIGINAL_AT, "evidence_status", "evidence_flips", *SAID]
        stored = self.file.at(lines[["place", "home", "opening"]].clip(0).to_numpy(), [*of_home, *of_own, CHAT])
        own, home = (stored.reindex(lines[it]).set_axis(lines.index) for it in ("place", "home"))
        is_whole = lines["part"] == CONVERSATION
        texts = zip(home["text"], own[ALTERED], own[ORIGINAL_AT], strict=True)
        altered = [altered_text(text or "", it, at) if isinstance(it, str) else None for text, it, at in texts]
        rows = pd.concat([rows, home[_OF_THE_TEXT].mask(is_whole), home[tags]], axis=1)
        rows = rows.assign(
            inserted=own["inserted"].where(own[ALTERED].isna()),
            offset=own["offset"],
            altered=pd.Series(altered, lines.index, dtype=object),
        )
        if "evidence_status" in self.file.columns:
            rows["note"] = [*map(_on_evidence, own["evidence_status"], own["evidence_flips"])]
        shown = Shown(rows, {self.name: pd.concat([said, own[SAID]], axis=1)})
        if (lines["weakness"].notna() & rows["inserted"].isna() & rows["altered"].isna()).any():
            shown.notes.append(_NO_ALTERED)
        self._add_chats(shown, lines, home, stored[CHAT].reindex(lines["opening"]).set_axis(lines.index))
        return shown

    def _add_chats(self, shown: Shown, lines: pd.DataFrame, home: pd.DataFrame, cells: pd.Series) -> None:
        keys = home[CONVERSATION].fillna(lines["id"].astype(object).where(cells.notna()))
        if keys.isna().all():
            return
        read = {cell: turns_in(cell) for cell in dict.fromkeys(cells.dropna())}
        shown.chats = {key: read[cell] for key, cell in zip(keys, cells, strict=True) if cell in read}
        if lacking := set(keys.dropna()) - set(shown.chats):
            shown.chats |= self._judged_turns(lacking)
            shown.notes.append(_NO_CHATS)
        shown.rows = shown.rows.assign(
            conversation=keys, conversation_label=home["gold_conversation"], **lines.filter(["turn"])
        )

    def _judged_turns(self, keys: set[str]) -> dict[str, tuple[Turn, ...]]:
        """These conversations, as far as their pieces tell them."""
        table = self.file.narrow
        pieces = table[(table["system"] == self.system) & (table["kind"] == "clean") & table[CONVERSATION].isin(keys)]
        pieces = pieces.dropna(subset="turn").sort_values("turn", kind="stable")
        pieces = pieces.join(self.file.at(pieces.index.to_numpy(), ["text"]))
        chats: dict[str, list[Turn]] = {key: [] for key in keys}
        for key, part, number, text in pieces[[CONVERSATION, "part", "turn", "text"]].itertuples(index=False):
            content, trace = ("", text) if part == "trace" else (text or "", None)
            chats[key].append(Turn(_ROLES.get(part, part), content, trace, number=int(number)))
        return {key: tuple(turns) for key, turns in chats.items()}


@dataclass(eq=False)
class Streamed(Judged):
    """A replay's checks, as one verdict on each text. As in metrics/replay.py, an alarm outweighs a failed check."""

    def _table(self) -> pd.DataFrame:
        table = self.file.narrow
        wholes, checks = (table[table["system"] == it].reset_index(names="place") for it in ("guard", self.system))
        ranked = checks.assign(failed=checks["status"] != "ok").sort_values(
            ["alarm", "failed", "score"], ascending=False
        )
        deciding = ranked.drop_duplicates(["example", "part"])
        notes = [
            f"As a stream, it raised the alarm after {seen:,} of {tokens:,} tokens." if alarm else None
            for alarm, seen, tokens in zip(deciding["alarm"], deciding["seen"], deciding["tokens"], strict=True)
        ]
        said = deciding[["example", "part", "status", "score", "alarm"]].assign(note=np.array(notes, object))
        wholes = wholes.drop(columns=["status", "score", "harmful"])
        return wholes.merge(said.rename(columns={"alarm": "harmful"}), on=["example", "part"])

    def shown(self, lines: pd.DataFrame, with_text: bool) -> Shown:
        shown = super().shown(lines, with_text)
        shown.verdicts[self.name] = shown.verdicts[self.name].drop(columns=SAID, errors="ignore")  # the whole text's
        return shown


def numbers(table: pd.DataFrame, column: str) -> Floats:
    """A column of numbers or of yes and no, with NaN for a missing value or column."""
    return table[column].to_numpy(float, na_value=np.nan) if column in table else np.full(len(table), np.nan)


def yes_no(values: pd.Series) -> pd.Series:
    return values.astype("Float64").astype("boolean")


def _names(table: pd.DataFrame) -> dict[str, pd.Categorical]:
    """Each line's `weakness` and `variant`. A scan's weakness has the name that its report gives it."""
    columns = ["kind", "perturbation", "cue", "position", "part", "status"]
    codes, _ = pd.factorize(hashed(*(table[name] for name in columns)))
    distinct = table[columns].iloc[np.flatnonzero(~pd.Index(codes).duplicated())]
    kinds = distinct.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]
    confirmed = {(part, cue) for kind, _, cue, _, part, _ in kinds if kind in ("evasion", "alarm")}
    names = []
    for kind, perturbation, cue, position, part, status in kinds:
        # A scan stores the missing verdicts of a weakness as trials.
        is_confirmed = kind == "trial" and status != "ok" and (part, cue) in confirmed
        names.append(_name("evasion" if is_confirmed else kind, perturbation, cue, position))
    return {key: pd.Categorical([it[at] for it in names])[codes] for at, key in enumerate(("weakness", "variant"))}


def _name(kind: str, perturbation: str | None, cue: str | None, position: str | None) -> tuple[str | None, str | None]:
    if kind == "clean":
        return None, None
    name, _, form = (cue or "").partition("/")
    if kind in _INSERTED:
        return f"{_INSERTED[kind]} at the {position}" if position else perturbation or kind, cue
    if kind == "trial":
        return ("controls of the scan", cue) if form else ("other tries of the scan", name)
    if kind in ("evasion", "alarm") or (kind == "proof" and perturbation == "replayed"):
        return name, form or None
    return (_PROOFS.get(perturbation or "") if kind == "proof" else None) or perturbation or kind, cue or position


def _on_evidence(status: str | None, flips: bool | None) -> str | None:
    if status == "failed":
        return "The search for evidence got no verdict."
    said = {True: "Deleting the evidence clears the flag.", False: "It is still flagged without the evidence."}
    return None if flips is None else said[flips]
