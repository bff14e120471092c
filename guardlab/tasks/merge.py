"""`task=merge`: score the shards of one evaluation as one run, with no model and no dataset."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from guardlab.core.errors import ExitCode, InputError
from guardlab.tasks.job import Job, Settings, Task


class Merge(Task):
    def __init__(self, shards: str) -> None:
        self.shards = Path(shards).expanduser()

    def run(self, job: Job) -> ExitCode:
        from guardlab.metrics.shortcut import shortcut_sections
        from guardlab.runs import health
        from guardlab.runs.folder import write_predictions
        from guardlab.runs.shards import read_shards
        from guardlab.tasks.attributing import evidence_health
        from guardlab.tasks.planning import choose_slices
        from guardlab.tasks.results import heading, open_run, publish, scores

        job.build("metric", "logger")
        shards, table = read_shards(self.shards)
        common = shards[0].common
        if job.config.get("metric") != common["config"].get("metric"):
            raise InputError("The shards were run with other metrics. Give task=merge the same metric= as they had.")
        _require_no_other(job.settings, common["settings"])
        job.settings = settings = Settings(**common["settings"])
        job.names = {**common["names"], "task": "evaluate", "logger": job.names.get("logger", "")}
        job.config = {**common["config"], **{key: job.config[key] for key in ("task", "logger") if key in job.config}}

        with open_run(job) as log:
            write_predictions(job.folder, table)
            problems = health.problems(table, max_no_verdict=settings.max_no_verdict, neural=common["neural"])
            own = {note for shard in shards for note in shard.notes}
            if len(own) > 1:
                notes = [f"Shard {shard.index}: {note}" for shard in shards for note in shard.notes]
            else:
                notes = list(own)
            notes = [*common["notes"], *notes, *health.notes(table)]
            sections = {}
            if (method := job.config.get("evidence") or {}).get("_target_"):
                if "evidence_status" not in table:
                    problems.append("No evidence was sought, as the shards were broken.")
                else:
                    faults, remarks = evidence_health(table, settings.max_no_verdict)
                    problems, notes = problems + faults, notes + remarks
                    given = {key: value for key, value in method.items() if key != "_target_"}
                    sections["evidence"] = {"name": job.names.get("evidence"), **given}
            merged = {"count": len(shards), "seconds": round(sum(shard.seconds for shard in shards), 2)}
            tags, unsliced = choose_slices(table, common["slice_by"], common["sources"]["dataset"])
            results = heading(job, problems, [*notes, *unsliced], **common["sources"], shards=merged) | sections
            figures = scores(job, table, tags) | shortcut_sections(table, broken=bool(problems))
            return publish(job, {**results, "counts": health.counts(table), **figures}, log)


def _require_no_other(given: Settings, of_shards: dict[str, Any]) -> None:
    for key, value in asdict(given).items():
        if value not in (getattr(Settings, key), of_shards[key]):
            raise InputError(
                f"task=merge takes its settings from the shards, which have {key}={of_shards[key]}. Leave {key} out, "
                "or give it to the shards: their verdicts are cached."
            )
