"""What a task is given: its components, the top-level settings and a folder."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from guardlab.core.errors import ExitCode, InputError, require_choice, require_range
from guardlab.core.protocols import Dataset, Guard, Perturbation
from guardlab.core.records import Part
from guardlab.report.published import paper_tables

# Group -> choice -> description.
Catalog = Mapping[str, Mapping[str, str]]


class ConfigFaults(InputError):
    """Everything that is wrong with a config, in one message."""

    def __init__(self, faults: Sequence[str]) -> None:
        heading = [f"The configuration has {len(faults)} faults:"] if len(faults) > 1 else []
        super().__init__("\n  - ".join([*heading, *faults]))
        self.faults = list(faults)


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
    catalog: Callable[[], Catalog] = dict
    started: float = field(default_factory=time.monotonic)
    # From overrides to another guard: its resolved config, and what builds it. Only the command line has this.
    compose: Callable[[Sequence[str]], tuple[dict[str, Any], Callable[[], Guard]]] | None = None
    given: Collection[str] = ()  # the top-level keys that the user chose or set anything under
    _built: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def component(self, key: str) -> Any:
        """The component under a top-level key, or None if there is none."""
        if key not in self._built:
            self._built[key] = self.factories[key]() if key in self.factories else None
        return self._built[key]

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
        return self.component("perturb")

    @property
    def intervention(self) -> Any:
        return self.component("intervention")

    @property
    def families(self) -> list[Any]:
        """The metric families."""
        return list((self.component("metric") or {}).values())

    @property
    def logger(self) -> Any:
        return self.component("logger")


class Task(ABC):
    """A class with plain arguments. It returns its status and never exits, which would end a whole sweep."""

    needs_folder = True  # otherwise it only prints, and the other components are not even checked

    @abstractmethod
    def run(self, job: Job) -> ExitCode: ...
