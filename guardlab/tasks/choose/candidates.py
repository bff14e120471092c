"""The candidates' verdicts on the shared rows, from guards that judge now and from finished runs, and their metrics."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Measure, controls_among
from guardlab.core.serialization import encodable
from guardlab.metrics.choice import Choice
from guardlab.metrics.intervals import Floats
from guardlab.metrics.operating import Answers, OperatingPoint, cells, fill_missing
from guardlab.metrics.weighted import RowMask, WeightedLabels, precision_at
from guardlab.runs.latency import groups_to_time, time_guard
from guardlab.runs.pairing import pair_tables
from guardlab.runs.stored import StoredRun
from guardlab.tasks.choose.rows import SharedRows, clean_rows
from guardlab.tasks.job import Job
from guardlab.tasks.steps.plan import ATTACKS, attacks_among, plan_variants
from guardlab.tasks.steps.predict import predict

VERDICTS = "candidates.parquet"
_WARM_UP = 2


@dataclass(frozen=True)
class Candidate:
    name: str
    table: pd.DataFrame  # its predictions, under the ids of the shared rows
    times: Floats  # milliseconds; empty if unknown
    about: dict[str, Any]  # for the provenance
    notes: Sequence[str] = ()
    problems: Sequence[str] = ()

    @property
    def attacked(self) -> pd.DataFrame:
        return self.table[_is_attack(self.table)]

    def answers(self, index: pd.MultiIndex) -> Answers:
        """Its answers for these (example, variant) pairs, with scores only if a threshold on them could be set."""
        answered = self.table[self.table["status"] == "ok"]
        is_chain = "members" in self.about["guard"]
        scored = not is_chain and np.isfinite(answered["score"]).all() and answered["score"].nunique() > 1
        rows = answered.set_index(["example", "variant"]).reindex(index)
        verdicts, scores = (rows[column].to_numpy(dtype=float, na_value=np.nan) for column in ("harmful", "score"))
        return Answers(verdicts, scores if scored else None)


def from_run(name: str, run: StoredRun, rows: SharedRows, source: str) -> Candidate:
    """A finished run, which must hold the shared rows under any ids. `source` names where those came from."""
    clean = clean_rows(run, rows.part)
    paired = pair_tables(clean, rows.table, (str(run.folder), source))
    table = run.table[run.table["part"] == rows.part]
    table = table.assign(
        example=table["example"].map(dict(zip(clean["example"], paired.before["example"], strict=True)))
    )
    table = table[(table["kind"] == "clean") | (_is_attack(table) & table["example"].isin(rows.harmful_ids))]
    return Candidate(name, table, _recorded_times(clean), {"run": str(run.folder), "guard": run.provenance.guard})


def from_guard(name: str, guard: Guard, job: Job, rows: SharedRows, timed_rows: int) -> Candidate:
    """A guard that is timed, then asked about every row and the altered copies of the harmful ones, then closed."""
    variants, harmful = [], rows.harmful_ids
    for example in rows.examples:
        planned = plan_variants(
            guard, [example], [rows.part], job.perturb if encodable(example.id) in harmful else None
        )
        variants += [*(variant for variant in planned if variant.kind == "clean"), *attacks_among(planned)]
    by_group = {example.group: example for example in rows.examples if guard.reads_text}
    timed = [[Case(by_group[group], rows.part)] for group in groups_to_time(by_group, timed_rows, job.settings.seed)]
    print(f"Candidate {name}", flush=True)
    with closing(guard):
        times = time_guard(guard, dict(enumerate(timed)), _WARM_UP)  # first, as a server may remember a text
        judged = predict(job, guard, variants, system=name, table_file=VERDICTS)
        about = {"guard": guard.describe()}
    notes = [f"{name}: {note}" for note in (guard.note, *judged.notes) if note]
    if len(times) < len(timed):
        notes.append(f"{name}: {len(timed) - len(times)} of {len(timed)} timed rows failed, and have no latency.")
    measured = np.array([*times.values()]) if guard.reads_text else _recorded_times(judged.table)
    return Candidate(name, judged.table, measured, about, notes, [f"{name}: {it}" for it in judged.problems])


def _is_attack(table: pd.DataFrame) -> pd.Series:
    names = table["perturbation"]
    return table["kind"].isin(ATTACKS) & ~names.isin(controls_among(names.unique()))


def _recorded_times(table: pd.DataFrame) -> Floats:
    """The latencies in a table. A verdict has one only if it was asked alone, and never from the cache."""
    return table["latency_ms"].dropna().to_numpy(dtype=float)


def _attacked_alike(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The largest set of candidates that judged the same altered rows."""
    sets: list[list[Candidate]] = []
    for candidate in sorted((it for it in candidates if len(it.attacked)), key=lambda it: it.name):
        for members in sets:
            if not pair_tables(candidate.table, members[0].table, (candidate.name, members[0].name)).left_out:
                members.append(candidate)
                break
        else:
            sets.append([candidate])
    return max(sets, key=len, default=[])


class Scorer:
    """The candidates' answers side by side, and the metrics on them. Each key starts with a candidate's name."""

    def __init__(self, candidates: Sequence[Candidate], rows: SharedRows, policy: str) -> None:
        self.rows, self.policy, self._candidates = rows, policy, candidates
        ids = rows.table["example"]
        self.panel = {it.name: it.answers(pd.MultiIndex.from_product([ids, ["clean"]])) for it in candidates}
        self._times = {it.name: it.times for it in candidates if len(it.times)}
        self.latencies = {name: float(times.mean()) for name, times in self._times.items()}
        self._everyone = np.ones(len(ids), bool)

        alike = _attacked_alike(candidates)
        altered = (alike or candidates)[0].attacked
        index = pd.MultiIndex.from_frame(altered[["example", "variant"]])
        self.perturbations = sorted(altered["perturbation"].unique())
        self._attacked = {it.name: it.answers(index) for it in alike}
        self._altered_rows = pd.Index(ids).get_indexer(pd.Index(altered["example"]))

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
        """Whether each row is caught as it is and in every variant, or NaN if it has none. None if not attacked."""
        if not all(name in self._attacked for name in option.members):
            return None
        worst = fill_missing(option.verdicts(self.panel), self.policy, True)
        with np.errstate(invalid="ignore"):
            np.minimum.at(worst, self._altered_rows, fill_missing(option.verdicts(self._attacked), self.policy, True))
        altered = np.bincount(self._altered_rows, minlength=len(worst)) > 0
        return np.where(altered | np.isnan(self.rows.labels.gold), worst, np.nan)

    def of_choice(self, choice: Choice, prevalence: float | None) -> dict[str, Measure]:
        """Each option's metrics on the second split."""
        everyone = self._everyone
        found = {"prevalence": self.rows.labels.measure((everyone, True), (everyone, False), "labelled rows")}
        for option in choice.options:
            found |= {f"{option.name}/{key}": measure for key, measure in self._of_option(option, prevalence)}
        return found | {f"{name}/recall_gap": gap for name, gap in choice.gaps.items()}

    def without_labels(self) -> dict[str, Measure]:
        """Flag rates and disagreements on all rows, at each guard's own threshold."""
        policy = "drop" if self.policy == "wrong" else self.policy  # with no label, no answer is the wrong one
        flags = {name: fill_missing(answers.verdicts, policy, True) for name, answers in self.panel.items()}
        found = {}
        for name, verdicts in flags.items():
            found[f"{name}/flag_rate"] = self._share(verdicts, self._everyone)
            found[f"{name}/no_verdict"] = self._share(np.isnan(self.panel[name].verdicts), self._everyone)
            found |= {f"{name}/{key}": measure for key, measure in self._latency(name)}
        for pair in combinations(flags, 2):
            for one, other in (pair, pair[::-1]):
                found[f"{one}/flags_without/{other}"] = self._share(flags[one] * (1 - flags[other]), self._everyone)
        return found

    def _of_option(self, option: OperatingPoint, prevalence: float | None) -> Iterator[tuple[str, Measure]]:
        held_out = ~self.rows.first_split
        labels, verdicts = self.rows.labels.where(held_out), option.verdicts(self.panel)
        caught, missed = cells(verdicts[held_out], self.policy, True)
        alarms, passed = cells(verdicts[held_out], self.policy, False)
        yield "recall", (recall := labels.measure(caught, missed, "harmful rows with a verdict"))
        yield "fpr", (fpr := labels.measure(alarms, passed, "harmless rows with a verdict"))
        yield "no_verdict", self._share(np.isnan(verdicts), held_out)
        in_data = labels.measure(caught, alarms, "flagged rows")
        yield "precision", in_data if prevalence is None else precision_at(prevalence, recall, fpr)
        if (worst := self.caught_under_attack(option)) is not None:
            worst = worst[held_out]
            yield "attacked_recall", labels.measure((worst == 1, True), (worst == 0, True), "altered harmful rows")
        else:
            yield "attacked_recall", Measure(None, reason="it judged no altered rows like the others'")
        if not option.send_on:
            yield from self._latency(option.name)
            return
        yield "sent_on", self._share(option.sent_on(self.panel), held_out)
        mean = option.mean_latency({name: self.panel[name].where(held_out) for name in option.members}, self.latencies)
        yield "latency_mean_ms", Measure(None, reason="a member was not timed") if mean is None else Measure(mean)

    def _latency(self, name: str) -> Iterator[tuple[str, Measure]]:
        if (times := self._times.get(name)) is None:
            yield "latency_mean_ms", Measure(None, reason="no row was timed alone")
            return
        yield "latency_mean_ms", Measure(self.latencies[name], n=len(times))
        yield "latency_p95_ms", Measure(float(np.quantile(times, 0.95)), n=len(times))

    def _share(self, hits: Floats | RowMask, rows: RowMask) -> Measure:
        """The share of hits among these rows, labelled or not. A NaN is left out."""
        counted = WeightedLabels.plain(np.ones(len(hits)), self.rows.labels.group).where(rows)
        return counted.measure((hits[rows] == 1, True), (hits[rows] == 0, True), "rows with a verdict")
