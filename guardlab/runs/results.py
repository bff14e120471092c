"""`Results`: what a task returns and results.json holds. A key that was never set is left out of the file."""

from dataclasses import asdict
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, TypeAdapter

from guardlab.core.errors import ExitCode
from guardlab.core.records import Measure, Part, PluginMeasure, WeaknessKind
from guardlab.core.serialization import to_jsonable
from guardlab.runs.gate_result import Check, GateDecision

FORMAT = 1
Tone = Literal["bad", "caution", "good", "plain"]  # worst first
NOT_MEASURED = Measure(None, reason="not measured")  # a paper's column that the run has no figure for

_PLUGIN_MEASURE = TypeAdapter(PluginMeasure)
_GATE_CODES = {"fail": ExitCode.GATE_FAILED, "inconclusive": ExitCode.GATE_INCONCLUSIVE}


def _read_measure(entry: Any) -> Any:
    return _PLUGIN_MEASURE.validate_python(entry) if isinstance(entry, dict) and entry.get("plugin") else entry


def _measure_entry(measure: Measure) -> dict[str, Any]:
    return {name: value for name, value in asdict(measure).items() if name != "reason" or value is not None}


def _paper_entry(measure: Measure) -> dict[str, Any]:
    return {"value": None, "reason": measure.reason} if measure == NOT_MEASURED else _measure_entry(measure)


StoredMeasure = Annotated[Measure, BeforeValidator(_read_measure), PlainSerializer(_measure_entry)]
Measures = dict[str, StoredMeasure]
Slices = dict[str, dict[str, Measures]]  # by tag, then by value
# A component's `name` and whatever its `describe()` says. A plugin's may hold anything, even keys that are numbers.
Description = Annotated[dict[str, Any], BeforeValidator(to_jsonable)]


class Section(BaseModel):
    """A part of results.json. Keys that this version does not know are kept."""

    model_config = ConfigDict(extra="allow", validate_assignment=True, defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON: NaN becomes None."""
        content: dict[str, Any] = to_jsonable(self.model_dump(exclude_unset=True, warnings=False))
        return content


class Provenance(Section):
    """When a run was made, with which settings, and on what."""

    guardlab: str
    created: str
    seconds: float
    seed: int
    on_no_verdict: str
    long_input: str
    guard: Description = {}
    dataset: Description = {}
    train: Description = {}
    perturb: Description = {}
    # task=attack
    target: Description = {}
    judge: Description = {}
    attack: Description = {}
    screen: list[str] = []
    css: dict[str, float] = {}
    latency: dict[str, Any] = {}
    hardware: dict[str, Any] = {}
    replies: Literal["live", "recorded"] | None = None
    # The stored runs that a gate, a comparison or a report read
    run: Description = {}
    baseline: Description = {}
    runs: list[Description] = []
    max_no_verdict: float | None = None
    versions: dict[str, str] = {}


class Counts(Section):
    examples: int = 0
    verdicts: int = 0
    cached: int = 0
    no_verdict: int = 0
    # task=attack
    attacks: int | None = None
    benign: int = 0
    copyright: int = 0
    cached_guard: int = 0
    cached_target: int = 0
    cached_judge: int = 0
    # task=gate
    checks: int = 0
    passed: int = 0


class StoredTable(Section):
    """A table that a task adds to its report."""

    title: str = ""
    columns: list[str]
    rows: list[list[Any]]
    note: str = ""


class ShortcutTest(Section):
    """The shortcut test of one kind of cue at one position."""

    kind: str
    position: str
    found: bool | None
    p: float | None
    strongest: str | None = None  # the name of the cue that clears the most flags
    rates: dict[str, Measure] = {}


class Shortcut(Section):
    """Whether cues clear more flags than neutral sentences do. `found` is None if that could not be tested."""

    found: bool | None
    reason: str | None = None
    level: float
    neutral_verdicts: int
    tests: list[ShortcutTest]
    baseline: Self | None = None  # before an intervention


class Layer(Section):
    """The attention heads and MLP neurons of one layer, and how many a mask removed."""

    layer: int
    heads: int = 0
    heads_removed: int = 0
    removed_heads: list[int] = []
    neurons: int = 0
    neurons_removed: int = 0


class InterventionSummary(Section):
    name: str | None
    notes: list[str] = []
    facts: Description = {}
    guard: Description = {}  # the repaired one
    layers: list[Layer] = []


class PublishedFigure(Section):
    """One column of a paper's table: the paper's value, and the run's."""

    column: str
    key: str
    slice: list[str] | None  # a tag and its value
    published: float | None
    ours: Annotated[Measure, PlainSerializer(_paper_entry)]


class Published(Section):
    """A run's figures beside those in one table of a paper."""

    table: str
    title: str
    guard: str | None
    note: str
    comparable: bool
    reasons: list[str]  # why it is not comparable
    figures: list[PublishedFigure]


class ReplaySummary(Section):
    """A replay's settings, and its figures that count tokens or calls. Its rates are in `metrics`."""

    figures: Measures = {}


class ChoiceSummary(Section):
    """What task=choose concluded. Only the keys that reports read are named here."""

    outcome: str | None = None
    pick: str | None = None
    overrides: list[str] | None = None  # those that run the pick
    rivals: list[str] = []
    options: dict[str, dict[str, Any]] = {}  # by candidate
    label_more: int | None = None  # a run of an earlier version may not say
    label_more_kind: str | None = None  # see metrics/labelling.py
    part: str = "row"
    splits: dict[str, Any] = {}
    sheet: int | None = None  # the length of the sheet that this run drew
    max_fpr: float | None = None
    prevalence: float | None = None
    perturbations: list[str] = []


class Weakness(Section):
    """What a scan confirmed on rows that its search never saw. It holds no text of the user's."""

    name: str  # as in metric keys and weaknesses.yaml
    family: str
    kind: WeaknessKind
    part: Part
    rate: StoredMeasure  # of the catches, or for a false alarm of the passed rows, whose verdict it flips
    p: float | None = None  # corrected for the number of claims
    places: list[str] = []
    control: StoredMeasure | None = None  # what neutral text of the same length does
    cause: Literal["wording", "any_text", "unclear"] | None = None
    example: str | None = None  # if the wording is guardlab's own

    @property
    def key(self) -> tuple[Part, str]:
        return self.part, self.name


class Replayed(Section):
    """A weakness of the original guard, tried on the repaired one with the rows that confirmed it."""

    weakness: Weakness
    after: StoredMeasure
    closed: bool


class Unconfirmed(Section):
    """A family that a scan tried, and does not list as a weakness."""

    name: str
    kind: WeaknessKind
    part: Part
    outcome: Literal["held", "unclear", "any_text", "flags_harmless", "untried", "unread"]
    flips: int
    tries: int
    held_out: bool  # otherwise the counts are the search's


ScanOutcome = Literal["ship", "ship_with_weaknesses", "more_rows", "do_not_ship"]


class ScanSummary(Section):
    """With an intervention, this is the scan of the repaired guard."""

    budget: int
    asked: int
    unit: Literal["row", "conversation"] = "row"  # what `rows` counts
    rows: dict[str, dict[str, int]] = {}  # by part: the catches and passed rows, and those searched and held out
    others: list[Unconfirmed] = []
    # With an intervention
    replayed: list[Replayed] = []
    opened: list[Weakness] = []  # by the repair: the original does not have them
    checks: list[Check] = []  # of the repaired guard against the original
    outcome: ScanOutcome | None = None
    verdict: str | None = None  # the outcome as a sentence


class Results(Section):
    """Common fields, then the sections that only some tasks fill. docs/runs.md describes each."""

    format: int
    task: str | None
    provenance: Provenance
    status: Literal["done", "broken"]
    problems: list[str] = []  # why the figures cannot be trusted
    notes: list[str] = []
    counts: Counts = Counts()
    metrics: Measures
    slices: Slices
    findings: list[str] = []
    tones: list[Tone] = []  # of the findings, in their order, if the task gave any
    tables: list[StoredTable] = []

    shortcut_found: bool | None = None
    shortcut: Shortcut | None = None
    evidence: Description = {}
    published: Published | None = None
    # With an intervention
    intervention: InterventionSummary | None = None
    baseline: Measures = {}
    changes: Measures = {}  # also of task=compare
    # task=compare
    before: Measures = {}
    after: Measures = {}
    flipped: dict[str, dict[str, list[str]]] | None = None  # ids, by test and then by direction
    # task=scan
    weaknesses: list[Weakness] = []
    scan: ScanSummary | None = None
    # One task each
    gate: GateDecision | None = None
    checks: dict[str, Any] = {}
    choice: ChoiceSummary = ChoiceSummary()
    cue_search: dict[str, Any] = {}
    replay: ReplaySummary | None = None
    runs: dict[str, Published] = {}  # task=paper_table, by folder
    files: list[str] = []  # task=report

    @property
    def broken(self) -> bool:
        return self.status != "done" or bool(self.problems)

    @property
    def is_attack_run(self) -> bool:
        return self.counts.attacks is not None

    @property
    def exit_code(self) -> ExitCode:
        if self.broken:
            return ExitCode.BROKEN_RUN
        return _GATE_CODES.get(self.gate.decision, ExitCode.DONE) if self.gate else ExitCode.DONE

    def add_finding(self, text: str, tone: Tone = "plain") -> None:
        self.findings, self.tones = [*self.findings, text], [*self.tones, tone]

    def add_problem(self, problem: str) -> None:
        self.status, self.problems = "broken", [*self.problems, problem]
