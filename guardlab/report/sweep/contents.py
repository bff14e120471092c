"""From stored jobs to all that the report says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from guardlab.report.blocks import Cell, Finding, Table
from guardlab.report.charts import Chart
from guardlab.report.summary import summarise
from guardlab.report.sweep.boards import Board, boards_of, differ_only_in_part
from guardlab.report.sweep.changes import with_compared_changes
from guardlab.report.sweep.cues import cues
from guardlab.report.sweep.curves import curves, errors
from guardlab.report.sweep.drift import drift
from guardlab.report.sweep.jobs import FoundJob
from guardlab.report.sweep.labels import differences, overrides_of, quoted, settings_of
from guardlab.report.sweep.leaderboard import leaderboard
from guardlab.report.sweep.repairs import layers, repairs, sparsity
from guardlab.report.sweep.sections import Section
from guardlab.report.sweep.slices import slices
from guardlab.report.sweep.versions import mixed_versions
from guardlab.runs.stored import StoredRun

_SECTIONS = (leaderboard, cues, repairs, sparsity, layers, drift, curves, errors, slices)
_LEFT_OUT = {
    "broken": "Broken",
    "unfinished": "Unfinished",
    "failed": "Failed or not started",
    "unreadable": "Unreadable",
}


@dataclass(frozen=True)
class Contents:
    title: str
    scope: str
    findings: list[Finding]
    boards: list[tuple[Board, list[Section]]]
    jobs: Table
    stories: dict[str, list[Finding]]  # each run's own findings, by its name

    @property
    def charts(self) -> dict[str, Chart]:
        return {name: chart for _, found in self.boards for it in found for name, chart in it.charts.items()}

    @property
    def tables(self) -> dict[str, Table]:
        found = {name: table for _, sections in self.boards for it in sections for name, table in it.tables.items()}
        return found | {"jobs": self.jobs}


def contents_of(jobs: Sequence[FoundJob], seed: int) -> Contents:
    jobs = [with_compared_changes(job, seed) for job in jobs]
    boards = boards_of(jobs, seed)
    told = [(board, _sections(board)) for board in boards]
    stories = {job.name: _story(job.run) for job in jobs if job.run}
    found = [*_left_out(jobs), *mixed_versions(jobs)]
    if len(stories) == 1:
        found += stories.popitem()[1]
    else:
        found += _across_runs(told)
    found += _caveats(jobs)
    named = {it.name: it.label for board in reversed(boards) for it in board.systems if not it.is_baseline}
    stories = {f"{name}: {named[name]}": story for name, story in stories.items()}
    done = sum(job.state == "done" for job in jobs)
    scope = f"{done:,} of {len(jobs):,} job{'s' * (len(jobs) != 1)} scored"
    title = f"{done:,} run{'s' * (done != 1)}"
    if boards and differ_only_in_part(boards):
        title = f"{title} on {boards[0].title}" if boards[0].kind == "verdicts" else boards[0].title
    if done == 1:
        title = summarise(next(job.run.results for job in jobs if job.run)).title
    return Contents(title, scope, found, told, _jobs(jobs, boards), stories)


def _sections(board: Board) -> list[Section]:
    prefix = f"{board.slug}-" * bool(board.slug)

    def titled(table: Table) -> Table:
        return replace(table, title=board.heading if table.title == board.title else board.prefixed(table.title))

    return [
        replace(
            section,
            name=prefix + section.name,
            charts={prefix + name: chart for name, chart in section.charts.items()},
            tables={prefix + name: titled(table) for name, table in section.tables.items()},
        )
        for build in _SECTIONS
        if (section := build(board))
    ]


def _left_out(jobs: Sequence[FoundJob]) -> Iterator[Finding]:
    for state, word in _LEFT_OUT.items():
        if names := [job.name for job in jobs if job.state == state]:
            count = f"{len(names):,} of {len(jobs):,} job{'s' * (len(jobs) != 1)}"
            yield Finding(f"{word}, and so left out of every figure: {count}, in {quoted(names, 8)}.", "bad")
    if names := [job.name for job in jobs if job.state == "other"]:
        yield Finding(f"Listed under Jobs only, as they are not scored runs of a guard: {quoted(names)}.")


def _across_runs(told: list[tuple[Board, list[Section]]]) -> Iterator[Finding]:
    if not differ_only_in_part(boards := [board for board, _ in told]):
        text = f"The runs cover {len(told)} sets that differ in their rows, task or rule for missing verdicts"
        sets = "; ".join(board.heading for board in boards)
        yield Finding(f"{text}, and are ranked only within a set. {sets}.", "caution")
    for board, sections in told:
        yield from (replace(it, text=board.prefixed(it.text)) for section in sections for it in section.findings)


def _caveats(jobs: Sequence[FoundJob]) -> Iterator[Finding]:
    """A run's notes may quote rows, so those that bear on a ranking are taken from its settings."""
    scored = [(job.config, job.run.provenance) for job in jobs if job.run]
    for note in dict.fromkeys((config.get("guard") or {}).get("note") for config, _ in scored):
        if isinstance(note, str):
            yield Finding(note, "caution")
    if any((provenance.get("dataset") or {}).get("name") == "sample" for _, provenance in scored):
        text = "The packaged sample is model-written and model-labelled: it is for trying the tool, not ranking guards."
        yield Finding(text, "caution")


def _story(run: StoredRun) -> list[Finding]:
    """Only what is worked out from figures. A run's stored sentences may quote rows, but for a replay's."""
    kept = ["status", "provenance", "counts", "metrics", "baseline", "changes", "intervention", "evidence", "shortcut"]
    kept += ["findings"] * (run.results["task"] == "replay")
    results = {key: run.results[key] for key in kept if key in run.results}
    return summarise(results | {"slices": run.slices}).findings


def _jobs(jobs: Sequence[FoundJob], boards: Sequence[Board]) -> Table:
    apart = differences([settings_of(job) if job.state not in ("other", "failed") else {} for job in jobs])
    apart = [overrides_of(job) if job.state == "failed" else it for job, it in zip(jobs, apart, strict=True)]
    sets = {} if differ_only_in_part(boards) else {it.name: {system.name for system in it.systems} for it in boards}
    rows: list[list[Cell]] = [
        [job.name, job.state, ", ".join(name for name in sets if job.name in sets[name]), ours, job.why]
        for job, ours in zip(jobs, apart, strict=True)
    ]
    columns = ["folder", "state", "shown in", "settings that differ", "why it is left out"]
    kept = [at for at in range(len(columns)) if any(row[at] for row in rows)]
    return Table("Jobs", [columns[at] for at in kept], [[row[at] for at in kept] for row in rows])
