"""`task=gate`: pass or fail a stored run against a policy."""

from dataclasses import asdict
from datetime import UTC, datetime

from guardlab.runs.decision import Check, overall
from guardlab.runs.gating import Gating
from guardlab.runs.layout import (
    SUMMARY,
    reading_runs,
)
from guardlab.runs.policy import read_policy
from guardlab.runs.results import Counts, Results
from guardlab.runs.stored import broken_runs, read_run
from guardlab.tasks.gate_warnings import warnings_of
from guardlab.tasks.job import Job, Task

JUNIT = "junit.xml"


class Gate(Task):
    uses = ("metric",)
    layout = reading_runs(SUMMARY, JUNIT)

    def __init__(self, run: str, policy: str, baseline: str | None = None) -> None:
        self.folders = [run] if baseline is None else [run, baseline]
        self.policy = policy

    def run(self, job: Job) -> Results:
        policy, policy_sha256 = read_policy(self.policy)
        run, *baselines = runs = [read_run(folder, job.families) for folder in self.folders]
        decision: str = "broken"
        notes, digest = [], None
        if problems := broken_runs(runs):
            checks = [Check("a sound run", "inconclusive", " ".join(problems))]
        else:
            gating = Gating(policy, run, baselines[0] if baselines else None, job.families, job.settings.seed)
            checks = gating.checks(datetime.now(UTC).date())
            decision, notes, digest = overall(checks), list(dict.fromkeys(gating.notes)), gating.digest
            for whose, it in zip(("run", "baseline"), runs, strict=False):
                notes += [f"From the {whose}: {warning}" for warning in warnings_of(it)]
        sources = dict(zip(("run", "baseline"), (it.describe() for it in runs), strict=False))
        results = job.results(problems, notes, on_no_verdict=policy.on_no_verdict, **sources)
        results.gate = {
            "decision": decision,
            "policy": self.policy,
            "policy_sha256": policy_sha256,
            "decide_on": policy.decide_on,
            "data": digest,
            "checks": [asdict(check) | {"waiver": check.waiver and check.waiver.model_dump()} for check in checks],
        }
        results.counts = Counts(checks=len(checks), passed=sum(check.outcome == "pass" for check in checks))
        if not problems:
            results.metrics, results.slices = run.results.metrics, run.slices
        return results
