"""`publish`: writes a run's report and results.json, logs the figures and prints the summary."""

import traceback

from guardlab.core.errors import ExitCode
from guardlab.report import published
from guardlab.report.compare_summary import summarise_comparison
from guardlab.report.gate_summary import summarise_gate
from guardlab.report.html import write_report
from guardlab.report.junit import write_junit
from guardlab.report.markdown import write_markdown
from guardlab.report.terminal import print_summary
from guardlab.runs.folder import write_results
from guardlab.runs.layout import REPORT, SUMMARY
from guardlab.runs.results import Results
from guardlab.tasks.job import Job


def publish(job: Job, results: Results) -> ExitCode:
    """The run's exit code. results.json is written last, as it marks a finished run."""
    results = Results.model_validate(results.to_dict())  # so that a new run and a stored one give the same report
    if results.gate or results.flipped is not None or results.runs:
        return _publish_summary(job, results)
    if job.settings.published:
        results.published = published.record(job.settings.published, results.to_dict(), job.names, job.config)
    try:
        write_report(results.to_dict(), job.folder / REPORT)
    except Exception as error:  # the figures may have cost hours, so they are still saved
        traceback.print_exception(error)
        results.add_problem(f"{REPORT} could not be written: {type(error).__name__}.")
    write_results(job.folder, results)
    job.log.results(results.to_dict())
    unseen = [note for note in results.notes if note not in job.announced]
    how = [unseen.pop()] if results.choice.get("overrides") else []  # TEMPORARY: it should be Report.next_command
    print_summary(results.to_dict() | {"notes": unseen}, job.folder)
    print(*how, end="\n" * len(how))  # unwrapped, so that it can be copied
    return results.exit_code


# TEMPORARY: it forges a results dict to reach the renderers.
def _publish_summary(job: Job, results: Results) -> ExitCode:
    stored = results.to_dict()
    summarise = summarise_gate if results.gate else published.summarise_sweep if results.runs else summarise_comparison
    summary = summarise(stored)
    shown = {
        "task": summary.title,
        "provenance": stored["provenance"] | {"seconds": None},
        "problems": [finding.text for finding in summary.findings if finding.tone == "bad"],
        "findings": [*(finding.text for finding in summary.findings if finding.tone != "bad"), summary.scope],
        "notes": summary.notes,
        "tables": [{"title": t.title, "columns": t.columns, "rows": t.rows, "note": t.note} for t in summary.tables],
    }
    if results.gate:
        write_junit(stored, job.folder / "junit.xml")
    write_markdown(summary, job.folder / SUMMARY)
    write_report(shown, job.folder / REPORT)
    write_results(job.folder, results)
    job.log.results(stored)
    print_summary(shown, job.folder)
    return results.exit_code
