"""The command that a scan ends on."""

from pathlib import Path

from guardlab.data import Sample
from guardlab.report.document import NextStep
from guardlab.runs.layout import POLICY, WEAKNESSES
from guardlab.runs.results import Results
from guardlab.tasks.job import Job
from guardlab.tasks.scan.probes import UNSTABLE
from guardlab.tasks.steps.commands import carried, given, near, next_step, path_setting


def after_scan(job: Job, results: Results) -> NextStep | None:
    """The command that serves a repaired guard, or those that test the guard on its weaknesses and gate the result."""
    folder = near(job.folder)
    assert results.scan is not None
    if results.scan.outcome == "do_not_ship":
        return None
    if results.scan.outcome:
        lead = f"Load the repaired guard with guardlab.load_guard({str(folder)!r}), or serve it"
        return next_step(job, lead, ["task=serve", path_setting("task.guard", folder)])
    has_found = any(it.name != UNSTABLE for it in results.weaknesses)
    replay = Path(f"{folder}-replay")
    perturb = ["perturb=found", path_setting("perturb.file", folder / WEAKNESSES)] if has_found else ["perturb=none"]
    evaluate = [*carried(job), *_implied(job), *perturb, path_setting("hydra.run.dir", replay)]
    gate = ["task=gate", path_setting("task.run", replay), path_setting("task.policy", folder / POLICY)]
    step = "replay these weaknesses" if has_found else "evaluate the guard"
    lead = f"Next, {step} and gate the result, as you would for each release"
    return next_step(job, lead, evaluate, [*gate, *given(job, "logger")])


def _implied(job: Job) -> list[str]:
    """What the scan had without being told, and an evaluation does not."""
    words = []
    if not any(it.lstrip("+").startswith("task=") for it in job.overrides):  # an overlay chose the scan
        words.append("task=evaluate")
    if isinstance(job.dataset, Sample) and not any(it.lstrip("+").startswith("dataset.split=") for it in job.overrides):
        words.append(f"dataset.split={job.dataset.split}")
    return words
