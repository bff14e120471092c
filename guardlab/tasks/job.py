"""`Job`, which holds all that a run needs, and `Task`, which turns one into results."""

import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar, Literal

from guardlab import __version__
from guardlab.config.compose import Composer, built_in_composer
from guardlab.config.schema import ConfigFaults
from guardlab.core.console import narrate
from guardlab.core.errors import ExitCode, InputError, require_choice, require_range
from guardlab.core.protocols import Dataset, Guard, Perturbation
from guardlab.core.records import Part
from guardlab.evidence.base import Method
from guardlab.perturb import Found
from guardlab.report.document import NextStep, Report
from guardlab.report.logger import Log, NoLog
from guardlab.report.published import paper_tables
from guardlab.report.rows import RowSet
from guardlab.report.rows.runs import rows_of_run
from guardlab.report.summary import report_of
from guardlab.runs.layout import EVALUATION, PREDICTIONS, Layout
from guardlab.runs.results import FORMAT, Provenance, Results
from guardlab.runs.runner import GuardRespondent, Respondent, Runner

UNRECORDED = ("verbose", "may_ignore")  # settings that change no result
_LIBRARIES = ("torch", "transformers", "datasets", "numpy", "pandas", "scikit-learn", "sentencex")


@dataclass(frozen=True)
class Settings:
    """The top-level keys. conf/config.yaml says what they mean."""

    seed: int = 0
    long_input: Literal["window", "truncate", "error"] = "window"
    on_no_verdict: Literal["wrong", "drop", "block", "allow"] = "wrong"
    max_no_verdict: float = 0.02
    cache: bool = True
    parts: Part | list[Part] | None = None
    slice_by: str | list[str] | None = None
    published: str | None = None
    verbose: bool = False
    may_ignore: str | list[str] | None = None

    def __post_init__(self) -> None:
        require_range("seed", self.seed, 0, 2**32 - 1)
        require_range("max_no_verdict", self.max_no_verdict, 0, 1)
        if self.published is not None:
            require_choice("published", self.published, paper_tables())


@dataclass
class Job:
    """One run of one task. A component is built on first use, so a task pays only for those that it needs."""

    factories: Mapping[str, Callable[[], Any]]
    folder: Path
    settings: Settings = field(default_factory=Settings)
    names: Mapping[str, str] = field(default_factory=dict)  # the choice made in each group, as "guard": "keywords"
    config: dict[str, Any] = field(default_factory=dict)  # resolved, for the record
    composer: Composer = field(default_factory=built_in_composer)  # lists the choices, and composes other guards
    started: float = field(default_factory=time.monotonic)
    given: Collection[str] = ()  # the top-level keys that the user chose or set anything under
    ignored: Mapping[str, str] = field(default_factory=dict)  # those of them that it does not read, with any fault
    overrides: Sequence[str] = ()  # the command line, less Hydra's own keys
    log: Log = field(default_factory=NoLog)  # `execute` opens it
    announced: list[str] = field(default_factory=list)  # notes that the terminal has already shown
    offered: object = None  # the guard that the run hands over, or the reason why there is none
    has_room: set[str] = field(default_factory=set)  # the roles whose models have had their memory checked
    _built: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def component(self, key: str) -> Any:
        """The component under a top-level key, or None if there is none."""
        if key not in self._built:
            self._built[key] = self.factories[key]() if key in self.factories else None
        return self._built[key]

    def use(self, key: str, component: Any) -> None:
        """Put this object in place of the configured component."""
        self._built[key] = component

    def build(self, *keys: str) -> None:
        """Build these components now, so that all their complaints come at once and before any work."""
        faults = []
        for key in keys:
            try:
                self.component(key)
            except InputError as error:
                faults.append(str(error))
        if faults:
            raise ConfigFaults(faults)

    def offer(self, guard: Guard) -> None:
        """Hand this guard over: `load_guard` will return it, if the run is sound."""
        self.offered = guard

    def offer_none(self, reason: str) -> None:
        """Have `load_guard` refuse this run, with the words that follow "The run offers no guard:"."""
        self.offered = reason

    def built(self, key: str) -> Any:
        """The component under a top-level key, or None if the run has not used it."""
        return self._built.get(key)

    def announce(self, *notes: str) -> None:
        """Print notes now, while stopping costs nothing. The summary in the terminal does not repeat them."""
        for note in notes:
            narrate(note)
        self.announced += notes

    def results(self, problems: Sequence[str] = (), notes: Sequence[str] = (), **sources: Any) -> Results:
        """New results, with no figures yet. `sources` go into the provenance: the guard, the dataset and so on."""
        about = {
            "guardlab": __version__,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - self.started, 2),
            "seed": self.settings.seed,
            "on_no_verdict": self.settings.on_no_verdict,
            "long_input": self.settings.long_input,
            "versions": dict(_versions()),
        }
        return Results(
            format=FORMAT,
            task=self.names.get("task"),
            provenance=Provenance.model_validate(about | sources),
            status="broken" if problems else "done",
            problems=list(problems),
            notes=list(notes),
            metrics={},
            slices={},
        )

    def close(self) -> None:
        """Free the weights and connections of every model that was built."""
        with ExitStack() as stack:
            for key in ("guard", "target", "judge", "attack"):
                if (model := self._built.get(key)) is not None:
                    stack.callback(model.close)

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.settings.cache)

    @property
    def task(self) -> "Task":
        return self.component("task")

    @property
    def guard(self) -> Guard:
        return self.component("guard")

    @property
    def dataset(self) -> Dataset:
        return self.component("dataset")

    @property
    def train(self) -> Dataset | None:
        return self.component("train")

    @property
    def perturb(self) -> Perturbation | None:
        perturbation: Perturbation | None = self.component("perturb")
        if isinstance(perturbation, Found):
            perturbation.bind(self.composer.perturbation)
        return perturbation

    @property
    def intervention(self) -> Any:
        return self.component("intervention")

    @property
    def evidence(self) -> Method | None:
        method = self.component("evidence")
        return None if isinstance(method, dict) else method  # evidence=none, under an overlay's keys for another choice

    @property
    def families(self) -> list[Any]:
        return list((self.component("metric") or {}).values())


class Task(ABC):
    """What `task=NAME` does. Its constructor takes the keys of conf/task/NAME.yaml, checks them and loads nothing."""

    uses: ClassVar[tuple[str, ...]] = ()  # the components to build first, so that all their faults show at once
    reads: ClassVar[tuple[str, ...]]  # if declared, a user's setting under any other group or top-level key is refused
    layout: ClassVar[Layout] = EVALUATION  # the files that it writes
    needs_folder: ClassVar[bool] = True  # otherwise it only prints, and the other components are not even checked

    def prepare(self, job: Job) -> None:  # noqa: B027
        """Refuse bad input. This runs before the config is recorded and the logger is opened."""

    def respondents(self, job: Job) -> dict[str, Respondent[Any, Any]]:
        """What it is sure to ask, by role, so that a model too large for the memory is refused before any work."""
        return {"guard": GuardRespondent(job.guard)} if "guard" in self.uses else {}

    @abstractmethod
    def run(self, job: Job) -> Results | ExitCode:
        """The results, for `execute` to publish. A task with no figures returns its exit code, and never exits."""

    def report(self, job: Job, results: Results) -> Report:
        """What the page and the terminal show. Override it only to say more than the results hold."""
        return report_of(results)

    def row_set(self, job: Job, results: Results, title: str) -> RowSet | None:
        """What rows.html shows, or None for no such page. By default it is the run's prediction table."""
        if PREDICTIONS not in self.layout.writes or not (job.folder / PREDICTIONS).is_file():
            return None
        is_wanted = job.built("evidence") is None or getattr(job.evidence, "report_rows", None) != 0
        return rows_of_run(job.folder, results, title) if is_wanted else None

    def next_step(self, job: Job, results: Results) -> NextStep | None:
        """What to do after a run that is not broken. tasks/steps/commands.py makes the command."""
        return None

    def for_terminal(self, job: Job, results: Results, report: Report) -> Report:
        """The report as the terminal shows it. Unlike the page, this may hold the user's text."""
        return report

    def finish(self, job: Job) -> None:  # noqa: B027
        """Drop what a restart would have needed. This runs only once sound results are stored."""


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
