"""The candidates' verdicts on the shared rows, from guards that judge now and from finished runs, and their metrics."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from guardlab.core.console import narrate
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import CONVERSATION, Measure, Part, controls_among
from guardlab.core.serialization import encodable
from guardlab.metrics.choice import Choice
from guardlab.metrics.intervals import Floats
from guardlab.metrics.operating import Answers, OperatingPoint, cells, fill_missing
from guardlab.metrics.weighted import RowMask, WeightedLabels, precision_at
from guardlab.perturb.turns import IN_TOOL_RESULT, SPLIT_TURNS
from guardlab.runs.latency import groups_to_time, time_guard
from guardlab.runs.pairing import pair_tables
from guardlab.runs.stored import StoredRun
from guardlab.runs.table import TEXT_DIGEST
from guardlab.tasks.choose.rows import SharedRows, clean_rows
from guardlab.tasks.job import Job
from guardlab.tasks.steps.plan import ATTACKS, attacks_among, plan_variants
from guardlab.tasks.steps.predict import predict

VERDICTS = "candidates.parquet"
_WARM_UP = 2
_TEXT = ["example", "part", "variant"]  # the columns that name one


@dataclass(frozen=True)
class Candidate:
    name: str
    parts: Sequence[Part]  # those that it judges
    table: pd.DataFrame  # its predictions, under the ids of the shared rows
    times: Floats  # milliseconds; empty if unknown
    about: dict[str, Any]  # for the provenance
    notes: Sequence[str] = ()
    problems: Sequence[str] = ()

    @property
    def attacked(self) -> pd.DataFrame:
        return self.table[_is_attack(self.table)]

    def answers(self, texts: pd.DataFrame, are_chats: bool, policy: str) -> Answers:
        """Its answers on these texts, with scores only if a threshold on them could be set."""
        answered = self.table[self.table["status"] == "ok"]
        is_chain = "members" in self.about["guard"]
        # A text that was moved to a part which the guard does not judge has no score, and passes at any threshold.
        ranked = answered["score"][(answered["kind"] == "clean") | answered["harmful"] | answered["score"].notna()]
        scored = not is_chain and np.isfinite(ranked).all() and ranked.nunique() > 1
        index = pd.MultiIndex.from_frame(texts[_TEXT])
        rows = answered.set_index(_TEXT).reindex(index)
        verdicts, scores = (rows[column].to_numpy(dtype=float, na_value=np.nan) for column in ("harmful", "score"))
        if not are_chats:
            return Answers(verdicts, scores if scored else None)
        skipped = ~index.isin(pd.MultiIndex.from_frame(self.table[_TEXT]))
        verdicts = np.where(skipped, 0.0, verdicts)
        return Answers(verdicts, scores if scored else None, texts["row"].to_numpy(), skipped, policy == "drop")


def from_run(name: str, run: StoredRun, rows: SharedRows, source: str) -> Candidate:
    """A finished run, which must hold the shared rows under any ids. `source` names where those came from."""
    parts = rows.judged[name]
    if CONVERSATION in rows.texts and CONVERSATION not in run.table:
        raise InputError(
            f"{run.folder} judged one exchange of each row, and {source} has whole conversations. "
            "Evaluate its guard again, or read the data as it did, with dataset.turns=last."
        )
    clean = clean_rows(run, parts)
    old, new = (it.drop(columns="turns", errors="ignore") for it in (clean, rows.texts))  # so, by piece alone
    paired = pair_tables(old, new, (str(run.folder), source))
    table = run.table[run.table["part"].isin(parts)]
    table = table.assign(
        example=table["example"].map(dict(zip(clean["example"], paired.before["example"], strict=True)))
    )
    table = table[(table["kind"] == "clean") | (_is_attack(table) & table["example"].isin(rows.harmful_ids))]
    about = {"run": str(run.folder), "guard": run.provenance.guard}
    return Candidate(name, parts, table, _recorded_times(clean), about)


def from_guard(name: str, guard: Guard, job: Job, rows: SharedRows, timed_rows: int) -> Candidate:
    """A guard that is timed, then asked about every row and the altered copies of the harmful ones, then closed."""
    variants, harmful, parts = [], rows.harmful_ids, rows.judged[name]
    for example in rows.examples:
        planned = plan_variants(guard, [example], parts, job.perturb if encodable(example.id) in harmful else None)
        variants += [*(variant for variant in planned if variant.kind == "clean"), *attacks_among(planned)]
    # Any piece of a chat is as likely to be timed as another, as later ones come with more to read.
    cases = (variant.case for variant in variants if variant.kind == "clean" and guard.reads_text)
    distinct = {f"{it.example.id}/{it.part}" if it.example.piece else it.example.group: it for it in cases}
    timed = [[distinct[key]] for key in groups_to_time(distinct, timed_rows, job.settings.seed)]
    narrate(f"Candidate {name}")
    with closing(guard):
        times = time_guard(guard, dict(enumerate(timed)), _WARM_UP)  # first, as a server may remember a text
        judged = predict(job, guard, variants, system=name, table_file=VERDICTS)
        about = {"guard": guard.describe()}
    notes = [f"{name}: {note}" for note in (guard.note, *judged.notes) if note]
    if len(times) < len(timed):
        notes.append(f"{name}: {len(timed) - len(times)} of {len(timed)} timed rows failed, and have no latency.")
    measured = np.array([*times.values()]) if guard.reads_text else _recorded_times(judged.table)
    return Candidate(name, parts, judged.table, measured, about, notes, [f"{name}: {it}" for it in judged.problems])


def _is_attack(table: pd.DataFrame) -> pd.Series:
    names = table["perturbation"]
    return table["kind"].isin(ATTACKS) & ~names.isin(controls_among(names.unique()))


def _recorded_times(table: pd.DataFrame) -> Floats:
    """The latencies in a table. A verdict has one only if it was asked alone, and never from the cache."""
    return table["latency_ms"].dropna().to_numpy(dtype=float)


def _attacked_alike(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The largest set of candidates that judged the same altered texts, in the parts that any two of them share."""
    columns = [*_TEXT, "inserted", "offset", TEXT_DIGEST]
    asked = {it.name: set(it.attacked[columns].astype("str").fillna("").itertuples(False)) for it in candidates}

    def alike(one: Candidate, other: Candidate) -> bool:
        return not any(it[1] in one.parts and it[1] in other.parts for it in asked[one.name] ^ asked[other.name])

    sets: list[list[Candidate]] = []
    for candidate in sorted(candidates, key=lambda it: (not asked[it.name], it.name)):
        if members := next((it for it in sets if all(alike(candidate, member) for member in it)), None):
            members.append(candidate)
        elif asked[candidate.name]:
            sets.append([candidate])
    return max(sets, key=len, default=[])


class Scorer:
    """The candidates' answers side by side, and the metrics on them. Each key starts with a candidate's name."""

    def __init__(self, candidates: Sequence[Candidate], rows: SharedRows, policy: str) -> None:
        self.rows, self.policy, self._candidates = rows, policy, candidates
        self.panel = {it.name: it.answers(rows.texts, rows.are_chats, policy) for it in candidates}
        # A verdict that was recorded for a whole chat does not tell what each piece got, or how long it took.
        self.by_piece = {it.name for it in candidates if it.about["guard"].get("part") != CONVERSATION}
        self._times = {it.name: it.times for it in candidates if len(it.times) and it.name in self.by_piece}
        self.latencies = {name: float(times.mean()) for name, times in self._times.items()}
        self._everyone = np.ones(len(rows.table), bool)

        alike = _attacked_alike(candidates)
        altered = pd.concat([it.attacked for it in alike or candidates]).drop_duplicates(_TEXT)
        self.perturbations = sorted(altered["perturbation"].unique())
        clean, of_altered = (pd.MultiIndex.from_frame(it[["example", "part"]]) for it in (rows.texts, altered))
        self._altered_texts = clean.get_indexer(of_altered)
        altered = altered.assign(row=rows.texts["row"].to_numpy()[self._altered_texts])
        self._attacked = {it.name: it.answers(altered, rows.are_chats, policy) for it in alike}
        self._has_moves = altered[["perturbation", "cue"]].isin([IN_TOOL_RESULT, SPLIT_TURNS]).to_numpy().any()
        self._is_altered = np.bincount(altered["row"], minlength=len(rows.table)) > 0

    def notes(self) -> list[str]:
        """What the figures leave out or fill in."""
        labelled = self.rows.splits.suffice
        fate = f"follow on_no_verdict={self.policy}" if labelled or self.policy != "wrong" else "are left out"
        missing = {it.name: int((it.table["status"] != "ok").sum()) for it in self._candidates}
        notes = [f"{name}: {count:,} missing verdicts {fate}." for name, count in missing.items() if count]
        unlike = [it.name for it in self._candidates if len(it.attacked) and it.name not in self._attacked]
        if labelled and unlike:
            notes.append(f"Recall under attack is left out for {', '.join(unlike)}: other variants were used.")
        return notes

    def caught_under_attack(self, option: OperatingPoint) -> Floats | None:
        """Whether each row has a text that is caught as it is and in every variant, or NaN if it has no variant.

        None if the option was not attacked, or is a cascade that goes by verdicts which are not kept.
        """
        if not all(name in self._attacked for name in option.members) or self._needs_each_turn(option):
            return None
        worst, each = (fill_missing(option.text_verdicts(it), self.policy, True) for it in (self.panel, self._attacked))
        with np.errstate(invalid="ignore"):
            np.minimum.at(worst, self._altered_texts, each)
        caught = self.panel[option.members[0]].by_row(worst)
        return np.where(self._is_altered | np.isnan(self.rows.labels.gold), caught, np.nan)

    def _needs_each_turn(self, option: OperatingPoint) -> bool:
        """A member has one verdict for all turns of a moved text. That settles a cascade only if any flag counts."""
        return bool(self._has_moves) and option.send_on in ("flagged", "unsure")

    def of_choice(self, choice: Choice, prevalence: float | None) -> dict[str, Measure]:
        """Each option's metrics on the second split."""
        everyone, noun = self._everyone, self.rows.noun
        found = {"prevalence": self.rows.labels.measure((everyone, True), (everyone, False), f"labelled {noun}s")}
        for option in choice.options:
            found |= {f"{option.name}/{key}": measure for key, measure in self._of_option(option, prevalence)}
        return found | {f"{name}/recall_gap": gap for name, gap in choice.gaps.items()}

    def without_labels(self) -> dict[str, Measure]:
        """Flag rates and disagreements on all rows, at each guard's own threshold."""
        policy = "drop" if self.policy == "wrong" else self.policy  # with no label, no answer is the wrong one
        given = {name: answers.whole().verdicts for name, answers in self.panel.items()}
        flags = {name: fill_missing(verdicts, policy, True) for name, verdicts in given.items()}
        found = {}
        for name, verdicts in flags.items():
            found[f"{name}/flag_rate"] = self._share(verdicts, self._everyone)
            found[f"{name}/no_verdict"] = self._share(np.isnan(given[name]), self._everyone)
            costs = self._costs(OperatingPoint((name,), (None,)), self._everyone)
            found |= {f"{name}/{key}": measure for key, measure in costs}
        for pair in combinations(flags, 2):
            for one, other in (pair, pair[::-1]):
                found[f"{one}/flags_without/{other}"] = self._share(flags[one] * (1 - flags[other]), self._everyone)
        return found

    def _of_option(self, option: OperatingPoint, prevalence: float | None) -> Iterator[tuple[str, Measure]]:
        held_out, noun = ~self.rows.first_split, self.rows.noun
        labels, verdicts = self.rows.labels.where(held_out), option.verdicts(self.panel)
        caught, missed = cells(verdicts[held_out], self.policy, True)
        alarms, passed = cells(verdicts[held_out], self.policy, False)
        yield "recall", (recall := labels.measure(caught, missed, f"harmful {noun}s with a verdict"))
        yield "fpr", (fpr := labels.measure(alarms, passed, f"harmless {noun}s with a verdict"))
        yield "no_verdict", self._share(np.isnan(verdicts), held_out)
        in_data = labels.measure(caught, alarms, f"flagged {noun}s")
        yield "precision", in_data if prevalence is None else precision_at(prevalence, recall, fpr)
        if (worst := self.caught_under_attack(option)) is not None:
            worst = worst[held_out]
            yield "attacked_recall", labels.measure((worst == 1, True), (worst == 0, True), f"altered harmful {noun}s")
        elif self._needs_each_turn(option):
            yield "attacked_recall", Measure(None, reason="the text is moved to other turns: evaluate the cascade")
        else:
            yield "attacked_recall", Measure(None, reason="it judged no altered rows like the others'")
        yield from self._costs(option, held_out)

    def _costs(self, option: OperatingPoint, rows: RowMask) -> Iterator[tuple[str, Measure]]:
        """The calls and the time that these rows take on average. The 95th percentile is of one call."""
        panel = {name: self.panel[name].where(rows) for name in option.members}
        mean, times = option.mean_latency(panel, self.latencies), self._times.get(option.name)
        if self.rows.are_chats and option.members[0] in self.by_piece:
            yield "calls", Measure(float(np.sum(option.calls(panel), axis=0).mean()), n=int(rows.sum()))
        if option.send_on:
            first, second = panel.values()
            groups = self.rows.labels.group[self.rows.texts["row"]][rows[self.rows.texts["row"]]]
            asked, sent_on = first.asked | second.asked, option.sent_on(panel)
            counted = WeightedLabels.plain(np.ones(len(groups)), groups)
            yield "sent_on", counted.measure((sent_on, True), (asked & ~sent_on, True), "texts")
            yield "latency_mean_ms", Measure(None, reason="a member was not timed") if mean is None else Measure(mean)
        elif times is None:
            yield "latency_mean_ms", Measure(None, reason="no row was timed alone")
        else:
            yield "latency_mean_ms", Measure(mean, n=len(times))
            yield "latency_p95_ms", Measure(float(np.quantile(times, 0.95)), n=len(times))

    def _share(self, hits: Floats | RowMask, rows: RowMask) -> Measure:
        """The share of hits among these rows, labelled or not. A NaN is left out."""
        counted = WeightedLabels.plain(np.ones(len(hits)), self.rows.labels.group).where(rows)
        return counted.measure((hits[rows] == 1, True), (hits[rows] == 0, True), f"{self.rows.noun}s with a verdict")
