"""TEMPORARY: use `run.with_table(table).statistics(families, on_no_verdict)`."""

from typing import Any

from guardlab.metrics.attack import is_attack_run
from guardlab.metrics.attack_statistics import attack_statistics
from guardlab.metrics.scoring import statistics_of


def recount(table: Any, families: Any, on_no_verdict: str, results: Any) -> Any:
    if is_attack_run(table):
        return attack_statistics(table, results.provenance.css, on_no_verdict)
    return statistics_of(table, families, on_no_verdict)
