"""What an experiment logger offers. The run folder is the record; a logger only mirrors it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, runtime_checkable


class Log(Protocol):
    """One job's log."""

    def curves(self, values: dict[str, float], step: int) -> None:
        """Record one point of each training curve."""

    def results(self, results: Mapping[str, Any]) -> None:
        """Record the figures of results.json."""


class Logger(Protocol):
    def open(self, config: dict[str, Any], folder: Path) -> AbstractContextManager[Log]:
        """Start a job's log. It is finished on leaving the context, however the job ends."""


@runtime_checkable
class NamingLogger(Protocol):
    """A logger that wants the names of the job's components. `open_named` is called in place of `open`."""

    def open_named(self, config: dict[str, Any], folder: Path, names: Mapping[str, str]) -> AbstractContextManager[Log]:
        """Start a job's log. `names` holds the choice made in each config group, as "guard": "keywords"."""


class NoLog:
    def curves(self, values: dict[str, float], step: int) -> None:
        pass

    def results(self, results: Mapping[str, Any]) -> None:
        pass


class NoLogger:
    """Keeps results in the run folder only."""

    def open(self, config: dict[str, Any], folder: Path) -> AbstractContextManager[Log]:
        return nullcontext(NoLog())
