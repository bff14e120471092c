"""The command that `task=report` ends on."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from guardlab.config.catalog import OVERLAYS
from guardlab.config.overrides import override_value
from guardlab.report.document import NextStep
from guardlab.report.figures import counted
from guardlab.report.outbound import without_secret, without_wording
from guardlab.report.sweep.comparable import ComparableRuns
from guardlab.report.sweep.jobs import FoundJob, Sweep, sweep_of
from guardlab.tasks.ignored import top_key
from guardlab.tasks.job import Job
from guardlab.tasks.steps.commands import GUARD, given, near, next_step

_TO_REPEAT = ("broken", "unfinished", "failed")
_FOR_A_SCAN = (*GUARD, "dataset", "parts", "seed", "logger")  # less dataset.limit: a scan has a budget


def after_report(job: Job, jobs: Sequence[FoundJob], groups: Sequence[ComparableRuns]) -> NextStep:
    """Finish the sweep, repeat its fits under more seeds, compare its first two guards, or scan its only one."""
    lacking = [it for it in jobs if it.state in _TO_REPEAT]
    if sweep := next(filter(None, map(sweep_of, lacking)), None):
        count = counted(sum(it.folder.parent == sweep.folder for it in lacking), "job")
        return _again(sweep, f"Next, mend what stopped {count}, and run the sweep again. Finished work is reused")
    if not groups:
        return NextStep("Each job's own report.html says what became of it.")
    group, by_name = groups[0], {it.name: it for it in jobs}
    entries = [it for it in group.entries if not it.first.is_baseline]
    fits = (sweep_of(by_name[it.first.name]) for it in entries if it.first.run.provenance.train and len(it.runs) == 1)
    if (sweep := next(filter(None, fits), None)) and not any(top_key(it) == "seed" for it in sweep.overrides):
        return _again(sweep, "Next, repeat the sweep under three seeds, as one fit may be luck", "seed=0,1,2")
    rivals = (it for it in entries if it.guard != entries[0].guard and group.kind != "scan")
    if pair := next((pair for it in rivals for pair in it.paired_with(entries[0])), None):
        folders = [near(it.run.folder) for it in pair]
        lead = f'Next, see on which rows "{pair[1].label}" and "{pair[0].label}" differ'
        runs, logger = f"task.runs={override_value(list(map(str, folders)))}", given(job, "logger")
        step = next_step(job, lead, ["task=compare", runs, *logger])
        if any(it.is_absolute() for it in folders):  # a shared page shows no path of this machine
            return NextStep(
                lead, step.command, next_step(job, lead, ["task=compare", "task.runs=???", *logger]).shareable
            )
        return step
    first = entries[0].first if entries else None
    if first and first.run.results.task == "evaluate" and not first.repaired and first.clean["harmful"].any():
        sweep = sweep_of(by_name[first.name])
        if sweep and sweep.of_job and not any(top_key(it) in OVERLAYS for it in sweep.of_job):
            own = [it for it in sweep.of_job if top_key(it) in _FOR_A_SCAN and not it.startswith("dataset.limit=")]
            return _step(sweep, "Next, search for text that gets past the guard", ["task=scan", *own])
    return NextStep("Each run's own report.html has its next step.")


def _again(sweep: Sweep, lead: str, *more: str) -> NextStep:
    home = sweep.cwd if sweep.cwd.is_dir() else Path.cwd()
    folder = sweep.folder.relative_to(home) if sweep.folder.is_relative_to(home) else sweep.folder
    return _step(sweep, lead, ["-m", *sweep.overrides, *more, f"hydra.sweep.dir={override_value(str(folder))}"])


def _step(sweep: Sweep, lead: str, words: Sequence[str]) -> NextStep:
    """A command with the sweep's settings, whose paths hold only in the folder where it was started."""
    elsewhere = sweep.cwd.is_dir() and not sweep.cwd.samefile(Path.cwd())
    typed = shlex.join(["guardlab", *sweep.flags, *map(without_secret, words)])
    shared = shlex.join(["guardlab", *map(_shareable, (*sweep.flags, *words))])
    if elsewhere:
        return NextStep(lead, f"cd {shlex.quote(str(sweep.cwd))} && {typed}", f"cd ??? && {shared}")
    return NextStep(lead, typed, shared)


def _shareable(word: str) -> str:
    key, _, value = word.partition("=")
    return f"{key}=???" if value.lstrip("'\"").startswith("/") else without_wording(word)
