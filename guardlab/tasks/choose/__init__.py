"""`task=choose`: recommend a guard and a threshold or, while labels are too few, draw a sheet to label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from guardlab.core.errors import InputError, require_range
from guardlab.core.files import GUARD_FILE, atomic
from guardlab.core.protocols import Guard
from guardlab.core.records import CONVERSATION, Data, Part
from guardlab.metrics.choice import Goal, choose
from guardlab.metrics.labelling import Need, labels_needed, to_start
from guardlab.metrics.operating import strata
from guardlab.report.document import NextStep
from guardlab.report.rows import RowSet
from guardlab.runs.layout import reading_runs
from guardlab.runs.results import Counts, Results
from guardlab.runs.runner import GuardRespondent, Respondent
from guardlab.runs.stored import StoredRun, broken_runs, read_run
from guardlab.tasks.choose.candidates import VERDICTS, Candidate, Scorer, from_guard, from_run
from guardlab.tasks.choose.chats import label_setting
from guardlab.tasks.choose.next_step import AfterChoice
from guardlab.tasks.choose.page import rows_of_choice
from guardlab.tasks.choose.rows import SharedRows, shared_rows
from guardlab.tasks.choose.setups import Setup, can_chain, candidate_names, compose_guards, overrides_for, stored_setup
from guardlab.tasks.choose.sheet import Plan, write_sheet
from guardlab.tasks.choose.summary import Recommendation, Unlabelled
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.plan import attacks_among, load_data, refuse_mined, require_altered, unreplayed

__all__ = ["Choose", "compose_guards"]

_SHEET_ROWS = 200
_FOR_GUARDS_ONLY = {"dataset": "sample", "perturb": "refusal_head"}  # with their defaults


@dataclass
class Choose(Task):
    guards: list[str | dict[str, Any]] = field(default_factory=list)
    runs: list[str] = field(default_factory=list)
    max_fpr: float = 0.05
    confidence: float = 0.95
    prevalence: float | None = None
    margin: float = 0.03
    cascades: bool = True
    timed_rows: int = 20
    sheet_rows: int | None = None
    labels: str | None = None
    plan: str | None = None
    per_conversation: bool | None = None
    # From the library: the guard of each entry that is in memory, and a name for each run.
    built: list[Guard] = field(default_factory=list, init=False)
    run_names: list[str] = field(default_factory=list, init=False)

    uses = ("dataset", "perturb", "metric")
    layout = reading_runs(VERDICTS, GUARD_FILE, may_write=("conf",))

    def __post_init__(self) -> None:
        if not (self.guards or self.runs):
            raise InputError("task=choose needs candidates: 'task.guards=[keywords,smollm2]' or 'task.runs=[A,B]'.")
        for key in ("max_fpr", "prevalence", "margin"):
            if (share := getattr(self, key)) is not None and not 0 < share < 1:
                raise InputError(f"task.{key} cannot be {share:g}. Give a share between 0 and 1, such as 0.05 for 5%.")
        require_range("task.confidence", self.confidence, 0.5, 0.9999)
        require_range("task.timed_rows", self.timed_rows, 0)
        if self.sheet_rows is not None:
            require_range("task.sheet_rows", self.sheet_rows, 20)
        if self.plan and not self.labels:
            raise InputError("task.plan goes with a filled sheet. Add task.labels=FILE, or leave it out.")

    def prepare(self, job: Job) -> None:
        for group in ("intervention", "evidence"):
            if job.names.get(group, "none") != "none":
                cure = "Run task=evaluate with it, and give that in task.runs."
                raise InputError(f"task=choose takes no {group}. {cure}")
        for group, default in _FOR_GUARDS_ONLY.items():
            if not self.guards and job.names.get(group, default) != default:
                cure = f"Leave {group}= out, or add task.guards."
                raise InputError(f"task.runs are scored on their own rows and attacks. {cure}")
        self._composed = compose_guards(job, self.guards, self.built)
        self._plan = Plan.load(self.labels, self.plan) if self.labels else None

    def respondents(self, job: Job) -> dict[str, Respondent[Any, Any]]:
        return {f"guard {at}": GuardRespondent(guard) for at, (guard, _) in enumerate(self._composed)}

    def run(self, job: Job) -> Results:
        stored = _read_runs(job, self.runs)
        guard_names, run_names = candidate_names(self.guards, stored, self.run_names)
        guards = {name: guard for name, (guard, _) in zip(guard_names, self._composed, strict=True)}
        runs = dict(zip(run_names, stored, strict=True))
        setups = {name: setup for name, (_, setup) in zip(guard_names, self._composed, strict=True)}

        data = load_data(job, *guards.values()) if guards else Data([])
        dataset = {"name": job.names.get("dataset"), **data.provenance} if guards else stored[0].provenance.dataset
        rows = shared_rows(job.settings, data, guards, runs, self.labels, self._plan, self.per_conversation)
        self._rows, notes = rows, [*data.notes, *rows.notes]
        if guards:
            parts = rows.parts_of(guards)
            require_altered(job, rows.examples, _altered_part(job, rows, parts))
            notes += unreplayed(job.perturb, rows.examples, parts)
        for name, run in runs.items():
            if setup := stored_setup(name, run, notes):
                setups[name] = setup
        source = job.names["dataset"] if guards else self.runs[0]
        finished = [from_run(name, run, rows, source) for name, run in runs.items()]  # a misfit should cost no judging

        candidates: list[Candidate] = []
        for name, guard in guards.items():
            candidates.append(latest := from_guard(name, guard, job, rows, self.timed_rows))
            if latest.problems:
                _save_verdicts(job, candidates, rows)
                return job.results(latest.problems, latest.notes, dataset=dataset)
        candidates += finished
        _save_verdicts(job, candidates, rows)

        notes += [note for candidate in candidates for note in candidate.notes]
        results = job.results(notes=notes, dataset=dataset, candidates={it.name: it.about for it in candidates})
        chats = {"conversations": len(rows.table)} if rows.are_chats else {}
        results.counts = Counts(examples=len(rows.table), **chats)
        scorer = Scorer(candidates, rows, job.settings.on_no_verdict)
        results.notes += scorer.notes()
        self._after = AfterChoice(job, rows, runs, has_dataset=bool(guards))
        drawn = self._draw_sheet(job, rows, scorer)
        if drawn and not guards and "chat" in rows.table:
            results.notes.append("The sheet has only the turns that a run judged. task.guards gives whole chats.")
        if rows.splits.suffice:
            on_data = label_setting(rows.texts, dataset, results.notes) if rows.are_chats and not rows.plan else {}
            (advice := self._recommend(job, scorer, setups, drawn, on_data)).add_to(results)
            _offer(job, advice, {**guards, **{name: run.folder for name, run in runs.items()}})
        else:
            job.offer_none("it has too few labels to pick one. Its report says how to go on")
            need, metrics = self._to_start(scorer), scorer.without_labels()
            need = replace(need, rows=max(need.rows, (drawn or 0) - len(rows.sheet_labels)))
            Unlabelled(rows, job.folder, drawn, metrics, self._goal(scorer), need, list(scorer.panel)).add_to(results)
        return results

    def row_set(self, job: Job, results: Results, title: str) -> RowSet | None:
        return rows_of_choice(title, job.folder, self._rows)

    def next_step(self, job: Job, results: Results) -> NextStep:
        return self._after.step(results)

    def _goal(self, scorer: Scorer) -> Goal:
        return Goal(self.max_fpr, self.confidence, self.margin, scorer.policy)

    def _to_start(self, scorer: Scorer) -> Need:
        labels = scorer.rows.labels
        if scorer.rows.plan is None and np.isnan(labels.gold).any():  # a first sheet replaces the data's own labels
            labels = replace(labels, gold=np.full(len(labels.gold), np.nan))
        return to_start(labels, self._goal(scorer), len(scorer.panel))

    def _recommend(
        self, job: Job, scorer: Scorer, setups: Mapping[str, Setup], drawn: int | None, on_data: Mapping[str, str]
    ) -> Recommendation:
        """The pick and its figures. Only candidates with a setup can be chained, or given as overrides."""
        rows, goal = scorer.rows, self._goal(scorer)
        parts = rows.parts_of(rows.judged)
        choice = choose(
            scorer.panel,
            rows.labels,
            rows.first_split,
            goal,
            scorer.latencies,
            chainable=lambda name: self.cascades and name in scorer.by_piece and can_chain(setups.get(name), parts),
            attacked=scorer.caught_under_attack,
        )
        usable = choice.pick if choice.outcome != "unproven" else None
        return Recommendation(
            rows=rows,
            folder=job.folder,
            sheet_rows=drawn,
            metrics=scorer.of_choice(choice, self.prevalence),
            choice=choice,
            goal=goal,
            need=labels_needed(choice, scorer.panel, rows.labels, rows.first_split, goal),
            prevalence=self.prevalence,
            perturbations=scorer.perturbations,
            overrides=overrides_for(usable, setups, rows, job.folder, on_data) if usable else None,
        )

    def _draw_sheet(self, job: Job, rows: SharedRows, scorer: Scorer) -> int | None:
        """Write a first sheet, or a longer one that keeps the labels so far. Returns its length, or None."""
        if rows.plan is not None:
            if (size := min(self.sheet_rows or 0, len(rows.table))) <= rows.plan.size:
                return None
            plan = rows.plan.model_copy(update={"size": size})
        elif not rows.splits.suffice and np.isnan(rows.labels.gold).any():
            size = self.sheet_rows or max(_SHEET_ROWS, self._to_start(scorer).rows)
            plan = Plan.draw(rows.table.index, strata(scorer.panel), rows.unit, size, job.settings.seed)
        else:
            return None
        write_sheet(job.folder, plan, rows.table, rows.sheet_labels)
        return plan.size


def _altered_part(job: Job, rows: SharedRows, parts: Sequence[Part]) -> Part:
    """One of these parts that the perturbation alters, or else the last."""
    refuse_mined(job)
    if (perturb := job.perturb) is None or len(parts) == 1:
        return parts[-1]
    altered = (it.case.part for example in rows.examples for it in attacks_among(perturb.variants(example)))
    return next((part for part in altered if part in parts), parts[-1])


def _offer(job: Job, advice: Recommendation, candidates: Mapping[str, Guard | Path]) -> None:
    from guardlab.shipping.storing import pick_of

    if advice.choice.pick is None or advice.choice.outcome == "unproven":
        job.offer_none("no candidate was shown to keep to task.max_fpr. Its report says how to go on")
    else:
        job.offered = pick_of(advice.choice.pick, candidates)
        parts = advice.rows.parts_of(advice.choice.pick.members)
        job.settings = replace(job.settings, parts=parts)  # the thresholds hold for no other


def _read_runs(job: Job, folders: list[str]) -> list[StoredRun]:
    runs = [read_run(folder, job.families) for folder in folders]
    if problems := broken_runs(runs):
        raise InputError(" ".join(problems))
    for run in runs:
        if (task := run.results.task) != "evaluate":
            raise InputError(f"{run.folder} is a run of task={task}. Give runs of task=evaluate in task.runs.")
        if run.table["raw"][run.table["part"] == CONVERSATION].notna().any():
            raise InputError(
                f"{run.folder} has a recorded verdict for each whole chat, and none of their turns. Give its dataset "
                "and its guard instead, as in 'task.guards=[{guard:recorded,column:NAME}]'."
            )
    return runs


def _save_verdicts(job: Job, candidates: Sequence[Candidate], rows: SharedRows) -> None:
    table = pd.concat([candidate.table.assign(system=candidate.name) for candidate in candidates], ignore_index=True)
    table["held_out"] = table["example"].isin(rows.ids_in(~rows.first_split))
    with atomic(job.folder / VERDICTS) as scratch:
        table.to_parquet(scratch, index=False, compression="zstd")
