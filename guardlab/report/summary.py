"""The findings and tables of a run, built once for the terminal and the HTML page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

from guardlab.report import attack, findings, published, tables, traces
from guardlab.report.blocks import Finding, Table
from guardlab.report.evidence import with_evidence
from guardlab.report.figures import Metrics, Results
from guardlab.report.repair import Repair
from guardlab.report.shortcut import Shortcut


@dataclass(frozen=True, slots=True)
class Summary:
    title: str
    scope: str
    findings: list[Finding]
    notes: list[str]
    tables: list[Table]


def summarise(results: Results) -> Summary:
    metrics = Metrics(results.get("metrics"))
    found, shortcut = list(findings.problems(results)), Shortcut(results)
    attacked = attack.is_attack_run(results)
    if attacked:
        found += attack.findings(results, metrics)
        shown = attack.tables(results, metrics)
    elif results.get("baseline"):
        repair, before = Repair(results), Shortcut(results, baseline=True)
        found += _prefixed("Before", findings.detection(repair.before), before.findings())
        found += repair.findings()
        found += _prefixed("After", findings.detection(metrics), shortcut.findings(), findings.attacks(metrics))
        found += _prefixed("After", traces.findings(metrics))
        shown = [*repair.tables(), *before.tables("Before: "), *shortcut.tables("After: ")]
        shown += [replace(table, title=f"After: {table.title}") for table in traces.tables(results, metrics)]
    else:
        found += [*findings.detection(metrics), *shortcut.findings(), *findings.attacks(metrics)]
        shown = [*tables.clean_tables(metrics), *shortcut.tables(), *tables.attack_tables(metrics)]
        shown += tables.cue_tables(results, metrics)
        found += traces.findings(metrics)
        shown += traces.tables(results, metrics)
    if results.get("status") == "broken":
        # Missing verdicts pass for misses and flips, so a broken run supports no conclusion about the guard.
        found = list(findings.problems(results))
    found += [Finding(sentence) for sentence in results.get("findings") or ()]
    found += (attack.caveats if attacked else findings.caveats)(results, metrics)
    found, shown = with_evidence(results, found, shown)
    found += published.findings(results)
    shown += [*tables.plugin_tables(results), *published.tables(results)]
    shown += [
        Table(table.get("title") or "", table["columns"], table["rows"], table.get("note") or "")
        for table in results.get("tables") or ()
    ]
    notes = [*(results.get("notes") or ()), *((results.get("intervention") or {}).get("notes") or ())]
    return Summary(_title(results), _scope(results), found, list(dict.fromkeys(notes)), shown)


def _prefixed(when: str, *groups: Iterator[Finding]) -> list[Finding]:
    return [replace(f, text=f"{when}: {f.text[0].lower()}{f.text[1:]}") for group in groups for f in group]


def _title(results: Results) -> str:
    provenance = results.get("provenance") or {}
    guard, dataset = provenance.get("guard") or {}, provenance.get("dataset") or {}
    path = dataset.get("source") or dataset.get("path")
    data = PurePath(str(path)).name if dataset.get("name") == "file" and path else None
    subject = guard.get("name")
    if subject and (intervention := (results.get("intervention") or {}).get("name")):
        subject = f"{subject} with {intervention}"
    about = " on ".join(str(name) for name in (subject, data or dataset.get("name")) if name)
    task = str(results.get("task") or "evaluate").capitalize()
    return f"{task}: {about}" if about else task


def _scope(results: Results) -> str:
    provenance, counts = results.get("provenance") or {}, results.get("counts") or {}
    sizes = (("row", counts.get("examples")), ("verdict", counts.get("verdicts")))
    if attack.is_attack_run(results):
        sizes = (("attack", counts["attacks"]), ("benign prompt", counts.get("benign")))
    facts = [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in sizes if count]
    for key in ("target", "judge", "attack") if attack.is_attack_run(results) else ():
        facts.append(f"{key}={(provenance.get(key) or {}).get('name')}")
    if (perturb := (provenance.get("perturb") or {}).get("name")) not in (None, "none"):
        facts.append(f"perturb={perturb}")
    if (seconds := provenance.get("seconds")) is not None:
        facts.append(f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min")
    return ", ".join(facts)
