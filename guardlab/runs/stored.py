"""The one reader of stored runs. It makes sure that their figures are their table's, and knows what may be shared."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose, isnan
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow.parquet as pq
import yaml
from pydantic import ValidationError

from guardlab.attacks.judges import ContainsJudge
from guardlab.core.errors import InputError, refuse_later_format
from guardlab.core.limits import TOO_DEEP, too_deep
from guardlab.core.privacy import PRIVATE_TAGS, is_known_tag
from guardlab.core.records import CONVERSATION, Measure
from guardlab.core.serialization import load_typed_yaml
from guardlab.metrics import Family, Statistic
from guardlab.metrics.attack import is_attack_run, outcomes
from guardlab.metrics.attack_statistics import attack_statistics
from guardlab.metrics.matched import Threshold
from guardlab.metrics.rows import COLUMNS, NO_VERDICT_POLICIES
from guardlab.metrics.scoring import statistics_of
from guardlab.metrics.tags import TAG_PREFIX, holds_names, is_public, may_show, row_ids, slice_of, slice_sizes
from guardlab.runs.layout import CONFIG, PREDICTIONS, PREVIOUS, RESULTS, is_previous
from guardlab.runs.names import guard_name
from guardlab.runs.results import FORMAT, Description, Provenance, Results, Slices
from guardlab.runs.table import ALTERED, CHAT, TEXT_DIGEST

_NEEDED = (*COLUMNS, "system", "role", "prompt", "text", "inserted", "offset", TEXT_DIGEST)
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, yaml.YAMLError)


@dataclass(frozen=True)
class StoredRun:
    """A finished run that judged rows. `provenance` and `slices` are those of its results that may be shared."""

    folder: Path
    results: Results
    table: pd.DataFrame  # the guard's rows; after an intervention, those of the repaired guard
    unrepaired: pd.DataFrame | None

    @property
    def broken(self) -> bool:
        return self.results.broken

    @cached_property
    def provenance(self) -> Provenance:
        return _shareable_provenance(self.results.provenance)

    @cached_property
    def slices(self) -> Slices:
        return _shareable_slices(self.results.slices, self.provenance.dataset, self.folder, self.table)

    @property
    def guard_name(self) -> str:
        name, repair = guard_name(self.provenance.guard) or "guard", self.results.intervention
        return f"{name} with {repair.name}" if repair and repair.name else str(name)

    @property
    def has_recorded_replies(self) -> bool:
        """Whether it is an attack run whose replies came with the data."""
        return (self.provenance.replies or self.provenance.target.get("name")) == "recorded"

    def describe(self) -> Description:
        """The run as the provenance of a gate or a comparison names it."""
        about = {"created": self.provenance.created, "on_no_verdict": self.provenance.on_no_verdict}
        return {"folder": str(self.folder), "task": self.results.task, "guard": self.guard_name, **about}

    def with_table(self, table: pd.DataFrame) -> Self:
        """The run on these rows alone, and so with no figures at a matched FPR."""
        return replace(self, table=table, unrepaired=None)

    def statistics(
        self, families: Sequence[Family], on_no_verdict: str, tag: str | None = None, value: str | None = None
    ) -> dict[str, Statistic]:
        """The figures of the table or of one slice, counted afresh. Those of runs with the same rows are paired."""
        table, matched_to = (self.table, self.unrepaired) if tag is None else (slice_of(self.table, tag, value), None)
        if table.empty:
            return {}
        if is_attack_run(table):
            found = attack_statistics(table, self.provenance.css, on_no_verdict)
        else:
            found = statistics_of(table, families, on_no_verdict, matched_to)
            if not self.results.scan:  # a scan picks rows by label and verdict, which would skew its other figures
                return found
        return {key: statistic for key, statistic in found.items() if key in self.results.metrics}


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
        if all(len(fault["loc"]) > 1 for fault in error.errors()):  # it has the sections, with something amiss inside
            raise _altered(folder, "one of them is malformed") from error
        cure = "Give a run of task=evaluate or task=attack."
        raise InputError(f"{path} does not hold a guard's figures. {cure}") from error


def read_run(name: str, families: Sequence[Family]) -> StoredRun:
    """The run in a folder, its figures checked against its table. A broken one has no table: see `broken_runs`."""
    if not name.strip():
        raise InputError("The name of a run's folder is empty. Give the folder that holds its results.json.")
    folder = Path(name).expanduser()
    results = read_results(folder)
    if results.broken:
        return StoredRun(folder, results, pd.DataFrame(), None)
    table = _read_table(folder)
    after, before = (table[table["system"] == system].reset_index(drop=True) for system in ("guard", "baseline"))
    run = StoredRun(folder, results, after, None if before.empty else before)
    try:
        mismatch = "it has no rows" if after.empty else _mismatch(run, len(table), families)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _altered(folder, "one of them is malformed") from error
    if mismatch:
        raise _altered(folder, mismatch)
    return run


def broken_runs(runs: Sequence[StoredRun]) -> list[str]:
    return [
        f"The run in {run.folder} is broken, so nothing can be concluded from it. Its {RESULTS} says why."
        for run in runs
        if run.broken
    ]


def unanswered(table: pd.DataFrame) -> pd.Series:
    """Whether each verdict is missing or, in an attack run, each row's outcome hangs on one that is; by example id."""
    if is_attack_run(table):
        return outcomes(table).set_index("example")["missing"]
    return table.set_index("example")["status"] != "ok"


def shareable(results: Results, folder: Path) -> Results:
    """The results in this folder, less a judge's words and any slices that nobody asked to have shown."""
    dataset = results.provenance.dataset
    if results.provenance.run:  # a gate repeats the slices of the run that it read
        folder = Path(results.provenance.run["folder"])
        with suppress(InputError):
            dataset = read_results(folder).provenance.dataset
    slices = results.slices and _shareable_slices(results.slices, dataset, folder, _tags_and_texts(folder))
    return results.model_copy(update={"provenance": _shareable_provenance(results.provenance), "slices": slices})


def _read_table(folder: Path) -> pd.DataFrame:
    path = folder / PREDICTIONS
    try:
        table = pd.read_parquet(path, read_dictionary=[ALTERED, CHAT])  # a system prompt is then held once
    except FileNotFoundError as error:
        cure = "Give the whole folder of a run that judged rows, such as one of task=evaluate or task=attack."
        raise InputError(f"{folder} has no {PREDICTIONS}. {cure}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged. Copy it again, or repeat the run.") from error
    if lacking := [column for column in _NEEDED if column not in table]:
        raise InputError(f"{path} lacks the columns {', '.join(lacking)}. Repeat the run.")
    return table


def _mismatch(run: StoredRun, rows: int, families: Sequence[Family]) -> str | None:
    """How the results differ from the table, if they do."""
    rule, counts = run.provenance.on_no_verdict, run.results.counts
    if rule not in NO_VERDICT_POLICIES:
        return "on_no_verdict is unknown"
    if run.results.is_attack_run != is_attack_run(run.table):
        return "only one of them is an attack run's"
    if counts.examples != row_ids(run.table).nunique() or counts.verdicts != rows:
        return "the numbers of rows differ"
    if key := _first_difference(run.results.metrics, run.statistics(families, rule)):
        return f"{key} differs"
    for tag, values in run.slices.items():
        for value, measures in values.items():
            statistics = run.statistics(families, rule, tag, value)
            if key := _first_difference(measures, statistics) if statistics else "the number of rows":
                return f"{key} differs in a slice by {tag!r}"
    return None


def _first_difference(measures: Mapping[str, Measure], statistics: Mapping[str, Statistic]) -> str | None:
    # Releases differ in how a matched threshold treats tied scores. Gates count those figures afresh in any case.
    tied = tuple(
        key.removesuffix("threshold") for key, it in statistics.items() if isinstance(it, Threshold) and it.in_tie
    )
    for key, statistic in statistics.items():
        if key in measures and not key.startswith(tied):
            stored, found = measures[key].value, statistic.value
            if not (isnan(found) if stored is None else isclose(stored, found, rel_tol=1e-9, abs_tol=1e-12)):
                return key
    return None


def _altered(folder: Path, how: str) -> InputError:
    return InputError(
        f"In {folder}, {RESULTS} does not match {PREDICTIONS}: {how}. "
        "One was edited or comes from another run. Repeat the run; cached verdicts are reused."
    )


def _shareable_provenance(provenance: Provenance) -> Provenance:
    """The provenance with a judge's words as their count and digest, which is how a new run records them."""
    judge = provenance.judge
    if judge.get("name") == "contains" and isinstance(judge.get("words"), list):
        return provenance.model_copy(update={"judge": judge | ContainsJudge(judge["words"]).describe()})
    return provenance


def _shareable_slices(slices: Slices, dataset: Description, folder: Path, table: pd.DataFrame) -> Slices:
    """The slices that the run's `slice_by` named, and those that are made unasked. A stored run may have any."""
    public, asked = is_public(dataset), _slice_by(folder)

    def is_grouping(tag: str) -> bool:
        if TAG_PREFIX + tag in table:
            return may_show(table, tag, public)
        # Without the rows, the slices' own names and sizes must do.
        return (public or is_known_tag(tag)) and holds_names(slice_sizes(slices[tag]), public)

    return {tag: it for tag, it in slices.items() if tag not in PRIVATE_TAGS and (tag in asked or is_grouping(tag))}


def _tags_and_texts(folder: Path) -> pd.DataFrame:
    with suppress(*_UNREADABLE):
        tags = [
            name for name in pq.read_schema(folder / PREDICTIONS).names if name.startswith((TAG_PREFIX, CONVERSATION))
        ]
        return pd.read_parquet(folder / PREDICTIONS, columns=["example", "prompt", "text", *tags])
    return pd.DataFrame()


def _slice_by(folder: Path) -> list[str]:
    with suppress(*_UNREADABLE):
        asked = load_typed_yaml((folder / CONFIG).read_bytes())["slice_by"]
        return [asked] if isinstance(asked, str) else list(asked or ())
    return []
