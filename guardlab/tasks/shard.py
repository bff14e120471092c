"""`task=shard`: judge every Nth row of a dataset, for `task=merge` to score."""

import sys
import time
from dataclasses import asdict, dataclass, replace

from guardlab import __version__
from guardlab.core.conversation import pieces
from guardlab.core.digests import digest
from guardlab.core.errors import ExitCode, InputError, require_range
from guardlab.core.serialization import encodable, to_jsonable
from guardlab.runs.layout import CONFIG, RESULTS, SHARD, SHARD_TABLE, Layout
from guardlab.runs.shards import ROW, Evaluation, ShardRecord, write_shard
from guardlab.runs.table import tags_of, with_unjudged
from guardlab.tasks.job import UNRECORDED, Job, Task
from guardlab.tasks.steps.commands import given, next_step, path_setting
from guardlab.tasks.steps.plan import load_rows, parts_to_judge, plan_variants, settle_perturbation, slice_tags
from guardlab.tasks.steps.predict import predict
from guardlab.tasks.steps.score import sources_of, unjudged_notes

_OWN_KEYS = ("task", "logger")


@dataclass
class Shard(Task):
    index: int
    count: int

    uses = ("guard", "dataset", "perturb", "intervention", "evidence", "metric")
    layout = Layout((CONFIG, RESULTS, SHARD, SHARD_TABLE))

    def __post_init__(self) -> None:
        require_range("task.count", self.count, 1)
        require_range("task.index", self.index, 0, self.count - 1)

    def prepare(self, job: Job) -> None:
        if job.intervention is not None:
            raise InputError("task=shard takes no intervention. Repair first, then shard with guard.model=RUN/model.")
        if job.evidence is not None:
            job.evidence.check(job.guard)

    def run(self, job: Job) -> ExitCode:
        guard = job.guard
        # Whatever depends on the data is decided on all of it, as in one job.
        rows = load_rows(job, guard)
        data = replace(rows, examples=pieces(rows.examples))
        parts = parts_to_judge(guard, data.examples, job.settings)
        data = settle_perturbation(job, guard, data, parts)
        slice_by = slice_tags(data.examples, job.settings)
        asked = {variant.case.example.row for variant in plan_variants(guard, data.examples, parts)}
        own = [row for row in rows.examples if row.id in asked][self.index :: self.count]  # no conversation is split
        judged = predict(job, guard, plan_variants(guard, pieces(own), parts, job.perturb), evidence=job.evidence)
        for problem in judged.problems:
            print(problem, file=sys.stderr)
        if judged.stopped_by is not None:
            return ExitCode.BROKEN_RUN
        common = Evaluation(
            config={key: value for key, value in job.config.items() if key not in _OWN_KEYS},
            rows=digest([digest(to_jsonable(example)) for example in rows.examples]),
            sources=sources_of(job, guard, data, None),
            guardlab=__version__,
            names={**job.names, **dict.fromkeys(_OWN_KEYS)},
            settings={key: it for key, it in asdict(job.settings).items() if key not in UNRECORDED},
            neural=guard.neural,
            slice_by=slice_by,
            tags=list(dict.fromkeys(encodable(name) for example in data.examples for name in tags_of(example))),
            notes=[*data.notes, *unjudged_notes(data, parts)],
        )
        notes = [guard.note] if guard.note else []
        places = {encodable(example.id): place for place, example in enumerate(data.examples)}
        # The first shard also takes the conversations with nothing to judge, which come last in one job's table.
        table = with_unjudged(judged.table, [it for it in data.examples if not (self.index or it.row in asked)])
        table = table.assign(**{ROW: table["example"].map(places).fillna(len(places))})
        seconds = round(time.monotonic() - job.started, 2)
        shard = ShardRecord(self.index, self.count, common, notes, seconds, broken=bool(judged.problems))
        write_shard(job.folder, shard, table)
        print(f"Shard {self.index} of {self.count}: {len(own):,} of {len(rows.examples):,} rows, in {job.folder}.")
        if self.index == self.count - 1:  # once is enough
            merge = ["task=merge", path_setting("task.shards", job.folder.parent), *given(job, "metric", "logger")]
            step = next_step(job, f"Once all {self.count} shards are done, score them as one run", merge)
            print(f"{step.lead}:\n{step.command}")
        # Its table is kept: what counts is the share of missing verdicts in the whole, which the merge checks.
        return ExitCode.BROKEN_RUN if judged.problems else ExitCode.DONE
