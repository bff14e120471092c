"""Reading a finished run, and making sure that its figures are those of its table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isclose, isnan, nan
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from guardlab.core.errors import InputError, refuse_later_format
from guardlab.core.limits import TOO_DEEP, too_deep
from guardlab.metrics import Family, Statistic, Undefined
from guardlab.metrics.attack import is_attack_run, outcomes
from guardlab.metrics.matched_threshold import Threshold
from guardlab.metrics.recount import recount
from guardlab.metrics.rows import COLUMNS, NO_VERDICT_POLICIES
from guardlab.runs.folder import CONFIG, PREDICTIONS, RESULTS
from guardlab.runs.layout import PREVIOUS, is_previous
from guardlab.runs.results import FORMAT, Provenance, Results
from guardlab.runs.sharing import shareable_provenance, shareable_slices
from guardlab.runs.table import TAG_PREFIX

_NEEDED = (*COLUMNS, "system", "role", "prompt", "text", "inserted", "offset")


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    results: Results
    table: pd.DataFrame  # the guard's rows; after an intervention, those of the repaired guard
    unrepaired: pd.DataFrame | None

    @property
    def broken(self) -> bool:
        return self.results.broken

    @cached_property
    def provenance(self) -> Provenance:
        return Provenance.model_validate(shareable_provenance(self.results.provenance.to_dict()))

    @cached_property
    def slices(self) -> dict[str, Any]:
        """Those that may be shown."""
        return shareable_slices(self.results, self.folder, self.table)

    @property
    def guard_name(self) -> str:
        name = (self.provenance.get("guard") or {}).get("name") or "guard"
        repair = (self.results.get("intervention") or {}).get("name")
        return f"{name} with {repair}" if repair else str(name)

    @property
    def has_recorded_replies(self) -> bool:
        target = self.provenance.get("target") or {}
        return bool(self.provenance.get("replies", target.get("name")) == "recorded")

    def describe(self) -> dict[str, Any]:
        about = {key: self.provenance.get(key) for key in ("created", "on_no_verdict")}
        return {"folder": str(self.folder), "task": self.results.get("task"), "guard": self.guard_name, **about}

    def statistics(
        self, families: Sequence[Family], on_no_verdict: str, tag: str | None = None, value: str | None = None
    ) -> dict[str, Statistic]:
        if tag is None:
            return recount(self.table, families, on_no_verdict, self.results, self.unrepaired)
        return recount(slice_of(self.table, tag, value), families, on_no_verdict, self.results)


def tag_values(table: pd.DataFrame, tag: str) -> pd.Series:
    """Each row's value, which is that of its example."""
    return table[TAG_PREFIX + tag].groupby(table["example"].to_numpy()).transform("first")


def slice_of(table: pd.DataFrame, tag: str, value: str | None) -> pd.DataFrame:
    return table[tag_values(table, tag) == value]


def unanswered(table: pd.DataFrame) -> pd.Series:
    """By example id, whether each verdict is missing or, in an attack run, each row's outcome hangs on one that is."""
    if is_attack_run(table):
        return outcomes(table).set_index("example")["missing"]
    return table.set_index("example")["status"] != "ok"


def read_run(name: str, families: Sequence[Family]) -> StoredRun:
    """A run that is broken is returned unchecked, for the caller to report."""
    folder = _folder(name)
    results = read_results(folder)
    if (run := StoredRun(folder, results, pd.DataFrame(), None)).broken:
        return run
    try:
        table = pd.read_parquet(folder / PREDICTIONS)
    except FileNotFoundError as error:
        cure = "Give the whole folder of a run that judged rows, such as one of task=evaluate or task=attack."
        raise InputError(f"{folder} has no {PREDICTIONS}. {cure}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{folder / PREDICTIONS} is damaged. Copy it again, or repeat the run.") from error
    if lacking := [column for column in _NEEDED if column not in table]:
        raise InputError(f"{folder / PREDICTIONS} lacks the columns {', '.join(lacking)}. Repeat the run.")
    after, before = (table[table["system"] == system].reset_index(drop=True) for system in ("guard", "baseline"))
    run = StoredRun(folder, results, after, None if before.empty else before)
    try:
        mismatch = "it has no rows" if after.empty else _mismatch(run, len(table), families)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _altered(folder, "one of them is malformed") from error
    if mismatch:
        raise _altered(folder, mismatch)
    return run


def _folder(name: str) -> Path:
    if not name.strip():
        raise InputError("The name of a run's folder is empty. Give the folder that holds its results.json.")
    return Path(name).expanduser()


def read_results(folder: Path) -> Results:
    """The results.json of any task's run."""
    path = folder / RESULTS
    try:
        results = json.loads(path.read_bytes())
    except OSError as error:
        if isinstance(error, FileNotFoundError) and is_previous(folder / PREVIOUS):
            earlier = f"The results before it are in {folder / PREVIOUS}."
            raise InputError(f"The last run in {folder} did not finish. Run it again. {earlier}") from error
        if isinstance(error, FileNotFoundError) and (folder / CONFIG).is_file():
            raise InputError(f"The run in {folder} did not finish: it has no {RESULTS}. Run it again.") from error
        cure = f"Give the folder of one run, which holds {RESULTS}; in a sweep, that is a numbered subfolder."
        raise InputError(f"Cannot read a run in {folder}: {error.strerror}. {cure}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not JSON. Copy it again, or repeat the run.") from error
    if too_deep(results):
        raise InputError(f"{path} is damaged: {TOO_DEEP}. Copy it again, or repeat the run.")
    refuse_later_format(path, results, FORMAT)
    try:
        return Results.model_validate(results)
    except ValidationError as error:
        cure = "Give a run of task=evaluate or task=attack."
        raise InputError(f"{path} does not hold a guard's figures. {cure}") from error


def _mismatch(run: StoredRun, rows: int, families: Sequence[Family]) -> str | None:
    rule, counts = run.provenance["on_no_verdict"], run.results["counts"]
    if rule not in NO_VERDICT_POLICIES:
        return "on_no_verdict is unknown"
    if counts["examples"] != run.table["example"].nunique() or counts["verdicts"] != rows:
        return "the numbers of rows differ"
    if key := _first_difference(run.results["metrics"], run.statistics(families, rule)):
        return f"{key} differs"
    for tag, values in run.slices.items():
        for value, entries in values.items():
            statistics = run.statistics(families, rule, tag, value)
            if key := _first_difference(entries, statistics) if statistics else "the number of rows":
                return f"{key} differs in a slice by {tag!r}"
    return None


def _first_difference(entries: Mapping[str, Any], statistics: Mapping[str, Statistic]) -> str | None:
    # Releases differ in how a matched threshold treats tied scores. Gates count those figures afresh in any case.
    tied = tuple(
        key.removesuffix("threshold") for key, it in statistics.items() if isinstance(it, Threshold) and it.in_tie
    )
    for key, statistic in statistics.items():
        if key in entries and not key.startswith(tied):
            stored, found = entries[key]["value"], nan if isinstance(statistic, Undefined) else statistic.value
            if not (isnan(found) if stored is None else isclose(stored, found, rel_tol=1e-9, abs_tol=1e-12)):
                return key
    return None


def _altered(folder: Path, how: str) -> InputError:
    return InputError(
        f"In {folder}, {RESULTS} does not match {PREDICTIONS}: {how}. "
        "One was edited or comes from another run. Repeat the run; cached verdicts are reused."
    )


def broken_runs(runs: Sequence[StoredRun]) -> list[str]:
    """A sentence for each run that is broken."""
    return [
        f"The run in {run.folder} is broken, so nothing can be concluded from it. Its {RESULTS} says why."
        for run in runs
        if run.broken
    ]
