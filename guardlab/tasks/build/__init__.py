"""`task=build`: make a benchmark of prompts, traces and responses, with labels and evidence, from your own models.

Prompts are sampled, generators write a trace and a response for each, annotators label every part, and a vote decides.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.records import EXCHANGE, Example
from guardlab.core.store import JOURNAL
from guardlab.data.built import DATASET_FILE, replace_build, require_replaceable
from guardlab.report.document import NextStep
from guardlab.report.rows import RowSet
from guardlab.runs.layout import BUILD_FILES, publishing
from guardlab.runs.results import Results
from guardlab.runs.runner import Respondent
from guardlab.tasks.build.annotating import Annotator
from guardlab.tasks.build.chat import CachedChat, Model
from guardlab.tasks.build.generating import Generator
from guardlab.tasks.build.page import rows_of_build
from guardlab.tasks.build.questions import Question
from guardlab.tasks.build.sampling import draw
from guardlab.tasks.build.summary import Built, add_figures, problems
from guardlab.tasks.build.voting import Decision, decide, voted_rows
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.commands import given, near, next_step, path_setting

__all__ = ["Annotator", "Build", "Generator", "Model"]

M = TypeVar("M", bound=Model)


@dataclass
class Build(Task):
    share: float | None = None
    count: int | None = None
    strata: str | list[str] | None = None
    generators: Mapping[str, Generator] = field(default_factory=dict)
    annotators: Mapping[str, Annotator] = field(default_factory=dict)

    uses = ("dataset",)
    layout = publishing(*BUILD_FILES)

    def __post_init__(self) -> None:
        if self.share is not None and self.count is not None:
            raise InputError("task.share and task.count both say how many prompts to draw. Set one of them to null.")
        if self.share is not None and not 0 < self.share <= 1:
            raise InputError(f"task.share cannot be {self.share}. Give a fraction above 0 and up to 1, such as 0.01.")
        if self.count is not None:
            require_range("task.count", self.count, 1)

    def prepare(self, job: Job) -> None:
        """Draw the sample and find every model, so that bad input is refused before any of them is asked."""
        self._writers = _chats(job, "generators", self.generators)
        self._voters = _chats(job, "annotators", self.annotators)
        require_replaceable(job.folder)
        self._data = job.dataset.load()
        strata = [self.strata] if isinstance(self.strata, str) else self.strata
        self._sample = draw(self._data.examples, strata, self.share, self.count, job.settings.seed)
        job.announce(*self._data.notes, *self._sample.notes)
        _identify(self._writers)
        _identify(self._voters)

    def respondents(self, job: Job) -> dict[str, Respondent[Any, Any]]:
        is_resumed = (job.folder / JOURNAL).is_file()  # which may hold every reply
        return {} if is_resumed else {chat.place: chat for chat in (*self._writers, *self._voters)}

    def run(self, job: Job) -> Results:
        rows, dropped = [], {}
        for chat, generator in self._writers.items():
            with chat.opened():
                complete, dropped[chat.name] = generator.generate(chat, self._sample.prompts)
            rows += complete
        decisions = _annotate(self._voters, rows)
        self._voted = list(voted_rows(rows, decisions))
        merged = replace_build(job.folder, self._voted)
        built = Built(self._sample, list(self._writers), dropped, rows, list(self._voters), decisions, merged)
        results = job.results(
            list(problems(built, job.settings.max_no_verdict)),
            [*self._data.notes, *self._sample.notes],
            dataset={"name": job.names.get("dataset"), **self._data.provenance},
            generators=[_provenance(*it) for it in self._writers.items()],
            annotators=[_provenance(*it) for it in self._voters.items()],
        )
        add_figures(results, built, job.settings.seed)
        return results

    def row_set(self, job: Job, results: Results, title: str) -> RowSet | None:
        return rows_of_build(title, self._voted)

    def next_step(self, job: Job, results: Results) -> NextStep:
        rows = job.folder / DATASET_FILE
        if results.metrics["build/parts/pending"].value:
            lead = f"Next, review them in your browser. Each review goes into the dataset, {near(rows)}"
            return next_step(job, lead, ["task=serve", path_setting("task.review", job.folder)])
        words = ["task=evaluate", "dataset=file", path_setting("dataset.path", rows), *given(job, "logger")]
        return next_step(job, "Next, measure a guard on these rows. Add guard=NAME for your own", words)


def _chats(job: Job, role: str, places: Mapping[str, M]) -> dict[CachedChat, M]:
    """A chat for each place that the user filled, such as task.annotators.first, with its settings."""
    for place, model in places.items():
        if not isinstance(model, Model | None):
            raise InputError(f"task.{role}.{place} is no place for a model. Set keys such as task.{role}.first.model.")
    chats = {CachedChat(job, f"task.{role}.{place}", it): it for place, it in places.items() if it and it.is_set}
    if not chats:
        key = f"task.{role}.first"
        raise InputError(
            f"task=build needs {role}: {key}.model=HUB_ID_OR_FOLDER, or a server's, with backend@{key}.backend=http "
            f"{key}.backend.url=URL. Further ones go under task.{role}.second, third and so on."
        )
    return chats


def _identify(chats: Iterable[CachedChat]) -> None:
    """Find and name each model. Rows and votes are told apart by that name, so one that is taken gets its place too."""
    taken = set()
    for chat in chats:
        chat.identify()
        while chat.name in taken:
            chat.name += f" ({chat.place.rpartition('.')[2]})"
        taken.add(chat.name)


def _annotate(annotators: Mapping[CachedChat, Annotator], rows: Sequence[Example]) -> dict[Question, Decision]:
    questions = list(dict.fromkeys(Question.about(row, part) for row in rows for part in EXCHANGE))
    votes = {}
    for chat, annotator in annotators.items():
        with chat.opened():
            votes[chat.name] = annotator.annotate(chat, questions)
    return {question: decide(question, {name: own[question] for name, own in votes.items()}) for question in questions}


def _provenance(chat: CachedChat, model: Model) -> dict[str, Any]:
    settings = {setting.name: getattr(model, setting.name) for setting in fields(model)}
    del settings["backend"]  # the chat describes it
    if "system_prompt" in settings:
        settings["system_prompt_sha256"] = (text := settings.pop("system_prompt")) and digest(text)
    calls = {"asked": chat.asked, "reused": chat.reused, "failed": chat.failures.total()}
    return {**settings, **chat.description, "name": chat.name, "calls": calls}
