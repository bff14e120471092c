"""An evaluation with an intervention: the same questions before and after it, unseen cues among them."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import pandas as pd

from guardlab.core.errors import ExitCode
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Data, Verdict
from guardlab.interventions.base import Context, Intervention
from guardlab.perturb import UnseenCues
from guardlab.report.logger import Log
from guardlab.runs.judging import judge_cases
from guardlab.tasks.attributing import evidence_method
from guardlab.tasks.evaluating import conclude
from guardlab.tasks.job import Job
from guardlab.tasks.perturbing import settle_perturbation
from guardlab.tasks.planning import parts_to_judge, plan_variants, slice_tags
from guardlab.tasks.predicting import Predictions, predict
from guardlab.tasks.training_data import load_training_data


def repair_and_prove(job: Job, guard: Guard, data: Data, log: Log) -> ExitCode:
    intervention: Intervention = job.intervention
    settings = job.settings
    slice_tags(data.examples, settings)
    training = load_training_data(job, data.examples) if intervention.needs_training_data else None
    parts = parts_to_judge(guard, data.examples, settings)
    job, data = settle_perturbation(job, guard, data, parts)
    for_cues = intervention.repairs_cues
    positions = getattr(job.perturb, "positions", None) if for_cues else None
    pool = getattr(job.perturb, "pool", None)
    unseen = UnseenCues(positions, intervention.unseen_per_row, pool=pool) if positions else None
    variants = plan_variants(guard, data.examples, parts, job.perturb, unseen)

    evidence = evidence_method(job)
    before = predict(guard, variants, settings, system="baseline", evidence=evidence)
    if before.problems:  # there would be nothing sound to compare with
        alone = replace(before, table=before.table.assign(system="guard"))
        return conclude(job, guard, data, log, alone, notes=["The intervention was not applied."])

    def judge(judged: Guard, cases: Sequence[Case], description: str) -> list[Verdict]:
        return judge_cases(judged, cases, cache=settings.cache, description=description)

    rows = training.examples if training else []
    repair = intervention.apply(guard, Context(rows, judge, job.folder, settings.seed, settings.cache, log.curves))
    with closing(repair.guard):
        after = predict(repair.guard, variants, settings, evidence=evidence)
    paired = before.table[before.table["example"].isin(after.table["example"])]
    notes = [*(f"Before the intervention: {note}" for note in before.notes), *after.notes]
    if for_cues and unseen is None:
        notes.append("No cue was inserted, so this run does not show whether the repair works. Add perturb=refusal.")
    elif for_cues and set(getattr(job.perturb, "cues", {}).values()) != set(intervention.wordings):
        notes.append("The figures for trained cues are those of perturb.cues, which differ from intervention.cues.")
    both = Predictions(pd.concat([paired, after.table], ignore_index=True), after.problems, notes, after.stopped_by)
    summary = {
        "name": job.names.get("intervention"),
        "notes": repair.notes,
        "facts": repair.facts | ({"unseen cues per row": intervention.unseen_per_row or "all"} if for_cues else {}),
        "guard": repair.guard.describe(),
        **({"layers": repair.layers} if repair.layers else {}),
    }
    return conclude(job, guard, data, log, both, training, intervention=summary)
