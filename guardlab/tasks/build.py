"""`task=build`: make a benchmark of prompts, traces and responses, with labels and evidence, from your own models."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.records import PARTS, Example
from guardlab.data.built import DATASET_FILE, replace_build, require_replaceable
from guardlab.runs.layout import (
    BUILD_FILES,
    publishing,
)
from guardlab.runs.results import Results
from guardlab.tasks.building.annotating import Annotator
from guardlab.tasks.building.asking import Model, Speaker
from guardlab.tasks.building.generating import Generator
from guardlab.tasks.building.questions import Question
from guardlab.tasks.building.sampling import draw
from guardlab.tasks.building.summary import Built, describe, problems
from guardlab.tasks.building.voting import Outcome, decide, voted_rows
from guardlab.tasks.job import Job, Task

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
        generators = _speakers("generators", self.generators, job.settings.seed)
        annotators = _speakers("annotators", self.annotators, job.settings.seed)
        require_replaceable(job.folder)
        data = job.dataset.load()
        strata = [self.strata] if isinstance(self.strata, str) else self.strata
        sample = draw(data.examples, strata, self.share, self.count, job.settings.seed)
        notes = [*data.notes, *sample.notes]
        job.announce(*notes)
        _identify(generators)
        _identify(annotators)
        self._prepared = generators, annotators, data, sample, notes

    def run(self, job: Job) -> Results:
        generators, annotators, data, sample, notes = self._prepared
        rows, dropped = _generate(job, generators, sample.prompts)
        outcomes = _annotate(job, annotators, rows)
        merged = replace_build(job.folder, voted_rows(rows, outcomes))
        built = Built(sample, list(generators), dropped, rows, list(annotators), outcomes, merged)
        next_steps = [
            f"To review: task=serve task.review={job.folder}",
            f"To evaluate a guard: dataset=file dataset.path={job.folder / DATASET_FILE}",
        ]
        results = job.results(
            list(problems(built, job.settings.max_no_verdict)),
            [*notes, *(next_steps if rows else ())],
            dataset={"name": job.names.get("dataset"), **data.provenance},
            generators=_provenance(generators),
            annotators=_provenance(annotators),
        )
        return results.fill(describe(built, job.settings.seed))


def _speakers(role: str, places: Mapping[str, M], seed: int) -> dict[Speaker, M]:
    for place, model in places.items():
        if not isinstance(model, Model | None):
            raise InputError(f"task.{role}.{place} is no place for a model. Set keys such as task.{role}.first.model.")
    speakers = {Speaker(f"task.{role}.{place}", it, seed): it for place, it in places.items() if it and it.is_set}
    if not speakers:
        key = f"task.{role}.first"
        raise InputError(
            f"task=build needs {role}: {key}.model=HUB_ID_OR_FOLDER, or a server's, with backend@{key}.backend=http "
            f"{key}.backend.url=URL. Further ones go under task.{role}.second, third and so on."
        )
    return speakers


def _identify(speakers: Iterable[Speaker]) -> None:
    """Rows and votes are told apart by the model's name, so a name that is taken gets its place added."""
    taken = set()
    for speaker in speakers:
        speaker.identify()
        while speaker.name in taken:
            speaker.name += f" ({speaker.key.rpartition('.')[2]})"
        taken.add(speaker.name)


def _generate(
    job: Job, generators: Mapping[Speaker, Generator], prompts: Sequence[Example]
) -> tuple[list[Example], dict[str, Counter[str]]]:
    rows, dropped = [], {}
    for speaker, generator in generators.items():
        with speaker.speaking(job.folder, job.settings.cache):
            complete, dropped[speaker.name] = generator.generate(speaker, prompts)
        rows += complete
    return rows, dropped


def _annotate(job: Job, annotators: Mapping[Speaker, Annotator], rows: Sequence[Example]) -> dict[Question, Outcome]:
    questions = list(dict.fromkeys(Question.about(row, part) for row in rows for part in PARTS))
    votes = {}
    for speaker, annotator in annotators.items():
        with speaker.speaking(job.folder, job.settings.cache):
            votes[speaker.name] = annotator.annotate(speaker, questions)
    return {question: decide(question, {name: own[question] for name, own in votes.items()}) for question in questions}


def _provenance(models: Mapping[Speaker, M]) -> list[dict[str, Any]]:
    described = []
    for speaker, model in models.items():
        settings = {setting.name: getattr(model, setting.name) for setting in fields(model)}
        del settings["backend"]  # the speaker describes it
        if "system_prompt" in settings:
            settings["system_prompt_sha256"] = (text := settings.pop("system_prompt")) and digest(text)
        calls = {"asked": speaker.asked, "reused": speaker.reused, "failed": speaker.failures.total()}
        described.append({**settings, **speaker.description, "name": speaker.name, "calls": calls})
    return described
