"""`Asker`: a scan's one way to its guard. It keeps the budget, shows the progress, and knows what went wrong."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pandas as pd

from guardlab.attacks.halving import Judge, Meter, cost_of
from guardlab.core.protocols import Guard
from guardlab.core.records import CONVERSATION, Case, Example, Part, Variant, Verdict
from guardlab.core.serialization import encodable
from guardlab.runs import health
from guardlab.runs.layout import PREDICTIONS
from guardlab.runs.progress import Advance, progress
from guardlab.runs.runner import STOPS, Runner
from guardlab.runs.table import prediction_table, with_unjudged
from guardlab.tasks.job import Job
from guardlab.tasks.steps.predict import what_happened


class _TooManyMissingError(Exception):
    """The scan would be broken even if every other verdict came, so it asks for no more."""


class Asker:
    def __init__(self, job: Job, guard: Guard, budget: int) -> None:
        self.meter = Meter(partial(self._ask, job.runner), budget)
        self.unmetered: Judge = partial(self._ask, job.runner)  # for what follows the scan
        self.afresh: Judge = partial(self._ask, Runner(cache=False))
        self._job, self._guard, self._limit = job, guard, job.settings.max_no_verdict
        self._advance: Advance | None = None
        self._has_answered = False
        self._first_failure: Verdict | None = None
        self._stopped_by: BaseException | None = None
        self._cached: dict[int, Verdict] = {}  # by identity, as verdicts may be equal

    @contextmanager
    def at_work(self, title: str) -> Iterator[None]:
        """Spans the scan, and shows its progress."""
        with self.showing(title, self.meter.budget), self.surviving():
            yield

    @contextmanager
    def showing(self, title: str, most: int) -> Iterator[None]:
        """One line of progress for many small batches, which take so many verdicts at most."""
        try:
            with progress(title, most, most, at_most=True) as self._advance:
                yield
        finally:
            self._advance = None

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """A crash of the guard, Ctrl-C or too many missing verdicts end the block, and become problems."""
        try:
            yield
        except _TooManyMissingError:
            pass
        except STOPS as error:
            if error is not self._stopped_by:
                raise
            self._job.runner.survive(error, has_answered=self._has_answered)

    def parts(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        """The parts that the guard judges. A repaired one is handed over with only those that `parts=` names."""
        job, parts = self._job, self._job.runner.parts_of(self._guard, examples)
        if job.intervention is None or (named := job.settings.parts) is None:
            return parts
        return tuple(it for it in parts if it in ([named] if isinstance(named, str) else named))

    def table(self, answers: Iterable[tuple[Variant, Verdict]], whole_chats: Sequence[Example] = ()) -> pd.DataFrame:
        """The answers as a prediction table. Only conversations with pieces in `whole_chats` count as such."""
        answers = list(answers)
        variants, verdicts = [variant for variant, _ in answers], [verdict for _, verdict in answers]
        cached = [id(verdict) in self._cached for verdict in verdicts]
        table = prediction_table(variants, verdicts, cached, without_tags=self._guard.columns, whole_chats=True)
        if CONVERSATION in table:
            table["turns"] = table["turns"].where(table[CONVERSATION].isin({encodable(it.row) for it in whole_chats}))
        return with_unjudged(table, whole_chats)

    def problems(self, table: pd.DataFrame) -> list[str]:
        meter = self.meter
        if self._stopped_by is not None:
            return [f"{what_happened(self._stopped_by, 'The guard')} after {meter.asked:,} verdicts."]
        problems = health.problems(table, max_no_verdict=self._limit, neural=self._guard.neural)
        if problems or meter.missing <= self._limit * meter.asked:
            return problems
        missing = f"{meter.missing:,} of the scan's {meter.asked:,} verdicts are missing"
        return [f"{missing}, more than max_no_verdict={self._limit:g} allows."]

    def tell_of_failures(self, table: pd.DataFrame) -> list[str]:
        """Print the first missing verdict, whose words may quote a row, and return the notes that may be stored."""
        health.print_first_failure(table)
        notes, listed = health.notes(table), health.counts(table).no_verdict
        if (first := self._first_failure) and not listed:
            print(f"First missing verdict ({first.status}): {(first.raw or '')[:300]!r}", file=sys.stderr)
        if unlisted := self.meter.missing - listed:
            notes.append(f"Missing verdicts that are not in {PREDICTIONS}: {unlisted:,}. None counts as a flip.")
        return notes

    def _ask(self, runner: Runner, cases: list[Case]) -> list[Verdict]:
        if self.meter.missing > self._limit * self.meter.budget:
            raise _TooManyMissingError
        answers = runner.judge_until_stopped(self._guard, cases, "Comparing the guards")
        self._has_answered, self._stopped_by = self._has_answered or answers.any_new, answers.stopped_by
        verdicts = answers.complete()
        self._first_failure = self._first_failure or next((it for it in verdicts if it.harmful is None), None)
        self._cached |= {id(it): it for it, cached in zip(verdicts, answers.cached, strict=True) if cached}
        if self._advance:
            self._advance(cost_of(cases), cost_of(cases))
        return verdicts
