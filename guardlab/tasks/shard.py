"""`task=shard`: judge every Nth row of a dataset, for `task=merge` to score."""

import sys
import time
from contextlib import closing
from dataclasses import asdict, dataclass

from guardlab import __version__
from guardlab.core.digests import digest
from guardlab.core.errors import ExitCode, InputError, require_range
from guardlab.tasks.job import Job, Task

_OWN_KEYS = ("task", "logger")


@dataclass
class Shard(Task):
    index: int
    count: int

    def __post_init__(self) -> None:
        require_range("task.count", self.count, 1)
        require_range("task.index", self.index, 0, self.count - 1)

    def run(self, job: Job) -> ExitCode:
        from guardlab.runs import folder, shards
        from guardlab.runs.plain import encodable, plain
        from guardlab.runs.table import tags_of
        from guardlab.tasks.attributing import evidence_method
        from guardlab.tasks.perturbing import settle_perturbation
        from guardlab.tasks.planning import load_data, parts_to_judge, plan_variants, slice_tags
        from guardlab.tasks.predicting import predict
        from guardlab.tasks.results import sources_of

        job.build("guard", "dataset", "perturb", "intervention", "evidence", "metric")
        if job.intervention is not None:
            raise InputError("task=shard takes no intervention. Repair first, then shard with guard.model=RUN/model.")
        if (evidence := evidence_method(job)) is not None:
            evidence.check(job.guard)
        folder.start_run(job.folder, job.config)
        with closing(job.guard) as guard:
            # Whatever depends on the data is decided on all of it, as in one job.
            data = load_data(job.dataset, guard)
            parts = parts_to_judge(guard, data.examples, job.settings)
            job, data = settle_perturbation(job, guard, data, parts)
            slice_by = slice_tags(data.examples, job.settings)
            own = data.examples[self.index :: self.count]
            judged = predict(guard, plan_variants(guard, own, parts, job.perturb), job.settings, evidence=evidence)
            for problem in judged.problems:
                print(problem, file=sys.stderr)
            judged.pass_on_interrupt()
            if judged.stopped_by is not None:
                return ExitCode.BROKEN_RUN
            common = {
                "config": {key: value for key, value in job.config.items() if key not in _OWN_KEYS},
                "rows": digest([digest(plain(example)) for example in data.examples]),
                "sources": sources_of(job, guard, data, None),
                "guardlab": __version__,
                "names": job.names | {"task": None, "logger": None},  # type: ignore[operator]
                "settings": asdict(job.settings),
                "neural": guard.neural,
                "slice_by": slice_by,
                "tags": list(dict.fromkeys(encodable(name) for example in data.examples for name in tags_of(example))),
                "notes": data.notes,
            }
            notes = [guard.note] if guard.note else []
        places = {encodable(example.id): place for place, example in enumerate(data.examples)}
        table = judged.table.assign(**{shards.ROW: judged.table["example"].map(places)})
        seconds = round(time.monotonic() - job.started, 2)
        shard = shards.Shard(self.index, self.count, common, notes, seconds, broken=bool(judged.problems))
        shards.write_shard(job.folder, shard, table)
        print(f"Shard {self.index} of {self.count}: {len(own):,} of {len(data.examples):,} rows, in {job.folder}.")
        # Its table is kept: what counts is the share of missing verdicts in the whole, which the merge checks.
        return ExitCode.BROKEN_RUN if judged.problems else ExitCode.DONE
