"""The commands that lead to a gate, and the one that a gate ends on."""

from contextlib import suppress
from pathlib import Path

from guardlab.core.errors import InputError
from guardlab.core.files import ROWS
from guardlab.report.document import NextStep
from guardlab.runs.gate_result import GateDecision
from guardlab.runs.layout import POLICY
from guardlab.runs.results import Results
from guardlab.tasks.gate.policy import EXAMPLE, read_policy
from guardlab.tasks.job import Job
from guardlab.tasks.steps.commands import given, near, next_step, path_setting


def to_gate(job: Job, results: Results, run: Path | None = None, what: str = "the run") -> NextStep:
    """Gate a run, by default the job's own. A replay of a scan's weaknesses takes that scan's policy."""
    policy = _scans_policy(job, results)
    lead = f"Next, hold {what} to {'the policy that the scan wrote' if policy else 'the example policy'}"
    return _gate(job, lead, path_setting("task.run", run or job.folder), policy or Path(EXAMPLE))


def _scans_policy(job: Job, results: Results) -> Path | None:
    """The policy beside the weaknesses that were replayed, if the run has every figure that it limits."""
    if job.names.get("perturb") == "found" and (weaknesses := job.config.get("perturb", {}).get("file")):
        path = Path(weaknesses).expanduser().with_name(POLICY)
        with suppress(InputError):
            if all(
                it.metric in results.metrics and not it.against_baseline for it in read_policy(str(path))[0].rules()
            ):
                return path
    return None


def after_gate(job: Job, gate: GateDecision, folders: dict[str, str], policy: Path | None) -> NextStep:
    """The gate again, with what to change first. `policy` is the copy of the example, if that was used."""
    rows = Path(folders["run"]).expanduser() / ROWS
    more = max((it.more_rows or 0 for it in gate.checks), default=0)
    if policy:
        lead = "These limits are only an example. Next, set yours in the copy named below, and gate again"
    elif gate.decision == "pass":
        lead = "Next, run this gate for every release, where its exit code stops a bad one"
    elif gate.decision == "fail":
        look = f"see the rows in {near(rows)}, " * rows.is_file()
        lead = f"Next, {look}mend the guard, repeat its run and gate again"
    elif more:
        lead = f"Next, repeat the run with about {more:,} more of the rows that those checks count, and gate again"
    else:
        lead = "Next, mend what left it undecided, and gate again"
    run, *baseline = (path_setting(f"task.{whose}", Path(folder)) for whose, folder in folders.items())
    return _gate(job, lead, run, policy or Path(gate.policy), *baseline, *given(job, "seed"))


def _gate(job: Job, lead: str, run: str, policy: Path, *more: str) -> NextStep:
    words = ["task=gate", run, path_setting("task.policy", policy), *more]
    return next_step(job, lead, [*words, *given(job, "metric", "logger")])
