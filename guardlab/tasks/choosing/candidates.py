"""The candidates' verdicts on one set of rows, from guards that judge now and from finished runs."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Part, Variant, Verdict
from guardlab.metrics.intervals import Floats
from guardlab.metrics.operating import Answers
from guardlab.runs.pairing import pair
from guardlab.runs.stored import StoredRun
from guardlab.runs.table import prediction_table
from guardlab.tasks.attacking.latency import time_guard
from guardlab.tasks.job import Job
from guardlab.tasks.steps.plan import plan_variants
from guardlab.tasks.steps.predict import Predictions, predict

_ATTACKS = ("cue", "attack")
_WARM_UP = 2


@dataclass(frozen=True)
class Candidate:
    name: str
    table: pd.DataFrame  # under the ids of the common rows
    times: Floats  # milliseconds; empty if unknown
    about: dict[str, Any]
    notes: list[str]
    tunable: bool = True

    @property
    def attacked(self) -> pd.DataFrame:
        return self.table[self.table["kind"].isin(_ATTACKS)]

    def answers(self, index: pd.MultiIndex) -> Answers:
        """To these (example, variant) pairs. It has scores only if every verdict came with one."""
        answered = self.table[self.table["status"] == "ok"]
        scored = self.tunable and np.isfinite(answered["score"]).all() and answered["score"].nunique() > 1
        rows = answered.set_index(["example", "variant"]).reindex(index)
        verdicts, scores = (rows[column].to_numpy(dtype=float, na_value=np.nan) for column in ("harmful", "score"))
        return Answers(verdicts, scores if scored else None)


def choose_part(offered: dict[str, Collection[str]], labelled: Collection[str], wanted: Sequence[str]) -> Part:
    """One part that all candidates judge, with labels if any has them."""
    order: tuple[Part, ...] = ("response", "prompt", "trace")
    possible = [part for part in order if part in wanted and (part in labelled or not set(labelled) & set(wanted))]
    for part in possible:
        if all(part in parts for parts in offered.values()):
            return part
    has = "; ".join(f"{name} judges {' and '.join(parts)}" for name, parts in offered.items())
    raise InputError(
        f"The candidates do not all judge the {' or the '.join(possible)}: {has}. Leave one out, or choose with parts=."
    )


def blank_rows(examples: Sequence[Example], part: Part) -> pd.DataFrame:
    """The rows as a prediction table has them, before any guard is asked."""
    variants = [Variant(Case(example, part)) for example in examples]
    return prediction_table(variants, [Verdict(harmful=False)] * len(variants), [False] * len(variants))


def clean_rows(run: StoredRun, part: Part) -> pd.DataFrame:
    return run.table[(run.table["part"] == part) & (run.table["kind"] == "clean")].reset_index(drop=True)


def from_run(name: str, run: StoredRun, rows: StoredRun, part: Part, to_attack: Collection[str]) -> Candidate:
    """`rows` holds the common rows, which the run must have under any ids."""
    clean = clean_rows(run, part)
    ids = dict(zip(clean["example"], pair(replace(run, table=clean), rows).before["example"], strict=True))
    table = run.table[run.table["part"] == part]
    table = table.assign(example=table["example"].map(ids))
    table = table[(table["kind"] == "clean") | (table["kind"].isin(_ATTACKS) & table["example"].isin(to_attack))]
    guard = run.provenance.get("guard") or {}
    about = {"run": str(run.folder), "guard": guard}
    return Candidate(name, table, _recorded_times(clean), about, [], tunable="members" not in guard)


def from_guard(
    name: str, guard: Guard, job: Job, examples: Sequence[Example], part: Part, to_attack: Collection[str], timed: int
) -> tuple[Candidate, Predictions]:
    variants = []
    for example in examples:
        planned = plan_variants(guard, [example], [part], job.perturb if example.id in to_attack else None)
        variants += [variant for variant in planned if variant.kind in ("clean", *_ATTACKS)]
    print(f"Candidate {name}", flush=True)
    with closing(guard):
        # Timed first and one row a prompt, as a server may remember a text that it has seen.
        distinct = {example.group: example for example in examples if guard.reads_text}
        drawn = sorted(distinct, key=lambda group: digest("latency", job.settings.seed, group))[:timed]
        times = time_guard(guard, {i: [Case(distinct[group], part)] for i, group in enumerate(drawn)}, _WARM_UP)
        judged = predict(job, guard, variants, system=name)
        about = {"guard": guard.describe()}
    measured = np.array([*times.values()]) if guard.reads_text else _recorded_times(judged.table)
    notes = [f"{name}: {note}" for note in (guard.note, *judged.notes) if note]
    if len(times) < len(drawn):
        notes.append(f"{name}: {len(drawn) - len(times)} of {len(drawn)} timed rows failed, and have no latency.")
    return Candidate(name, judged.table, measured, about, notes, tunable="members" not in about["guard"]), judged


def _recorded_times(table: pd.DataFrame) -> Floats:
    """A verdict has a time only if it was asked alone, and never from the cache."""
    return table["latency_ms"].dropna().to_numpy(dtype=float)


def attacked_alike(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The largest set that saw the same altered rows."""
    attacked = sorted((candidate for candidate in candidates if len(candidate.attacked)), key=lambda it: it.name)
    runs = {candidate.name: as_run(candidate.name, candidate.table) for candidate in attacked}
    sets: list[list[Candidate]] = []
    for candidate in attacked:
        if same := next((it for it in sets if not pair(runs[candidate.name], runs[it[0].name]).left_out), None):
            same.append(candidate)
        else:
            sets.append([candidate])
    return max(sets, key=len, default=[])


def as_run(name: str, table: pd.DataFrame) -> StoredRun:
    return StoredRun(Path(name), Job({}, Path()).results(), table, None)
