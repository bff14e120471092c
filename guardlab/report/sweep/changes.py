"""A repair's changes on clean rows, bounded as the leaderboard bounds its gaps."""

from dataclasses import asdict, replace

from guardlab.metrics import Classification
from guardlab.metrics.estimates import difference
from guardlab.metrics.recount import recount
from guardlab.report.sweep.jobs import FoundJob


def with_compared_changes(job: FoundJob, seed: int) -> FoundJob:
    """A run stores bootstrap intervals, narrower on few rows. One page must not say both "fell" and "tied"."""
    run = job.run
    if run is None or run.unrepaired is None or not (stored := run.results.get("changes")):
        return job
    before, after = (
        recount(
            table[table["kind"] == "clean"].sort_values("example", kind="stable"),
            [Classification()],
            run.provenance["on_no_verdict"],
            run.results,
        )
        for table in (run.unrepaired, run.table)
    )
    shared = stored.keys() & before.keys() & after.keys()
    changes = stored | {key: asdict(difference(key, before[key], after[key], seed).measure) for key in shared}
    return replace(job, run=replace(run, results=run.results | {"changes": changes}))
