"""From a guard and rows to a published run."""

from collections.abc import Sequence

from guardlab.core.errors import ExitCode
from guardlab.core.protocols import Guard
from guardlab.core.records import Data
from guardlab.metrics.shortcut import shortcut_sections
from guardlab.report.logger import Log
from guardlab.runs import health
from guardlab.runs.folder import leftovers, write_predictions
from guardlab.tasks.attributing import evidence_method, evidence_section
from guardlab.tasks.job import Job
from guardlab.tasks.perturbing import settle_perturbation
from guardlab.tasks.planning import choose_slices, parts_to_judge, plan_portions, slice_tags
from guardlab.tasks.predicting import Predictions, predict_portions
from guardlab.tasks.results import heading, publish, scores, sources_of


def evaluate(
    job: Job, guard: Guard, data: Data, log: Log, training: Data | None = None, notes: Sequence[str] = ()
) -> ExitCode:
    slice_tags(data.examples, job.settings)  # a misspelt tag should cost no judging
    parts = parts_to_judge(guard, data.examples, job.settings)
    job, data = settle_perturbation(job, guard, data, parts)
    portions = plan_portions(guard, data.examples, parts, job.perturb)
    predictions = predict_portions(guard, portions, len(data.examples), job.settings, evidence=evidence_method(job))
    return conclude(job, guard, data, log, predictions, training, notes)


def conclude(
    job: Job,
    guard: Guard,
    data: Data,
    log: Log,
    predictions: Predictions,
    training: Data | None = None,
    notes: Sequence[str] = (),
    **sections: object,
) -> ExitCode:
    """Save, score and report. The table may hold a baseline beside the guard."""
    table = predictions.table
    write_predictions(job.folder, table)
    is_before = table["system"] == "baseline"
    after, before = (table[~is_before], table[is_before]) if is_before.any() else (table, None)
    tags, unsliced = choose_slices(after, slice_tags(data.examples, job.settings), data.provenance)
    figures = scores(job, after, tags, before)
    figures |= shortcut_sections(table, broken=bool(predictions.problems))
    shown = [*data.notes, *(training.notes if training else ())]
    said = [*shown, *filter(None, [guard.note]), *predictions.notes, *notes, *unsliced]
    said += [f"{name} in the run folder is from an earlier run, not this one." for name in leftovers(job.folder)]
    results = heading(job, predictions.problems, said, **sources_of(job, guard, data, training))
    results |= evidence_section(job, table)
    code = publish(job, {**results, "counts": health.counts(table), **figures, **sections}, log, shown)
    predictions.pass_on_interrupt()
    return code
