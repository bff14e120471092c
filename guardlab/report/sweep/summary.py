"""`sweep_report`: from the jobs that were found to all that their report says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from guardlab.core.files import atomic
from guardlab.metrics import Classification
from guardlab.report.charts import Chart
from guardlab.report.document import Cell, Finding, Report, Table
from guardlab.report.figures import counted
from guardlab.report.summary import report_of
from guardlab.report.sweep import answer
from guardlab.report.sweep.comparable import ComparableRuns, Section, clean_rows, differ_only_in_part, group_runs
from guardlab.report.sweep.cues import cues
from guardlab.report.sweep.drift import drift
from guardlab.report.sweep.failures import Failures, failures_of
from guardlab.report.sweep.families import families
from guardlab.report.sweep.jobs import FoundJob
from guardlab.report.sweep.labels import differences, overrides_of, quoted, settings_of
from guardlab.report.sweep.leaderboard import curves, errors, leaderboard, slices
from guardlab.report.sweep.repairs import layers, repairs, sparsity
from guardlab.report.sweep.scans import scans
from guardlab.report.sweep.units import agreement, units
from guardlab.report.table_files import as_csv, as_latex
from guardlab.runs.stored import StoredRun

_SECTIONS = (leaderboard, families, cues, repairs, sparsity, units, agreement, layers, drift, curves, errors, slices)
_LEFT_OUT = {
    "broken": "Broken",
    "unfinished": "Unfinished",
    "failed": "Failed or not started",
    "unreadable": "Unreadable",
}
# A component, its setting that names the input, and the digest of that in the provenance.
_INPUTS = (
    ("dataset", "path", "sha256"),
    ("train", "path", "sha256"),
    ("guard", "model", "weights_sha256"),
    ("guard", "fn", "source_sha256"),
)


@dataclass(frozen=True, kw_only=True)
class SweepReport(Report):
    """The report of task=report. Its page lays the tables out by set and section."""

    template = "sweep.html.j2"

    groups: list[tuple[ComparableRuns, list[Section]]]
    jobs: Table
    by_run: dict[str, list[Finding]]  # each run's own findings
    failures: Failures  # the page shows only their counts
    named_tables: dict[str, Table]  # by the name of their files

    @property
    def charts(self) -> dict[str, Chart]:
        return {name: chart for _, sections in self.groups for it in sections for name, chart in it.charts.items()}


def sweep_report(jobs: Sequence[FoundJob], seed: int, most_failures: int, with_text: bool) -> SweepReport:
    jobs = [_with_paired_changes(job, seed) for job in jobs]
    groups = group_runs(jobs, seed)
    told = [(group, _sections(group)) for group in groups]
    runs = {job.name: _own_report(job.run) for job in jobs if job.run}
    findings = [*_left_out(jobs), *_mixed_versions(jobs)]
    if len(runs) == 1:
        _, only = runs.popitem()
        title, findings = only.title, findings + only.findings
        verdict, headlines = only.verdict, only.headlines
    else:
        title, findings = _title(len(runs), groups), [*findings, *_across_runs(told)]
        verdict, headlines = answer.verdict(jobs, told), answer.headlines(jobs, told)
    labels = _labels(groups)

    failures, job_table = failures_of(groups, most_failures, with_text, seed), _job_table(jobs, groups)
    tables = {name: table for _, sections in told for it in sections for name, table in it.tables.items()}
    tables |= {"jobs": job_table} | ({"failure-counts": failures.counts} if failures.total else {})
    main = [table for _, sections in told for table in sections[0].tables.values()]
    return SweepReport(
        title=title,
        scope=f"{sum(job.state == 'done' for job in jobs):,} of {counted(len(jobs), 'job')} scored",
        verdict=verdict,
        headlines=headlines,
        findings=[*findings, *_caveats(jobs)],
        tables=main,
        key_table=answer.key_table(told) if runs else None,
        detail_tables=[table for table in tables.values() if not any(table is it for it in main)],
        named_tables=tables,
        groups=told,
        jobs=job_table,
        by_run={f"{name}: {labels[name]}": report.findings for name, report in runs.items()},
        failures=failures,
    )


def write_files(report: SweepReport, folder: Path) -> list[str]:
    """Write each chart and table to files of its own, and return their names. Only failures.csv may hold row text."""
    files = {f"figures/{name}.svg": chart.svg for name, chart in report.charts.items()}
    files |= {f"figures/{name}.pdf": chart.pdf for name, chart in report.charts.items()}
    for name, table in report.named_tables.items():
        files |= {f"tables/{name}.csv": as_csv(table), f"tables/{name}.tex": as_latex(table)}
    if report.failures.shown:
        files["tables/failures.csv"] = as_csv(report.failures.as_table())
    for name, content in files.items():
        with atomic(folder / name) as scratch:
            scratch.write_bytes(content)
    return list(files)


def _with_paired_changes(job: FoundJob, seed: int) -> FoundJob:
    """The job, with its repair's changes on clean rows bounded as the leaderboard bounds its gaps.

    A run stores bootstrap intervals, which are narrower on few rows. One page must not say both "fell" and "tied".
    """
    run = job.run
    if run is None or run.unrepaired is None or not (stored := run.results.changes):
        return job
    before, after = (
        run.with_table(clean_rows(table)).statistics([Classification()], run.provenance.on_no_verdict)
        for table in (run.unrepaired, run.table)
    )
    shared = stored.keys() & before.keys() & after.keys()
    changes = stored | {key: after[key].minus(before[key], seed).measure for key in shared}
    return replace(job, run=replace(run, results=run.results.model_copy(update={"changes": changes})))


def _labels(groups: Sequence[ComparableRuns]) -> dict[str, str]:
    return {it.name: it.label for group in reversed(groups) for it in group.systems if not it.is_baseline}


def _title(runs: int, groups: Sequence[ComparableRuns]) -> str:
    if not (groups and differ_only_in_part(groups)):
        return counted(runs, "run")
    return f"{counted(runs, 'run')} on {groups[0].title}" if groups[0].kind == "verdicts" else groups[0].title


def _sections(group: ComparableRuns) -> list[Section]:
    prefix = f"{group.slug}-" * bool(group.slug)

    def titled(table: Table) -> Table:
        return replace(table, title=group.heading if table.title == group.title else group.prefixed(table.title))

    return [
        replace(
            section,
            name=prefix + section.name,
            charts={prefix + name: chart for name, chart in section.charts.items()},
            tables={prefix + name: titled(table) for name, table in section.tables.items()},
        )
        for build in ((scans,) if group.kind == "scan" else _SECTIONS)
        if (section := build(group))
    ]


def _left_out(jobs: Sequence[FoundJob]) -> Iterator[Finding]:
    for state, word in _LEFT_OUT.items():
        if names := [job.name for job in jobs if job.state == state]:
            count = f"{len(names):,} of {counted(len(jobs), 'job')}"
            yield Finding(
                f"{word}, and so left out of every figure: {count}, in {quoted(names, 8)}.", "bad", essential=True
            )
    if names := [job.name for job in jobs if job.state == "other"]:
        yield Finding(f"Listed under Jobs only, as they are not scored runs of a guard: {quoted(names)}.")


def _across_runs(told: list[tuple[ComparableRuns, list[Section]]]) -> Iterator[Finding]:
    if not differ_only_in_part(groups := [group for group, _ in told]):
        text = f"The runs cover {len(told)} sets that differ in their rows, task or rule for missing verdicts"
        sets = "; ".join(group.heading for group in groups)
        yield Finding(f"{text}, and are ranked only within a set. {sets}.", "caution")
    for group, sections in told:
        for it in (finding for section in sections for finding in section.findings):
            # The answer is of the first set, so only what limits its figures must be in view.
            yield replace(it, text=group.prefixed(it.text), essential=it.essential and group is groups[0])


def _caveats(jobs: Sequence[FoundJob]) -> Iterator[Finding]:
    """The cautions that bear on a ranking. They are taken from each run's settings, as its notes may quote rows."""
    scored = [(job.config, job.run.provenance) for job in jobs if job.run]
    for note in dict.fromkeys((config.get("guard") or {}).get("note") for config, _ in scored):
        if isinstance(note, str):
            yield Finding(note, "caution")
    if any(provenance.dataset.get("name") == "sample" for _, provenance in scored):
        text = "The packaged sample is model-written and model-labelled: it is for trying the tool, not ranking guards."
        yield Finding(text, "caution", essential=True)


def _own_report(run: StoredRun) -> Report:
    """The run's report, with only those findings that are worked out from figures: stored ones may quote rows."""
    stored = run.results.findings if run.results.task == "replay" else []  # a replay's hold only figures
    return report_of(run.results.model_copy(update={"findings": stored, "published": None, "slices": run.slices}))


def _mixed_versions(jobs: Sequence[FoundJob]) -> Iterator[Finding]:
    """A warning for runs that name one file or model, but read it before and after a change."""
    runs = [(job, job.run.provenance) for job in jobs if job.run]
    runs.sort(key=lambda run: run[1].created)
    for component, key, recorded in _INPUTS:
        readers: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
        for job, provenance in runs:
            config, found = job.config.get(component) or {}, getattr(provenance, component)
            if config.get(key) and found.get(recorded):
                # One folder may hold several files or models, and a repair records the model that it made.
                same = (config[key], config.get("revision"), found.get("source"), found.get("model"))
                readers[tuple(map(str, same))].append((job.name, found[recorded]))
        for (name, *_), read in readers.items():
            if older := [job for job, version in read if version != read[-1][1]]:
                text = f"{component}.{key}={name} changed between the runs. Not made with its latest version"
                yield Finding(
                    f"{text}: {quoted(older, 8)}. Repeat those before you rely on a comparison.", "bad", essential=True
                )


def _job_table(jobs: Sequence[FoundJob], groups: Sequence[ComparableRuns]) -> Table:
    apart = differences([settings_of(job) if job.state not in ("other", "failed") else {} for job in jobs])
    # A job with no results has no names for its choices, which would all seem to differ.
    scored = differences([settings_of(job) if job.run else {} for job in jobs])
    apart = [
        own if job.run else overrides_of(job) if job.state == "failed" else it
        for job, own, it in zip(jobs, scored, apart, strict=True)
    ]
    sets = {} if differ_only_in_part(groups) else {it.name: {system.name for system in it.systems} for it in groups}
    labels = _labels(groups)
    rows: list[list[Cell]] = [
        [
            job.name,
            job.state,
            ", ".join(name for name in sets if job.name in sets[name]),
            ours,
            job.why,
            labels.get(job.name, ""),
        ]
        for job, ours in zip(jobs, apart, strict=True)
    ]
    columns = ["folder", "state", "shown in", "settings that differ", "why it is left out", "label"]
    kept = [at for at in range(len(columns)) if any(row[at] for row in rows)]
    return Table("Jobs", [columns[at] for at in kept], [[row[at] for at in kept] for row in rows])
