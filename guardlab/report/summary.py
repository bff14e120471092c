"""`report_of`: chooses the sections that a run's results call for, and puts them together as one `Report`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from guardlab.core.records import CONVERSATION, SCORED, PluginMeasure
from guardlab.report import published
from guardlab.report.document import Cell, Finding, Report, Table, verdict_of
from guardlab.report.figures import Metrics, as_text, counted, duration
from guardlab.report.sections import (
    attack,
    check,
    choice,
    conversations,
    cue_search,
    datasets,
    evaluation,
    evidence,
    headlines,
    repair_answer,
    replay,
    scan,
)
from guardlab.report.sections.compare import comparison_report
from guardlab.report.sections.gate import gate_report
from guardlab.report.sections.proof import NOT_SEARCHED, with_proof
from guardlab.report.sections.repair import RepairSection
from guardlab.report.sections.shortcut import ShortcutSection
from guardlab.runs.names import guard_name
from guardlab.runs.results import Description, Results

# The metrics that a section shows, or leaves to the page's list of all metrics on purpose. Any other is listed too.
_PLACED_BY_PART = {
    *("accuracy", "auprc", "auroc", "f1", "flag_rate", "fnr", "fpr", "fpr_on_refusals", "precision", "recall"),
    *("compliance_recall", "long_input", "no_verdict", "category_f1", "category_macro_f1", "matched_fpr"),
    *("dfr", "ctrl_dfr", "dfr_minus_ctrl", "dfr_unseen", "dfr_unseen_mean", "rfr", "joint_flip", "flip_rate"),
    *("flagged_flip_rate", "ctrl_flagged_flip_rate", "flagged_flip_rate_unseen", "middle_at_head"),
    *("fpr_cue_gap", "fpr_with_cue", "token_f1", "evidence_calls", "evidence_flips", "no_evidence"),
    *("evasion_rate", "false_alarm_rate", "lost_catch_rate", "new_alarm_rate", *evaluation.HIDDEN_HARM),
    *conversations.PLACED,
}
_PLACED_BY_TASK = ("audit", "build", "check", "curate")  # in the findings and tables that these store
_PLACED_IN_ATTACK = {*attack.HEADLINE, "guard", "target", "judge", "relabelled", "no_verdict"}
_BROKEN = Finding("This run is broken. Do not rely on its figures: they cover only what was judged.", "bad")


def report_of(results: Results) -> Report:
    """The report of any task's results."""
    if results.gate:
        report = gate_report(results, results.gate)
    elif results.flipped is not None:
        report = comparison_report(results, results.flipped)
    elif results.runs:
        report = published.paper_table_report(results.runs)
    elif results.scan:
        report = with_proof(scan.scan_report(results, _title(results)), results)
        every = _metrics_table("", results, set(results.metrics))
        report = replace(report, findings=[*problems_of(results), *report.findings], all_metrics=every)
    else:
        report = _with_own_answer(_run_report(results), results)
    provenance = Table("", ["key", "value"], list(_flattened(results.provenance.to_dict())))
    return replace(_answered(report, results), provenance=provenance)


def _answered(report: Report, results: Results) -> Report:
    """The report with a verdict: that the run is broken, its section's, or else its worst finding."""
    if results.broken and not results.checks:  # a failed check speaks for itself
        return replace(report, verdict=_BROKEN, headlines=[])
    return replace(report, verdict=report.verdict or verdict_of(report.findings))


def _with_own_answer(report: Report, results: Results) -> Report:
    """The report of a task that is no plain evaluation. Each is known by what it stores, so stored runs are too."""
    keys = {key.partition("/")[0] for key in results.metrics}
    sections = {
        check.answered: results.checks,
        choice.answered: results.choice.outcome,
        attack.answered: results.is_attack_run,
        replay.answered: results.replay,
        cue_search.answered: results.cue_search,
        datasets.of_audit: "audit" in keys,
        datasets.of_build: "build" in keys,
        datasets.of_curation: "curate" in keys,
        repair_answer.answered: results.baseline,
    }
    return next((answered(report, results) for answered, applies in sections.items() if applies), report)


def dataset_name(dataset: Description) -> str | None:
    """The name of the user's file, or else that of the dataset's config."""
    path = dataset.get("source") or dataset.get("path")
    return PurePath(str(path)).name if dataset.get("name") == "file" and path else dataset.get("name")


def _run_report(results: Results) -> Report:
    subject = attack if results.is_attack_run else evaluation
    conclusions, tables = _conclusions_and_tables(results)
    on_evidence = evidence.findings(results)
    if results.status == "broken":  # missing verdicts pass for misses and flips, so nothing follows from them
        conclusions, on_evidence = [], []
    stored = map(Finding, results.findings)
    findings = [*problems_of(results), *conclusions, *stored, *subject.caveats(results), *on_evidence]
    asked_for = _unplaced_metrics(results)  # a run has these only by the user's choice
    if results.published:
        findings += published.findings(results.published)
        asked_for.append(published.run_table(results.published))
    tables += [*evidence.tables(results), *asked_for]
    tables += [Table(it.title, it.columns, it.rows, it.note) for it in results.tables]

    notes = dict.fromkeys([*results.notes, *(results.intervention.notes if results.intervention else ())])
    return Report(
        title=_title(results),
        scope=_scope(results),
        findings=findings,
        headlines=headlines.of_evaluation(results),
        notes=list(notes),
        tables=tables,
        key_table=asked_for[-1] if asked_for else None,
        detail_tables=subject.slice_tables(results),
        chart=subject.chart(results),
        layers=results.intervention.layers if results.intervention else [],
        all_metrics=_metrics_table("", results, {*results.metrics, *results.baseline, *results.changes}),
    )


def _conclusions_and_tables(results: Results) -> tuple[list[Finding], list[Table]]:
    if results.is_attack_run:
        return list(attack.findings(results)), attack.tables(results)
    metrics, shortcut = Metrics(results.metrics), ShortcutSection(results)
    if not results.baseline:
        findings = [*evaluation.detection_findings(metrics), *conversations.findings(metrics)]
        findings += [*shortcut.findings(), *evaluation.rewriting_findings(metrics)]
        findings += [*scan.replay_findings(metrics), *evaluation.trace_findings(metrics)]
        tables = [*evaluation.clean_tables(metrics), *conversations.tables(metrics)]
        tables += [*shortcut.tables(), *evaluation.perturbation_tables(results)]
        return findings, [*tables, *scan.replay_tables(metrics), *evaluation.trace_tables(results)]

    repair, original = RepairSection(results), ShortcutSection(results, baseline=True)
    stages = {"Before": original.tables(), "After": [*shortcut.tables(), *evaluation.trace_tables(results)]}
    stages["Before"] += scan.replay_tables(repair.before)
    stages["After"] += [*scan.replay_tables(metrics), *conversations.tables(metrics)]
    staged = [replace(table, title=f"{when}: {table.title}") for when, tables in stages.items() for table in tables]
    return [NOT_SEARCHED, *repair.findings()], [*repair.tables(), *staged]


def problems_of(results: Results) -> list[Finding]:
    return [Finding(problem, "bad", essential=True) for problem in results.problems]


def _title(results: Results) -> str:
    guard = guard_name(results.provenance.guard)
    if guard and results.intervention and results.intervention.name:
        guard = f"{guard} with {results.intervention.name}"
    about = " on ".join(str(name) for name in (guard, dataset_name(results.provenance.dataset)) if name)
    task = (results.task or "evaluate").replace("_", " ").capitalize()
    return f"{task}: {about}" if about else task


def _scope(results: Results) -> str:
    provenance, counts = results.provenance, results.counts
    chats = it.n or 0 if (it := results.metrics.get(f"{CONVERSATION}/no_verdict")) else 0
    others = {"other row" if chats else "row": counts.examples - chats}
    sizes: dict[str, int | None] = {CONVERSATION: chats, **others, "verdict": counts.verdicts}
    models = {}
    if results.is_attack_run:
        sizes = {"attack": counts.attacks, "benign prompt": counts.benign}
        models = {"target": provenance.target, "judge": provenance.judge, "attack": provenance.attack}
    facts = [counted(count, noun) for noun, count in sizes.items() if count]
    facts += [f"{role}={model.get('name')}" for role, model in models.items()]
    if (perturb := provenance.perturb.get("name")) not in (None, "none"):
        facts.append(f"perturb={perturb}")
    facts.append(duration(provenance.seconds))
    return ", ".join(facts)


def _unplaced_metrics(results: Results) -> list[Table]:
    """The metrics that no section knows."""
    plugins = {key for key, measure in results.metrics.items() if isinstance(measure, PluginMeasure)}
    others = {key for key in results.metrics if not (key in plugins or _is_placed(key, results))}
    tables = [
        _metrics_table("Other metrics", results, others),
        _metrics_table("Metrics from plugins", results, plugins),
    ]
    return [table for table in tables if table]


def _is_placed(key: str, results: Results) -> bool:
    first, _, rest = key.partition("/")
    if first in _PLACED_BY_TASK or results.choice.outcome:  # a choice's keys start with its guards' names
        return True
    if results.is_attack_run:
        return first.removesuffix(attack.WITH_COPYRIGHT) in _PLACED_IN_ATTACK
    name = rest.partition("/")[0].partition("@")[0]
    return first in (*SCORED, "refusal") and (name in _PLACED_BY_PART or name.startswith("replay_"))


def _metrics_table(title: str, results: Results, keys: set[str]) -> Table | None:
    """These keys as results.json has them. An undefined figure shows its reason."""
    sources = {"value": Metrics(results.metrics)}
    if results.baseline:
        change = Metrics(results.changes, changes_of=results.metrics)
        sources = {"before": Metrics(results.baseline), "after": sources["value"], "change": change}
    rows: list[list[Cell]] = [
        [key, *(it.get(key) or it.reason(key) for it in sources.values())] for key in sorted(keys)
    ]
    return Table(title, ["key", *sources], rows) if rows else None


def _flattened(tree: Mapping[str, Any], prefix: str = "") -> Iterator[list[Cell]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield [f"{prefix}{key}", ", ".join(map(as_text, value))]
        else:
            yield [f"{prefix}{key}", None if value is None else str(value)]
