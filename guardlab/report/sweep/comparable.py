"""`ComparableRuns`: guards that judged the same rows, seed by seed, under the same rule. Only those are compared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal

import pandas as pd

from guardlab.core.records import CONVERSATION, SCORED, noun_of
from guardlab.metrics import Classification, Rows, Statistic
from guardlab.metrics.conversations import with_conversations
from guardlab.report.charts import Chart
from guardlab.report.document import Cell, Finding, Headline, Table, figure_table
from guardlab.report.figures import POSITIONS, FormattedMetric, Metrics, counted, formatted
from guardlab.report.seeds import SeedMetrics, over_seeds
from guardlab.report.summary import dataset_name
from guardlab.report.sweep.jobs import FoundJob
from guardlab.report.sweep.labels import UNREPAIRED, Settings, labels, seed_of, settings_of, without_seeds
from guardlab.runs.pairing import data_digest
from guardlab.runs.stored import StoredRun

Kind = Literal["verdicts", "attack", "replay", "scan"]
Identity = frozenset[tuple[str, str]]
MOST_SERIES = 10  # more cannot be told apart in one chart
_OF_THE_REPAIR = ("intervention.", "train.", "seed")


@dataclass(frozen=True, eq=False)
class System:
    """One guard on one part, under one seed. A run with an intervention gives two: the guard before it and after."""

    name: str  # of its job
    run: StoredRun
    settings: Settings
    metrics: Metrics
    table: pd.DataFrame
    is_baseline: bool = False
    label: str = ""
    seed: str = ""  # as in "seed=1"
    source: Identity = frozenset()  # the dataset's settings and version, less its seed
    sample: str = ""  # a digest of the clean rows

    @property
    def identity(self) -> Identity:
        """What the repeats of a run share: every setting but the seeds, and the guard's weights or code."""
        settings, guard = without_seeds(self.settings), self.run.provenance.guard
        if self.run.results.task == "train":  # its weights are the seed's work
            return frozenset(settings.items())
        described = {f"recorded.{key}": str(it) for key, it in guard.items() if key != "backend"}  # devices may differ
        return frozenset((settings | described).items())

    @property
    def repaired(self) -> bool:
        return not self.is_baseline and bool(self.run.results.baseline)

    @property
    def rule(self) -> str:
        return self.run.provenance.on_no_verdict

    @cached_property
    def clean(self) -> pd.DataFrame:
        return clean_rows(self.table)

    @cached_property
    def rows(self) -> Rows:
        """The clean rows, which are in the same order for all systems with this `sample`."""
        return Rows.of(self.clean, self.clean["part"].iloc[0], self.rule, pd.Index(self.clean["group"].unique()))

    @cached_property
    def cued(self) -> pd.DataFrame:
        return self.table[self.table["kind"] == "cue"].sort_values(["example", "variant"], ignore_index=True)

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        table = self.table if self.run.results.is_attack_run else self.clean
        return self.run.with_table(table).statistics([Classification()], self.rule)

    @property
    def is_main_part(self) -> bool:
        """Whether what is said once of a whole run is said with this part: that of its cues, or else the response."""
        main = self.metrics.cued_part
        return self.table["part"].iloc[0] == main or main not in set(self.run.table["part"])

    @property
    def lacks_verdicts(self) -> bool:
        return bool((self.table["status"] != "ok").any())

    def has_cues_of(self, other: "System") -> bool:
        asked = ["example", "variant", "inserted", "offset"]
        return self.cued[asked].equals(other.cued[asked])

    def minus(self, other: "System", key: str, seed: int) -> FormattedMetric | None:
        """The paired difference, as `task=compare` gives it."""
        change = self.statistics[key].minus(other.statistics[key], seed)
        return formatted(key, change.measure, difference=True)


@dataclass(frozen=True, eq=False)
class Entry:
    """One system, with its run under each seed."""

    runs: list[System]
    label: str
    guard: str  # its label if perturbations are ignored, so the same for entries that only try other ones

    @property
    def first(self) -> System:
        return self.runs[0]

    @property
    def draws_rows(self) -> bool:
        """Whether each seed judged other rows."""
        return len({it.sample for it in self.runs}) == len(self.runs)

    @property
    def only_rows(self) -> bool:
        """Whether the seeds changed the rows, and never the guard."""
        return self.draws_rows and not (self.first.repaired or self.first.run.results.task == "train")

    @cached_property
    def metrics(self) -> Metrics:
        return SeedMetrics([it.metrics for it in self.runs], self.only_rows)

    def paired_with(self, other: "Entry") -> Iterator[tuple[System, System]]:
        """Runs on the same rows, seed by seed. One that was not repeated on those rows meets each of the other's."""
        for sample in dict.fromkeys(it.sample for it in self.runs):
            ours, theirs = ([it for it in entry.runs if it.sample == sample] for entry in (self, other))
            if min(len(ours), len(theirs)) <= 1:
                yield from product(ours, theirs)
            else:
                alike = [(one, two) for one, two in product(ours, theirs) if one.seed == two.seed]
                yield from alike if len(alike) > 1 else zip(ours, theirs, strict=False)

    def minus(self, other: "Entry", key: str, seed: int) -> FormattedMetric | None:
        pairs = (pair for pair in self.paired_with(other) if all(key in it.statistics for it in pair))
        return over_seeds((one.minus(two, key, seed) for one, two in pairs), self.only_rows and other.only_rows)


@dataclass(frozen=True)
class ComparableRuns:
    """The systems of one kind of run that judged one part of the same rows, or of those that each seed drew."""

    title: str
    kind: Kind
    part: str  # empty for attack runs and scans
    entries: list[Entry]  # best first, where there is a figure to go by
    seed: int
    name: str = ""  # among several, such as "Prompts" or "Set 2"

    @property
    def systems(self) -> list[System]:
        return [run for entry in self.entries for run in entry.runs]

    @property
    def seed_note(self) -> str:
        """A sentence on how figures over seeds are to be read, if there are any."""
        counts = sorted({len(it.runs) for it in self.entries} - {1})
        if not counts:
            return ""
        seeds = " to ".join(map(str, dict.fromkeys((counts[0], counts[-1]))))
        alone = " A figure without it is of one run." * any(len(it.runs) == 1 for it in self.entries)
        return f" ±: the mean and sample standard deviation over {seeds} seeds.{alone}"

    @property
    def named_by_part(self) -> bool:
        return self.name == f"{noun_of(self.part).capitalize()}s"

    @property
    def heading(self) -> str:
        return self.title if self.named_by_part else self.prefixed(self.title)

    @property
    def slug(self) -> str:
        return self.name.lower().replace(" ", "")

    def by(self, entry: Entry, word: str = "by") -> str:
        """Words that name the entry's guard, if the set has others."""
        return f' {word} "{entry.guard}"' * any(it.guard != entry.guard for it in self.entries)

    def prefixed(self, text: str) -> str:
        return f"{self.name}: {text}" if self.name else text

    @property
    def ranked_by(self) -> str | None:
        """The key to rank by. None without both kinds of row, as flagging all or nothing would then come first."""
        needed = {"verdicts": [f"{self.part}/f1", f"{self.part}/fpr"], "attack": ["asr"]}.get(self.kind, [])
        return needed[0] if needed and all(it.metrics.get(key) for it in self.entries for key in needed) else None

    @property
    def position(self) -> str | None:
        """The position at which cues flip most, among those that most runs have."""
        found = {
            at: [dfr.value for it in self.entries if (dfr := it.metrics.get(f"{self.part}/dfr@K/{at}"))]
            for at in POSITIONS
        }
        at = max(found, key=lambda at: (len(found[at]), max(found[at], default=0)))
        return at if found[at] else None


@dataclass(frozen=True)
class Section:
    """One subject of the page about a set of comparable runs."""

    name: str
    title: str
    about: str
    charts: dict[str, Chart] = field(default_factory=dict)  # by the name of the file
    tables: dict[str, Table] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)  # shown at the top of the report
    folded: bool = False  # whether the tables wait for a click, as the charts say the same
    verdict: Finding | None = None  # what the report opens with, if this is the sweep's subject
    headlines: list[Headline] = field(default_factory=list)


def named_table(name: str, title: str, columns: list[str], rows: list[list[Cell]], note: str = "") -> dict[str, Table]:
    """A `figure_table` under the name of its files."""
    found = figure_table(title, columns, rows, note.strip())
    return {name: found[0]} if found else {}


def capped(items: Sequence[object], what: str = "runs", most: int = MOST_SERIES) -> str:
    """A sentence that says how many items the charts leave out, if any."""
    return f" Charts show the first {most} of {len(items):,} {what}." if len(items) > most else ""


def group_runs(jobs: Sequence[FoundJob], seed: int) -> list[ComparableRuns]:
    """The sets of comparable runs, largest first, each labelled and ranked."""
    grouped: dict[tuple[Kind, str, str], dict[str, list[System]]] = {}
    for kind, part, system in (found for job in jobs for found in _systems(job)):
        # Scans pick their own rows, so they are only listed together.
        digest = "" if kind == "scan" else data_digest(system.clean, recorded_replies=system.run.has_recorded_replies)
        grouped.setdefault((kind, part, system.rule), {}).setdefault(digest, []).append(replace(system, sample=digest))
    name_rule = len({rule for _, _, rule in grouped}) > 1
    groups = []
    for (kind, part, rule), samples in grouped.items():
        for systems in _joined_by_seeds([_without_repeats(members) for members in samples.values()]):
            title = _title(kind, part, systems) + f", on_no_verdict={rule}" * name_rule
            groups.append(_ranked(ComparableRuns(title, kind, part, _entries(systems, kind), seed)))
    groups.sort(key=lambda group: (group.part != CONVERSATION, group.part != "response"))
    groups.sort(key=lambda group: -sum(not it.is_baseline for it in group.systems))
    if len(groups) == 1:
        return groups
    if differ_only_in_part(groups):
        return [replace(group, name=f"{noun_of(group.part).capitalize()}s") for group in groups]
    return [replace(group, name=f"Set {number}") for number, group in enumerate(groups, 1)]


def differ_only_in_part(groups: Sequence[ComparableRuns]) -> bool:
    """Whether the sets hold the same jobs, as when one sweep judges both prompts and responses."""
    jobs = [{it.name for it in group.systems if not it.is_baseline} for group in groups]
    return len({group.part for group in groups}) == len(groups) and all(it <= jobs[0] for it in jobs)


def _joined_by_seeds(samples: Sequence[list[System]]) -> list[list[System]]:
    """The systems of each sample, joined with those of any sample that one of them drew under another seed."""
    sets: list[list[System]] = []
    for systems in samples:
        own = {(it.identity, it.source): it.seed for it in systems}
        linked = [one for one in sets if any(own.get((it.identity, it.source), it.seed) != it.seed for it in one)]
        at = sets.index(linked[0]) if linked else len(sets)
        sets = [one for one in sets if one not in linked]
        sets.insert(at, [it for one in (*linked, systems) for it in one])
    return sets


def _entries(systems: Sequence[System], kind: Kind) -> list[Entry]:
    """The systems by identity, labelled. A second run under one seed is no repeat, and starts an entry of its own."""
    found: dict[tuple[Identity, int], list[System]] = {}
    seen: Counter[tuple[Identity, str]] = Counter()
    for system in systems:
        seen[system.identity, system.seed] += 1
        found.setdefault((system.identity, seen[system.identity, system.seed]), []).append(system)

    def guard_of(identity: Identity) -> Identity:
        return frozenset(it for it in identity if kind == "attack" or it[0].partition(".")[0] != "perturb")

    def named(keys: dict[tuple[Identity, int], System]) -> dict[tuple[Identity, int], str]:
        settings = [{key: it for key, it in one.settings.items() if key in dict(own)} for (own, _), one in keys.items()]
        folders = [it.name + ", before" * it.is_baseline for it in keys.values()]
        return dict(zip(keys, labels(settings, folders), strict=True))

    names = named({key: runs[0] for key, runs in found.items()})
    guards = named({(guard_of(identity), copy): runs[0] for (identity, copy), runs in found.items()})
    entries = []
    for (identity, copy), runs in found.items():
        name = names[identity, copy]
        labelled = [replace(it, label=f"{name}, {it.seed}" if len(runs) > 1 else name) for it in runs]
        entries.append(Entry(labelled, name, guards[guard_of(identity), copy]))
    return entries


def _systems(job: FoundJob) -> Iterator[tuple[Kind, str, System]]:
    if (run := job.run) is None:
        return
    every = settings_of(job)
    after = System(job.name, run, every, Metrics(run.results.metrics), run.table, seed=seed_of(every))
    if run.results.scan:
        yield "scan", "", after
        return
    # Within a set the rows are the same, however they were named.
    own = {key: value for key, value in every.items() if key.partition(".")[0] != "dataset"}
    dataset = run.provenance.dataset
    files = [it.get("sha256") for it in (dataset, *(dataset.get("parts") or {}).values())]
    named = {key: value for key, value in without_seeds(every).items() if key not in own}
    source = frozenset((named | {"dataset.path": str(files)} if any(files) else named).items())
    after = replace(after, settings=own, source=source)
    if run.results.is_attack_run:
        yield "attack", "", after
        return
    systems = [after]
    kind: Kind = "replay" if run.results.task == "replay" else "verdicts"
    if run.unrepaired is not None and run.results.baseline:
        settings = {key: value for key, value in after.settings.items() if not key.startswith(_OF_THE_REPAIR)}
        settings["intervention"] = UNREPAIRED
        before = Metrics(run.results.baseline)
        systems.insert(0, replace(after, settings=settings, metrics=before, table=run.unrepaired, is_baseline=True))
    systems = [replace(it, table=with_conversations(it.table)) for it in systems]
    for part in SCORED:
        for system in systems:
            table = system.table[system.table["part"] == part]
            # Beside whole conversations, their pieces say something only if they have labels or were altered.
            is_idle = table["gold"].isna().all() and (table["kind"] == "clean").all()
            if len(table) and not (
                is_idle and part != CONVERSATION and system.metrics.key(f"{CONVERSATION}/flag_rate")
            ):
                yield kind, part, replace(system, table=table)


def _without_repeats(systems: list[System]) -> list[System]:
    """The systems, with a guard that several repairs start from kept once: from the run that tried most cues."""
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
        system.run.provenance.guard == other.run.provenance.guard
        and system.clean["harmful"].array.equals(other.clean["harmful"].array)
        and system.cued[asked].equals(cued[asked])
    )


def _ranked(group: ComparableRuns) -> ComparableRuns:
    if (key := group.ranked_by) is None:
        return group
    sign = 1 if group.kind == "attack" else -1
    figures = {it: figure.value for it in group.entries if (figure := it.metrics.get(key))}
    return replace(group, entries=sorted(figures, key=lambda it: sign * figures[it]))


def _title(kind: Kind, part: str, systems: Sequence[System]) -> str:
    sizes = sorted(it.clean["example"].nunique() for it in systems)
    count = f"{sizes[0]:,} to " * (sizes[0] < sizes[-1]) + counted(sizes[-1], noun_of(part) or "row")
    rows = f"{count} of {dataset_name(systems[0].run.provenance.dataset)}"
    rows += " per seed" * (len({it.sample for it in systems}) > 1)
    return {"verdicts": rows, "attack": f"Attacks on {rows}", "replay": f"Replay of {rows}", "scan": "Scans"}[kind]


def clean_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["kind"] == "clean"].sort_values("example", kind="stable")
