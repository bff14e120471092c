"""The command that a scan prints last: replay what it found with the user's own settings, and gate the result."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from guardlab.config.overrides import override_value, place_of
from guardlab.data import Sample
from guardlab.report.outbound import without_secret
from guardlab.runs.layout import POLICY, WEAKNESSES
from guardlab.tasks.job import Job


def next_command(job: Job, has_found: bool) -> str:
    """The commands that test the same guard and rows on these weaknesses, and gate the result."""
    folder = job.folder.relative_to(Path.cwd()) if job.folder.is_relative_to(Path.cwd()) else job.folder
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
