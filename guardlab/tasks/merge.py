"""`task=merge`: score the shards of one evaluation as one run, with no model and no dataset."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from guardlab.core.errors import InputError
from guardlab.report.document import NextStep
from guardlab.runs import health
from guardlab.runs.folder import write_predictions
from guardlab.runs.layout import EVALUATION, SHARD
from guardlab.runs.results import Results
from guardlab.runs.shards import ShardRecord, read_shards
from guardlab.tasks.gate.next_step import to_gate
from guardlab.tasks.job import UNRECORDED, Job, Settings, Task
from guardlab.tasks.steps.predict import evidence_health
from guardlab.tasks.steps.score import add_figures, add_shortcut_test


class Merge(Task):
    uses = ("metric",)
    layout = replace(EVALUATION, refuses=(SHARD,), holding="a shard")

    def __init__(self, shards: str) -> None:
        self.shards = Path(shards).expanduser()

    def prepare(self, job: Job) -> None:
        """Read the shards, and give the job their config, so that its record is that of one evaluation."""
        self._records, self._table = read_shards(self.shards)
        common = self._records[0].common
        if job.config.get("metric") != common.config.get("metric"):
            raise InputError("The shards were run with other metrics. Give task=merge the same metric= as they had.")
        _require_no_other(job.settings, common.settings)
        job.settings = replace(Settings(**common.settings), verbose=job.settings.verbose)
        job.names = {**common.names, "task": "evaluate", "logger": job.names.get("logger", "")}
        job.config = {**common.config, **{key: job.config[key] for key in ("task", "logger") if key in job.config}}

    def run(self, job: Job) -> Results:
        table, common, limit = self._table, self._records[0].common, job.settings.max_no_verdict
        write_predictions(job.folder, table)
        problems = health.problems(table, max_no_verdict=limit, neural=common.neural)
        notes = [*common.notes, *_guards_notes(self._records), *health.notes(table)]
        method = dict(job.config.get("evidence") or {})
        wants_evidence, has_evidence = method.pop("_target_", None) is not None, "evidence_status" in table
        if has_evidence:
            faults, remarks = evidence_health(table, limit)
            problems, notes = problems + faults, notes + remarks
        elif wants_evidence:
            problems.append("No evidence was sought, as the shards were broken.")

        merged = {"count": len(self._records), "seconds": round(sum(it.seconds for it in self._records), 2)}
        results = job.results(problems, notes, **common.sources, shards=merged)
        add_figures(job, results, table, common.slice_by)
        add_shortcut_test(results, table)
        if has_evidence:
            results.evidence = {"name": job.names.get("evidence"), **method}
        return results

    def next_step(self, job: Job, results: Results) -> NextStep:
        return to_gate(job, results)


def _guards_notes(records: list[ShardRecord]) -> list[str]:
    """The guard's note once or, where the shards' notes differ, that of each."""
    if len(distinct := {note for record in records for note in record.notes}) > 1:
        return [f"Shard {record.index}: {note}" for record in records for note in record.notes]
    return list(distinct)


def _require_no_other(given: Settings, of_shards: dict[str, Any]) -> None:
    for key, value in asdict(given).items():
        if key not in UNRECORDED and value not in (getattr(Settings, key), of_shards[key]):
            raise InputError(
                f"task=merge takes its settings from the shards, which have {key}={of_shards[key]}. Leave {key} out, "
                "or give it to the shards: their verdicts are cached."
            )
