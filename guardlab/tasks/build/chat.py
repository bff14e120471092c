"""A build's chat models: their settings, and `CachedChat`, which asks each thing once however often a build starts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from guardlab.attacks.targets import chat_model_for
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Backend, Failure, Messages, Reply
from guardlab.core.console import narrate
from guardlab.core.digests import digest
from guardlab.core.errors import require_range
from guardlab.core.records import Status
from guardlab.core.store import Journal
from guardlab.core.streams import Stream, closed
from guardlab.runs.runner import Respondent
from guardlab.tasks.job import Job


@dataclass(kw_only=True)
class Model:
    """The settings that generators and annotators share."""

    model: str | None = None
    backend: Backend | None = None
    name: str | None = None
    max_new_tokens: int = 6000
    temperature: float = 0.0

    @property
    def is_set(self) -> bool:
        """Whether the user filled this place. The config has more places than most builds use."""
        return bool(self.model or self.name) or not isinstance(self.backend, TransformersBackend | None)


class CachedChat(Respondent[Messages, Reply]):
    """The chat model at one place in the config, such as task.annotators.first, with a count of its calls."""

    def __init__(self, job: Job, place: str, settings: Model) -> None:
        require_range(f"{place}.max_new_tokens", settings.max_new_tokens, 1)
        require_range(f"{place}.temperature", settings.temperature, 0)
        backend = settings.backend or TransformersBackend()
        self.place = place
        self.name = settings.name or ""
        self.description: dict[str, Any] = {}
        self.fingerprint: str | None = None
        self.asked = self.reused = 0
        self.failures: Counter[str] = Counter()  # by kind and not by message, as a server may quote the request
        self._job = job
        self._model = chat_model_for(settings.model, backend, place, "Or leave all its keys unset.")
        seed = job.settings.seed if settings.temperature else 0
        self._decoding = (settings.max_new_tokens, settings.temperature, seed)

    def identify(self) -> None:
        """Find the files or the server, so that a wrong name does not come to light after hours. Loads no weights."""
        with closing(self._model):
            self._identify()

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Spans the model's turn. Its replies go to the run folder's journal, on which reviews rest, and the cache."""
        with closing(self._model):
            self._identify()  # by now, another model may be served
            self.journal = Journal(self._job.folder) if self.fingerprint else None
            yield
        self.journal = None

    def ask(self, what: str, conversations: Sequence[Messages]) -> list[Reply]:
        """One reply each. Equal conversations share one."""
        asked_before = self.asked
        found = self._job.runner.ask(self, conversations, f"{self.name}, {what}")
        replies = found.complete()
        reused = len({self.key(it) for it, cached in zip(conversations, found.cached, strict=True) if cached})
        self.reused += reused
        if conversations:
            narrate(f"{self.name}, {what}: {self.asked - asked_before:,} asked, {reused:,} kept from before.")
        return replies

    def answers(self, questions: Iterable[Messages]) -> Stream[Reply]:
        with closed(self._model.stream(questions, *self._decoding)) as replies:
            for index, reply in replies:
                self.asked += 1
                if reply.failure is not None and reply.failure.status is not Status.TOO_LONG:
                    status = reply.http_status or 0
                    self.failures[f"HTTP {status}" if status >= 400 else reply.failure.status.value] += 1
                yield index, reply

    def key(self, question: Messages) -> str:
        return digest(self.fingerprint, self._decoding, question)

    def cache_name(self) -> str | None:
        return self.fingerprint and f"replies/{self.fingerprint[:32]}"

    def encode(self, answer: Reply) -> list[Any] | None:
        too_long = answer.failure is not None and answer.failure.status is Status.TOO_LONG
        return [answer.text, answer.reasoning, answer.cut_off, too_long] if too_long or not answer.failure else None

    def decode(self, stored: Any) -> Reply:
        text, reasoning, cut_off, too_long = stored
        return Reply(text, reasoning, cut_off, Failure(Status.TOO_LONG, "") if too_long else None)

    def _identify(self) -> None:
        self.description, self.fingerprint = self._model.describe(), self._model.fingerprint
        self.name = self.name or str(self.description.get("model") or self.place)
