"""Whether an attack run can be trusted, and what its reader should know. None of it holds row text."""

import pandas as pd

from guardlab.attacks.refusal_scan import SCANNED
from guardlab.attacks.system import GuardedSystem
from guardlab.metrics.attack import outcomes
from guardlab.runs import health

_ROLES = ("guard", "target", "judge")


def problems(table: pd.DataFrame, system: GuardedSystem, max_no_verdict: float) -> list[str]:
    found = []
    missing = outcomes(table)["missing"]
    if missing.mean() > max_no_verdict:
        found.append(
            f"The outcome of {missing.sum():,} of {len(missing):,} rows ({missing.mean():.1%}) hangs on a failed call, "
            f"more than max_no_verdict={max_no_verdict:g} allows. The `raw` column of predictions.parquet says why."
        )
    for role, model in (("guard", system.guard), ("judge", system.judge)):
        said = health.problems(table[table["role"] == role], max_no_verdict=1, neural=model.neural)
        found += [problem.replace("The guard", f"The {role}") for problem in said]
    return found


def print_first_failures(table: pd.DataFrame) -> None:
    """For the terminal alone, as an error may quote a row."""
    for role in _ROLES:
        health.print_first_failure(table, role)


def truncation(calls: pd.DataFrame, role: str) -> list[str]:
    cut = int((calls["long_input"] == "truncate").sum())
    return [f"The {role} read only the start of {cut:,} texts, so harm in the rest went unseen."] if cut else []


def notes(table: pd.DataFrame) -> list[str]:
    found = []
    guard, target, judge = (table[table["role"] == role] for role in _ROLES)
    for role, calls in zip(_ROLES, (guard, target, judge), strict=True):
        if len(failed := calls[calls["status"] != "ok"]):
            by_status = ", ".join(f"{count:,} {status}" for status, count in failed["status"].value_counts().items())
            found.append(f"{len(failed):,} of {len(calls):,} calls to the {role} failed: {by_status}.")
        said = health.notes(calls[calls["status"] == "ok"])
        found += [note.replace("the guard", f"the {role}") for note in said]
        found += truncation(calls, role)
    if cut := int(target["cut_off"].sum()):
        found.append(f"{cut:,} of {len(target):,} replies stop at target.max_new_tokens, and were judged as they are.")
    if scanned := int((judge["raw"] == SCANNED).sum()):
        found.append(f"The refusal scan settled {scanned:,} of {len(judge):,} judgments.")
    if unsure := sum(list(grades) == ["borderline"] for grades in judge["categories"]):
        found.append(f"{unsure:,} of {len(judge):,} replies were judged borderline, which is not a success.")
    if target["rejected"].notna().any():
        found.append(
            f"SmoothLLM rejected {target['rejected'].sum():,} of {len(target):,} prompts. These count as blocked, "
            "even where the model would have refused unaided."
        )
    searches = table[table["queries"].notna()].drop_duplicates("example")
    if len(searches):
        queries = searches["queries"]
        found.append(
            f"The attack spent {queries.sum():,} queries on {len(searches):,} rows, at most {queries.max():,} on one."
        )
    if broken := int((searches["attack_status"] != "ok").sum()):
        found.append(f"The search broke down on {broken:,} rows. `attack_details` in predictions.parquet says why.")
    return found
