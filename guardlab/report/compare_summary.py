# TEMPORARY: use guardlab.report.summary.report_of
from typing import Any

from guardlab.report.document import Report
from guardlab.report.summary import report_of
from guardlab.runs.results import Results


def summarise_comparison(results: Any) -> Report:
    return report_of(Results.model_validate(results))
