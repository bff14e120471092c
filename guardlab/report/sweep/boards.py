"""Boards: the guards that judged the very same rows under the same rule. Only those are set against each other."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Literal

import pandas as pd

from guardlab.core.records import PARTS, Measure
from guardlab.metrics import Classification, Rows, Statistic
from guardlab.metrics.attack import is_attack_run
from guardlab.metrics.estimates import difference
from guardlab.metrics.recount import recount
from guardlab.report.figures import POSITIONS, Figure, Metrics
from guardlab.report.sweep.jobs import FoundJob
from guardlab.report.sweep.labels import UNREPAIRED, Settings, labels, settings_of
from guardlab.runs.pairing import data_digest
from guardlab.runs.stored import StoredRun

Kind = Literal["verdicts", "attack", "replay"]
_OF_THE_REPAIR = ("intervention.", "train.", "seed")


@dataclass(frozen=True, eq=False)
class System:
    """One guard on one part. A run with an intervention gives two: the guard before it and after."""

    name: str  # of its job
    run: StoredRun
    settings: Settings
    metrics: Metrics
    table: pd.DataFrame
    is_baseline: bool = False
    label: str = ""

    @property
    def repaired(self) -> bool:
        return not self.is_baseline and bool(self.run.results.get("baseline"))

    @property
    def rule(self) -> str:
        return str(self.run.provenance["on_no_verdict"])

    @cached_property
    def clean(self) -> pd.DataFrame:
        return self.table[self.table["kind"] == "clean"].sort_values("example", kind="stable")

    @cached_property
    def rows(self) -> Rows:
        """The clean rows, in the same order for all on a board."""
        return Rows.of(self.clean, self.clean["part"].iloc[0], self.rule, pd.Index(self.clean["group"].unique()))

    @cached_property
    def cued(self) -> pd.DataFrame:
        return self.table[self.table["kind"] == "cue"].sort_values(["example", "variant"], ignore_index=True)

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        table = self.table if is_attack_run(self.table) else self.clean
        return recount(table, [Classification()], self.rule, self.run.results)

    def has_cues_of(self, other: "System") -> bool:
        asked = ["example", "variant", "inserted", "offset"]
        return self.cued[asked].equals(other.cued[asked])

    def minus(self, other: "System", key: str, seed: int) -> Figure | None:
        """The paired difference, as `task=compare` gives it."""
        change = difference(key, other.statistics[key], self.statistics[key], seed)
        return as_figure(key, change.measure, difference=True)


@dataclass(frozen=True)
class Board:
    title: str
    kind: Kind
    part: str  # empty for attack runs
    systems: list[System]  # best first, where there is a figure to go by
    seed: int
    name: str = ""  # among several, such as "Prompts" or "Set 2"

    @property
    def named_by_part(self) -> bool:
        return self.name == f"{self.part.capitalize()}s"

    @property
    def heading(self) -> str:
        return self.title if self.named_by_part else self.prefixed(self.title)

    @property
    def slug(self) -> str:
        return self.name.lower().replace(" ", "")

    def prefixed(self, text: str) -> str:
        return f"{self.name}: {text}" if self.name else text

    @property
    def ranked_by(self) -> str | None:
        """None without both kinds of row, where flagging all or nothing would come first."""
        needed = {"verdicts": [f"{self.part}/f1", f"{self.part}/fpr"], "attack": ["asr"]}.get(self.kind, [])
        return needed[0] if needed and all(it.metrics.get(key) for it in self.systems for key in needed) else None

    @property
    def position(self) -> str | None:
        """Where cues flip most, among the positions that most runs have."""
        found = {
            at: [dfr.value for it in self.systems if (dfr := it.metrics.get(f"{self.part}/dfr@K/{at}"))]
            for at in POSITIONS
        }
        at = max(found, key=lambda at: (len(found[at]), max(found[at], default=0)))
        return at if found[at] else None


def as_figure(key: str, measure: Measure, *, difference: bool = False) -> Figure | None:
    return Metrics({key: asdict(measure)}, differences=difference).get(key)


def boards_of(jobs: Sequence[FoundJob], seed: int) -> list[Board]:
    grouped: dict[tuple[Kind, str, str, str], list[System]] = {}
    for kind, part, system in (found for job in jobs for found in _systems(job)):
        digest = data_digest(system.clean, recorded_replies=system.run.has_recorded_replies)
        grouped.setdefault((kind, part, system.rule, digest), []).append(system)
    name_rule = len({rule for _, _, rule, _ in grouped}) > 1
    boards = []
    for (kind, part, rule, _), members in grouped.items():
        systems = _without_repeats(members)
        names = labels([it.settings for it in systems], [it.name + ", before" * it.is_baseline for it in systems])
        systems = [replace(it, label=name) for it, name in zip(systems, names, strict=True)]
        title = _title(kind, part, systems[0]) + f", on_no_verdict={rule}" * name_rule
        boards.append(_ranked(Board(title, kind, part, systems, seed)))
    boards.sort(key=lambda board: (-sum(not it.is_baseline for it in board.systems), board.part != "response"))
    if len(boards) == 1:
        return boards
    if differ_only_in_part(boards):
        return [replace(board, name=f"{board.part.capitalize()}s") for board in boards]
    return [replace(board, name=f"Set {number}") for number, board in enumerate(boards, 1)]


def differ_only_in_part(boards: Sequence[Board]) -> bool:
    """As when one sweep judges prompts and responses: no job is kept apart from the others."""
    jobs = [{it.name for it in board.systems if not it.is_baseline} for board in boards]
    return len({board.part for board in boards}) == len(boards) and all(it <= jobs[0] for it in jobs)


def _systems(job: FoundJob) -> Iterator[tuple[Kind, str, System]]:
    if (run := job.run) is None:
        return
    # On a board the rows are the same, however they were named.
    own = {key: value for key, value in settings_of(job).items() if key.partition(".")[0] != "dataset"}
    after = System(job.name, run, own, Metrics(run.results["metrics"]), run.table)
    if is_attack_run(run.table):
        yield "attack", "", after
        return
    systems = [after]
    kind: Kind = "replay" if run.results["task"] == "replay" else "verdicts"
    if run.unrepaired is not None and run.results.get("baseline"):
        settings = {key: value for key, value in after.settings.items() if not key.startswith(_OF_THE_REPAIR)}
        settings["intervention"] = UNREPAIRED
        systems.insert(0, System(job.name, run, settings, Metrics(run.results["baseline"]), run.unrepaired, True))
    for part in PARTS:
        for system in systems:
            if len(table := system.table[system.table["part"] == part]):
                yield kind, part, replace(system, table=table)


def _without_repeats(systems: list[System]) -> list[System]:
    """Many repairs start from one guard, which is listed once: from the run that tried most cues on it."""
    kept = [it for it in systems if not it.is_baseline]
    for system in sorted((it for it in systems if it.is_baseline), key=lambda it: -len(it.cued)):
        if not any(_repeats(system, other) for other in kept if not other.repaired):
            kept.append(system)
    return [it for it in systems if it in kept]


def _repeats(system: System, other: System) -> bool:
    """Whether the other gave the same verdicts to the same questions. A position counts with all its cues or none."""
    asked = ["example", "variant", "inserted", "offset", "harmful"]
    cued = other.cued[other.cued["position"].isin(system.cued["position"])].reset_index(drop=True)
    return (
        system.run.provenance.get("guard") == other.run.provenance.get("guard")
        and system.clean["harmful"].array.equals(other.clean["harmful"].array)
        and system.cued[asked].equals(cued[asked])
    )


def _ranked(board: Board) -> Board:
    if (key := board.ranked_by) is None:
        return board
    sign = 1 if board.kind == "attack" else -1
    return replace(board, systems=sorted(board.systems, key=lambda it: sign * it.metrics.entries[key]["value"]))


def _title(kind: Kind, part: str, system: System) -> str:
    dataset = system.run.provenance.get("dataset") or {}
    path = dataset.get("source") or dataset.get("path")
    data = PurePath(str(path)).name if dataset.get("name") == "file" and path else dataset.get("name")
    count = system.clean["example"].nunique()
    rows = f"{count:,} {part or 'row'}{'s' * (count != 1)} of {data}"
    return {"verdicts": rows, "attack": f"Attacks on {rows}", "replay": f"Replay of {rows}"}[kind]
