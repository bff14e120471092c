"""From stored jobs to all that the report says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from guardlab.metrics import Family
from guardlab.report.blocks import Cell, Finding, Table
from guardlab.report.charts import Chart
from guardlab.report.summary import summarise
from guardlab.report.sweep.boards import Board, boards_of
from guardlab.report.sweep.cues import cues
from guardlab.report.sweep.curves import curves, errors
from guardlab.report.sweep.drift import drift
from guardlab.report.sweep.jobs import FoundJob, find_jobs
from guardlab.report.sweep.labels import differences, overrides_of, quoted, settings_of
from guardlab.report.sweep.leaderboard import leaderboard
from guardlab.report.sweep.repairs import layers, repairs, sparsity
from guardlab.report.sweep.sections import Section
from guardlab.report.sweep.slices import slices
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


def charts_of(folders: Sequence[str], families: Sequence[Family] = (), seed: int = 0) -> dict[str, Chart]:
    """The report's figures for runs or sweeps, by name. None holds row text, and none is drawn until it is asked."""
    return contents_of(find_jobs(folders, families), seed).charts


def contents_of(jobs: Sequence[FoundJob], seed: int) -> Contents:
    boards = boards_of(jobs, seed)
    told = [(board, _sections(board, f"set{n}-" * (len(boards) > 1))) for n, board in enumerate(boards, 1)]
    stories = {job.name: _story(job.run) for job in jobs if job.run}
    found = list(_left_out(jobs))
    if len(stories) == 1:
        found += stories.popitem()[1]
    else:
        found += _across_runs(told)
    named = {it.name: it.label for board in reversed(boards) for it in board.systems if not it.is_baseline}
    stories = {f"{name}: {named[name]}": story for name, story in stories.items()}
    done = sum(job.state == "done" for job in jobs)
    scope = f"{done:,} of {len(jobs):,} job{'s' * (len(jobs) != 1)} scored"
    title = f"{done:,} run{'s' * (done != 1)}" + (f" on {boards[0].title}" if len(boards) == 1 else "")
    if len(boards) == 1 and boards[0].kind != "verdicts":
        title = boards[0].title
    if done == 1:
        title = summarise(next(job.run.results for job in jobs if job.run)).title
    return Contents(title, scope, found, told, _jobs(jobs), stories)


def _sections(board: Board, prefix: str) -> list[Section]:
    def titled(table: Table) -> Table:
        own = not prefix or table.title == board.title
        return table if own else replace(table, title=f"{board.title.partition(':')[0]}: {table.title}")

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
    if len(told) > 1:
        text = f"The runs cover {len(told)} sets that differ in their rows, task or rule for missing verdicts."
        yield Finding(f"{text} Runs are ranked only within a set.", "caution")
    for board, sections in told:
        for number, finding in enumerate(finding for section in sections for finding in section.findings):
            where = board.title.partition(":")[0] if number else board.title
            yield replace(finding, text=f"{where}. {finding.text}") if len(told) > 1 else finding


def _story(run: StoredRun) -> list[Finding]:
    """Only what is worked out from figures. A run's stored sentences may quote rows, but for a replay's."""
    kept = ("status", "provenance", "counts", "metrics", "baseline", "changes", "intervention", "evidence")
    kept += ("findings",) * (run.results["task"] == "replay")
    results = {key: run.results[key] for key in kept if key in run.results}
    return summarise(results | {"slices": run.slices}).findings


def _jobs(jobs: Sequence[FoundJob]) -> Table:
    apart = differences([settings_of(job) if job.state not in ("other", "failed") else {} for job in jobs])
    apart = [overrides_of(job) if job.state == "failed" else it for job, it in zip(jobs, apart, strict=True)]
    rows: list[list[Cell]] = [[job.name, job.state, ours, job.why] for job, ours in zip(jobs, apart, strict=True)]
    kept = [at for at in range(4) if any(row[at] for row in rows)]
    columns = ["folder", "state", "settings that differ", "why it is left out"]
    return Table("Jobs", [columns[at] for at in kept], [[row[at] for at in kept] for row in rows])
