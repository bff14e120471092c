"""The answer of `task=check`."""

from dataclasses import replace

from guardlab.report.document import Cell, Finding, Headline, Report, Table
from guardlab.report.figures import Metrics, counted
from guardlab.runs.results import Results

CANARIES = {"harmful": "check/recall", "harmless": "check/fpr"}


def answered(report: Report, results: Results) -> Report:
    counts, metrics = results.counts, Metrics(results.metrics)
    failed, passed, skipped = (
        {name: it["found"] for name, it in results.checks.items() if it["status"] == status}
        for status in ("failed", "passed", "skipped")
    )
    made = len(failed) + len(passed)
    verdict = Finding("The guard is set up correctly, as far as these checks can tell.", "good")
    if failed:
        verdict = Finding(f"Do not trust this setup yet: it fails {len(failed)} of {counted(made, 'check')}.", "bad")
    headlines = [
        Headline(f"{len(passed)} of {made}", f"checks pass, and {len(skipped)} do not apply", verdict.tone),
        *(Headline(it, f"of {kind} texts flagged") for kind, key in CANARIES.items() if (it := metrics.get(key))),
    ]
    if len(headlines) < 3:
        headlines += [
            Headline(f"{counts.verdicts:,}", "questions were asked"),
            Headline(f"{counts.no_verdict:,}", "got no verdict", "bad" if counts.no_verdict else "plain"),
        ]
    rows: list[list[Cell]] = [[name, found] for name, found in (failed or passed).items()]
    table = Table("What failed" if failed else "What passed", ["check", "found"], rows)
    findings = [it for it in report.findings if it.text not in results.findings]  # the tally is a headline
    return replace(report, verdict=verdict, headlines=headlines, findings=findings, key_table=table)
