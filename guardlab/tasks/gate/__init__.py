"""`task=gate`: pass or fail a stored run against a policy."""

from datetime import UTC, datetime
from typing import Any

from guardlab.config.overrides import IN_MEMORY
from guardlab.core.files import atomic
from guardlab.report.document import NextStep
from guardlab.report.exports import JUNIT
from guardlab.runs.gate_result import Check, GateDecision
from guardlab.runs.health import warnings_of
from guardlab.runs.layout import POLICY, SUMMARY, reading_runs
from guardlab.runs.results import Counts, Results
from guardlab.runs.stored import broken_runs, read_run
from guardlab.tasks.gate.checks import Checker
from guardlab.tasks.gate.example import example_for, is_example
from guardlab.tasks.gate.next_step import after_gate
from guardlab.tasks.gate.policy import parse_policy, read_policy
from guardlab.tasks.gate.rules import overall
from guardlab.tasks.job import Job, Task


class Gate(Task):
    uses = ("metric",)
    layout = reading_runs(SUMMARY, JUNIT, may_write=(POLICY,))

    def __init__(self, run: str, policy: str | dict[str, Any], baseline: str | None = None) -> None:
        self.folders = {"run": run} if baseline is None else {"run": run, "baseline": baseline}
        self._given, self.policy = policy, policy if isinstance(policy, str) else IN_MEMORY

    def run(self, job: Job) -> Results:
        policy, policy_sha256 = read_policy(self._given)
        runs = {whose: read_run(folder, job.families) for whose, folder in self.folders.items()}
        notes: list[str] = []
        digest = None
        if problems := broken_runs([*runs.values()]):
            checks = [Check("a sound run", "inconclusive", " ".join(problems))]
        else:
            if is_example(self.policy):
                text, notes = example_for(runs["run"].results)
                policy, policy_sha256 = parse_policy(text, self.policy)
                with atomic(job.folder / POLICY) as scratch:
                    scratch.write_bytes(text)
            checker = Checker(policy, runs["run"], runs.get("baseline"), job.families, job.settings.seed)
            checks, digest = checker.checks(datetime.now(UTC).date()), checker.digest
            notes += dict.fromkeys(checker.notes)
            notes += [f"From the {whose}: {warning}" for whose, run in runs.items() for warning in warnings_of(run)]
        sources = {whose: run.describe() for whose, run in runs.items()}
        results = job.results(problems, notes, on_no_verdict=policy.on_no_verdict, **sources)
        results.gate = GateDecision(
            "broken" if problems else overall(checks), self.policy, policy_sha256, policy.decide_on, digest, checks
        )
        results.counts = Counts(checks=len(checks), passed=sum(check.outcome == "pass" for check in checks))
        if not problems:
            results.metrics, results.slices = runs["run"].results.metrics, runs["run"].slices
        return results

    def next_step(self, job: Job, results: Results) -> NextStep:
        assert results.gate is not None
        return after_gate(job, results.gate, self.folders, job.folder / POLICY if is_example(self.policy) else None)
