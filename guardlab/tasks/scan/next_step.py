"""The command that a scan prints last, with the user's own settings."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from guardlab.config.overrides import override_value, place_of
from guardlab.data import Sample
from guardlab.report.outbound import without_secret
from guardlab.runs.layout import POLICY, WEAKNESSES
from guardlab.runs.results import Results
from guardlab.tasks.job import Job
from guardlab.tasks.scan.probes import UNSTABLE


def next_command(job: Job, results: Results) -> str:
    """The command that serves a repaired guard, or those that test the guard on its weaknesses and gate the result."""
    folder = job.folder.relative_to(Path.cwd()) if job.folder.is_relative_to(Path.cwd()) else job.folder
    assert results.scan is not None
    if results.scan.outcome == "do_not_ship":
        return ""
    if results.scan.outcome:
        serve = shlex.join(["guardlab", "task=serve", f"task.guard={override_value(str(folder))}"])
        return f"Load the repaired guard with guardlab.load_guard({str(folder)!r}), or serve it:\n{serve}"
    has_found = any(it.name != UNSTABLE for it in results.weaknesses)
    replay = Path(f"{folder}-replay")
    file, policy, run = (override_value(str(path)) for path in (folder / WEAKNESSES, folder / POLICY, replay))
    perturb = ["perturb=found", f"perturb.file={file}"] if has_found else ["perturb=none"]
    evaluate = [*_kept(job), *perturb, f"hydra.run.dir={run}"]
    logger = [it for it in evaluate if _group_of(it) == "logger"]
    gate = ["task=gate", f"task.run={run}", f"task.policy={policy}", *logger]
    own = [f"--config-dir={it.path}" for it in job.composer.loader.get_sources() if it.provider == "command-line"]
    commands = " && ".join(f"guardlab {shlex.join([*own, *words])}" for words in (evaluate, gate))
    step = "replay these weaknesses" if has_found else "evaluate the guard"
    return f"Next, {step} and gate the result, as you would for each release:\n{commands}"


def _kept(job: Job) -> Iterator[str]:
    yield from (without_secret(it) for it in job.overrides if _group_of(it) not in ("task", "perturb", "metric"))
    if not any(it.lstrip("+").startswith("task=") for it in job.overrides):  # an overlay chose the scan
        yield "task=evaluate"
    if isinstance(job.dataset, Sample) and not any(it.lstrip("+").startswith("dataset.split=") for it in job.overrides):
        yield f"dataset.split={job.dataset.split}"


def _group_of(override: str) -> str:
    return place_of(override.partition("=")[0]).partition(".")[0]
