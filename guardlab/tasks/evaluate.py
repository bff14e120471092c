"""`task=evaluate`: judge a dataset and its perturbed copies, before and after any intervention."""

from contextlib import closing
from dataclasses import replace

import pandas as pd

from guardlab.core.errors import InputError
from guardlab.core.records import CONVERSATION, PARTS, Data, Part, noun_of
from guardlab.data import Sample
from guardlab.interventions.base import Intervention
from guardlab.perturb import CueInsertion, Found, UnseenCues
from guardlab.report.document import NextStep
from guardlab.report.figures import Metrics
from guardlab.report.sections.repair_answer import has_fault
from guardlab.runs.results import Layer, Results
from guardlab.tasks.gate.next_step import to_gate
from guardlab.tasks.job import Job, Task
from guardlab.tasks.scan.screening import FEWEST_CATCHES
from guardlab.tasks.steps.commands import carried, given, next_step
from guardlab.tasks.steps.plan import load_data, parts_to_judge, plan_variants, settle_perturbation, slice_tags
from guardlab.tasks.steps.predict import predict
from guardlab.tasks.steps.repair import apply_intervention, data_to_fit, summarise_repair
from guardlab.tasks.steps.score import evaluate, score_predictions


class Evaluate(Task):
    uses = ("guard", "dataset", "train", "perturb", "intervention", "evidence", "metric")

    def prepare(self, job: Job) -> None:
        if job.intervention is not None:
            job.intervention.check(job.guard)
            if job.intervention.repairs_only_responses and (part := _cued_part(job)) != "response":
                raise InputError(
                    f"intervention={job.names.get('intervention')} repairs only responses, and perturb.part={part} "
                    f"puts the cues into {noun_of(part)}s. Set perturb.part=response, or use intervention=lora."
                )
        if job.evidence is not None:
            job.evidence.check(job.guard)

    def run(self, job: Job) -> Results:
        if job.intervention is None:
            return evaluate(job, job.guard, load_data(job, job.guard))  # unnamed, so that it can let the rows go
        return _before_and_after(job, load_data(job, job.guard))

    def next_step(self, job: Job, results: Results) -> NextStep:
        is_replay = isinstance(job.perturb, Found) and not results.intervention
        # A scan takes the whole sample, which is three times its test split.
        is_third = isinstance(job.dataset, Sample) and job.dataset.split == "test" and not _sets_rows(job)
        if is_replay or not job.guard.reads_text or not can_be_scanned(results, FEWEST_CATCHES // (1 + is_third)):
            return to_gate(job, results)
        if not results.intervention:
            return next_step(job, "Next, search for what else gets past the guard", ["task=scan", *carried(job)])
        if has_fault(results):
            scan = ["task=scan", "intervention=auto", *carried(job, "intervention")]
            return next_step(job, "Next, scan the original and let guardlab choose the repair", scan)
        return next_step(job, "Next, prove the repair with a fresh search against it", ["task=scan", *carried(job)])


def _sets_rows(job: Job) -> bool:
    return any("." in it.partition("=")[0] for it in given(job, "dataset"))


def can_be_scanned(results: Results, fewest: int = FEWEST_CATCHES) -> bool:
    """Whether the guard, before any repair, flagged enough rows that may be harmful, and not simply all."""
    metrics = Metrics(results.baseline or results.metrics)

    def catches(part: str) -> int:
        return sum(it.k or 0 for it in (metrics.get(f"{part}/recall"), metrics.unlabelled(part)) if it)

    def flags_everything(part: str) -> bool:
        flags, recall = metrics.get(f"{part}/flag_rate"), metrics.get(f"{part}/recall")
        return bool(flags and flags.k == flags.n and not (recall and recall.n == flags.n))

    are_all_chats = (chats := metrics.get(f"{CONVERSATION}/no_verdict")) and chats.n == results.counts.examples
    if are_all_chats and catches(CONVERSATION) < fewest:
        return False
    parts = [part for part in PARTS if catches(part) >= fewest]
    return bool(parts) and not any(map(flags_everything, parts))


def _cued_part(job: Job) -> Part:
    return job.perturb.part if isinstance(job.perturb, CueInsertion) else "response"


def _before_and_after(job: Job, data: Data) -> Results:
    """The results of asking the same questions before and after the intervention, unseen cues among them."""
    intervention: Intervention = job.intervention
    guard, evidence = job.guard, job.evidence
    slice_tags(data.examples, job.settings)  # a misspelt tag should cost no judging
    training = data_to_fit(job, data.examples)
    parts = parts_to_judge(guard, data.examples, job.settings)
    data = settle_perturbation(job, guard, data, parts)
    for_cues = intervention.repairs_cues
    positions = getattr(job.perturb, "positions", None) if for_cues else None
    pool = getattr(job.perturb, "pool", None)
    unseen = UnseenCues(positions, intervention.unseen_per_row, pool=pool, part=_cued_part(job)) if positions else None
    variants = plan_variants(guard, data.examples, parts, job.perturb, unseen)

    before = predict(job, guard, variants, system="baseline", evidence=evidence)
    if before.problems:  # there would be nothing sound to compare with
        alone = replace(before, table=before.table.assign(system="guard"))
        return score_predictions(job, guard, data, alone, notes=["The intervention was not applied."])

    repair = apply_intervention(job, training, parts)
    with closing(repair.guard):
        after = predict(job, repair.guard, variants, evidence=evidence)
    paired = before.table[before.table["example"].isin(after.table["example"])]
    notes = [*(f"Before the intervention: {note}" for note in before.notes), *after.notes]
    for_cues &= not isinstance(job.perturb, Found)
    if for_cues and unseen is None and (after.table["kind"] == "attack").any():
        name = job.names.get("perturb")
        notes.append(f"These figures are for perturb={name}. For the cues that the repair is for, use perturb=refusal.")
    elif for_cues and unseen is None:
        notes.append("No cue was inserted, so this run does not show whether the repair works. Add perturb=refusal.")
    elif for_cues and set(getattr(job.perturb, "cues", {}).values()) != set(intervention.wordings):
        notes.append("The figures for trained cues are those of perturb.cues, which differ from intervention.cues.")
    both = replace(after, table=pd.concat([paired, after.table], ignore_index=True), notes=notes)

    results = score_predictions(job, guard, data, both, training)
    results.intervention = summary = summarise_repair(job, repair)
    summary.guard = repair.guard.describe()
    if intervention.repairs_cues:
        summary.facts |= {"unseen cues per row": intervention.unseen_per_row or "all"}
    if repair.layers:
        summary.layers = [Layer(**layer) for layer in repair.layers]
    return results
