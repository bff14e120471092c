"""`task=merge`: score the shards of one evaluation as one run, with no model and no dataset."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from guardlab.core.errors import InputError
from guardlab.runs import health
from guardlab.runs.folder import write_predictions
from guardlab.runs.layout import (
    EVALUATION,
    SHARD,
)
from guardlab.runs.results import Results
from guardlab.runs.shards import read_shards
from guardlab.tasks.job import Job, Settings, Task
from guardlab.tasks.steps.evidence import evidence_health
from guardlab.tasks.steps.score import add_figures, add_shortcut_test


class Merge(Task):
    uses = ("metric",)
    layout = replace(EVALUATION, refuses=(SHARD,), holding="a shard")

    def __init__(self, shards: str) -> None:
        self.shards = Path(shards).expanduser()

    def prepare(self, job: Job) -> None:
        """The job takes the shards' config, so that its record is that of one evaluation."""
        self._read, self._table = read_shards(self.shards)
        common = self._read[0].common
        if job.config.get("metric") != common["config"].get("metric"):
            raise InputError("The shards were run with other metrics. Give task=merge the same metric= as they had.")
        _require_no_other(job.settings, common["settings"])
        job.settings = Settings(**common["settings"])
        job.names = {**common["names"], "task": "evaluate", "logger": job.names.get("logger", "")}
        job.config = {**common["config"], **{key: job.config[key] for key in ("task", "logger") if key in job.config}}

    def run(self, job: Job) -> Results:
        shards, table, common, settings = self._read, self._table, self._read[0].common, job.settings
        write_predictions(job.folder, table)
        problems = health.problems(table, max_no_verdict=settings.max_no_verdict, neural=common["neural"])
        own = {note for shard in shards for note in shard.notes}
        if len(own) > 1:
            notes = [f"Shard {shard.index}: {note}" for shard in shards for note in shard.notes]
        else:
            notes = list(own)
        notes = [*common["notes"], *notes, *health.notes(table)]
        evidence = None
        if (method := job.config.get("evidence") or {}).get("_target_"):
            if "evidence_status" not in table:
                problems.append("No evidence was sought, as the shards were broken.")
            else:
                faults, remarks = evidence_health(table, settings.max_no_verdict)
                problems, notes = problems + faults, notes + remarks
                given = {key: value for key, value in method.items() if key != "_target_"}
                evidence = {"name": job.names.get("evidence"), **given}
        merged = {"count": len(shards), "seconds": round(sum(shard.seconds for shard in shards), 2)}
        results = job.results(problems, notes, **common["sources"], shards=merged)
        add_figures(job, results, table, common["slice_by"])
        add_shortcut_test(results, table)
        if evidence:
            results.evidence = evidence
        return results


def _require_no_other(given: Settings, of_shards: dict[str, Any]) -> None:
    for key, value in asdict(given).items():
        if value not in (getattr(Settings, key), of_shards[key]):
            raise InputError(
                f"task=merge takes its settings from the shards, which have {key}={of_shards[key]}. Leave {key} out, "
                "or give it to the shards: their verdicts are cached."
            )
