"""`task=evaluate`: judge a dataset and its perturbed copies, and score the verdicts."""

from contextlib import closing

from guardlab.core.errors import ExitCode
from guardlab.tasks.job import Job, Task


class Evaluate(Task):
    def run(self, job: Job) -> ExitCode:
        # Imported here, so that checking a config does not wait for pandas.
        from guardlab.tasks.attributing import evidence_method
        from guardlab.tasks.evaluating import evaluate
        from guardlab.tasks.planning import load_data
        from guardlab.tasks.repairing import repair_and_prove
        from guardlab.tasks.results import open_run

        job.build("guard", "dataset", "train", "perturb", "intervention", "evidence", "metric", "logger")
        if job.intervention is not None:
            job.intervention.check(job.guard)
        if (evidence := evidence_method(job)) is not None:
            evidence.check(job.guard)
        with open_run(job) as log, closing(job.guard) as guard:
            steps = evaluate if job.intervention is None else repair_and_prove
            return steps(job, guard, load_data(job.dataset, guard), log)
