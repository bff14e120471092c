"""The command that a scan ends on."""

from dataclasses import replace
from pathlib import Path

from guardlab.data import Sample
from guardlab.interventions.auto import Auto, has_step_for
from guardlab.report.document import NextStep
from guardlab.runs.layout import POLICY, WEAKNESSES
from guardlab.runs.results import Results
from guardlab.tasks.job import Job
from guardlab.tasks.scan.repairing import flaws_of, has_rows_to_spare
from guardlab.tasks.scan.scanning import Scanning
from guardlab.tasks.steps.commands import GUARD, carried, given, near, next_step, path_setting

_REPAIR = ("intervention", "train")


def after_scan(job: Job, results: Results, first: Scanning, budget_needed: int | None) -> NextStep:
    """The next step of scan, repair, serve and gate. `first` is the scan of the guard as it was given."""
    assert results.scan is not None
    folder, outcome, flaws = near(job.folder), results.scan.outcome, flaws_of(first)
    own = given(job, "task", "perturb")
    if outcome == "more_rows":
        again = [it for it in own if not (budget_needed and it.lstrip("+").startswith("task.budget="))]
        again += [f"task.budget={budget_needed}"] * bool(budget_needed)
        if isinstance(job.dataset, Sample) and not budget_needed:
            lead = "The sample has no more rows. Next, put the path of your own in place of ???"
            return next_step(job, lead, [*again, *carried(job, "dataset"), "dataset=file", "dataset.path=???"])
        lead = "Next, run it with that budget" if budget_needed else "Next, add them to your data and run it again"
        return next_step(job, lead, [*again, *carried(job), path_setting("hydra.run.dir", folder)])
    if outcome in ("ship", "ship_with_weaknesses"):
        return _serve(job, has_found=bool(flaws or results.weaknesses))

    def gate(opening: str) -> NextStep:
        step = "replay these weaknesses" if flaws else "evaluate the guard"
        return _gate(job, f"{opening} {step} and gate the result", carried(job, *_REPAIR), bool(flaws))

    if not flaws:
        return gate("Next, as for each release,")
    if isinstance(job.intervention, Auto):
        return gate("Keep the original. To test another guard,")
    if not has_step_for(job.guard, flaws):
        return gate("No built-in repair fits. To test your own fix,")
    if job.intervention is None and not has_rows_to_spare(first):
        return gate("A repair needs more flagged rows. Until then,")
    scan = [*own, "intervention=auto", *carried(job, "intervention")]
    scan.append(path_setting("hydra.run.dir", Path(f"{folder}-{'auto' if outcome else 'repaired'}")))
    lead = "Next, let guardlab choose the repair" if outcome else "Next, repair the guard and scan it again"
    return replace(next_step(job, lead, scan), later=gate("Or, to test your own fix or a new release,"))


def _serve(job: Job, has_found: bool) -> NextStep:
    from guardlab.shipping.storing import needs_trust  # it imports every kind of guard

    is_trusted = needs_trust(job.guard)
    serve = ["task=serve", path_setting("task.guard", job.folder), *["task.trust=true"] * is_trusted]
    saved = ["guard=saved", path_setting("guard.run", job.folder), *["guard.trust=true"] * is_trusted]
    lead = "Next, serve the repaired guard" + ". task.trust lets it run your code or call a host" * is_trusted
    then = "Then gate each release on the weaknesses that were found"
    later = _gate(job, then, [*saved, *carried(job, *GUARD, *_REPAIR)], has_found)
    return replace(next_step(job, lead, serve), later=later)


def _gate(job: Job, lead: str, settings: list[str], has_found: bool) -> NextStep:
    folder = near(job.folder)
    replay = Path(f"{folder}-replay")
    perturb = ["perturb=found", path_setting("perturb.file", folder / WEAKNESSES)] if has_found else ["perturb=none"]
    evaluate = [*settings, *_implied(job), *perturb, path_setting("hydra.run.dir", replay)]
    gate = ["task=gate", path_setting("task.run", replay), path_setting("task.policy", folder / POLICY)]
    return next_step(job, lead, evaluate, [*gate, *given(job, "logger")])


def _implied(job: Job) -> list[str]:
    """What the scan had without being told, and an evaluation does not."""
    words = []
    if not any(it.lstrip("+").startswith("task=") for it in job.overrides):  # an overlay chose the scan
        words.append("task=evaluate")
    if isinstance(job.dataset, Sample) and not any(it.lstrip("+").startswith("dataset.split=") for it in job.overrides):
        words.append(f"dataset.split={job.dataset.split}")
    return words
