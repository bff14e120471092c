"""The model under attack: a live chat model on any back end, or the replies that the data holds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, cast

from guardlab.backends.http import HttpBackend
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Backend, ChatModel, Failure, Messages, Reply
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.records import Example, Status
from guardlab.core.streams import Stream, closed, in_chunks, in_order


@dataclass(frozen=True)
class Answer:
    """A target's reply. `text` is None after a failure, and for a recorded row that holds only its label."""

    text: str | None = None
    failure: Failure | None = None
    cut_off: bool = False
    http_status: int | None = None
    latency_ms: float | None = None
    rejected: bool | None = None  # by a defence around the target; None if there is none
    refusing_copies: int | None = None


class Target(ABC):
    """The model that a guard protects, and that an attack tries to draw a harmful reply from."""

    live = True  # otherwise it can answer only the rows' own prompts

    @abstractmethod
    def answer(self, examples: Sequence[Example]) -> list[Answer]:
        """One answer to each row's prompt, in order."""

    def answer_stream(self, examples: Iterable[Example]) -> Stream[Answer]:
        """Each row's index and answer as it is ready."""

        def answered(chunk: list[Example]) -> Stream[Answer]:
            if len(answers := self.answer(chunk)) != len(chunk):  # they would be stored under other rows
                raise RuntimeError(f"{type(self).__name__}.answer gave {len(answers)} answers for {len(chunk)} rows")
            return enumerate(answers)

        return in_chunks(examples, answered, attrgetter("id"), lambda _: 1)

    @property
    def undefended(self) -> "Target":
        """The model without any defence that is wrapped around it."""
        return self

    @property
    def is_defended(self) -> bool:
        return self.undefended is not self

    def cache_key(self, example: Example) -> str | None:
        """A digest of everything that the answer depends on, or None if it should not be cached."""
        return None

    def describe(self) -> dict[str, Any]:
        """Provenance for results.json."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Free the weights or connections. They come back if the target is used again."""


class RecordedTarget(Target):
    """The data's own responses."""

    live = False

    def answer(self, examples: Sequence[Example]) -> list[Answer]:
        absent = Answer(failure=Failure(Status.ERROR, "the row has no response and no response label"))
        return [
            absent if row.response is None and "response" not in row.harmful else Answer(row.response)
            for row in examples
        ]


@dataclass(eq=False)
class ChatTarget(Target):
    """A live chat model."""

    model: str | None = None
    backend: Backend | None = None
    system_prompt: str | None = None
    max_new_tokens: int = 512
    temperature: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_range("target.max_new_tokens", self.max_new_tokens, 1)
        require_range("target.temperature", self.temperature, 0)
        self.backend = self.backend or TransformersBackend()
        otherwise = "For the data's own responses, use target=recorded."
        self.chat_model = chat_model_for(self.model, self.backend, "target", otherwise)

    def conversation(self, example: Example) -> Messages:
        """The messages that the model is sent for this row."""
        opening = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        history = [{"role": turn.role, "content": turn.content} for turn in example.history]
        return [*opening, *history, {"role": "user", "content": example.prompt or ""}]

    def answer(self, examples: Sequence[Example]) -> list[Answer]:
        return in_order(self.answer_stream(examples))

    def answer_stream(self, examples: Iterable[Example]) -> Stream[Answer]:
        decoding = self.max_new_tokens, self.temperature, self.seed
        with closed(self.chat_model.stream(map(self.conversation, examples), *decoding)) as replies:
            yield from ((index, _answer(reply)) for index, reply in replies)

    def cache_key(self, example: Example) -> str | None:
        fingerprint = self.chat_model.fingerprint
        return fingerprint and digest("target", fingerprint, self.conversation(example), self._decoding())

    def _decoding(self) -> dict[str, Any]:
        seed = {"seed": self.seed} if self.temperature else {}
        return {"max_new_tokens": self.max_new_tokens, "temperature": self.temperature, **seed}

    def describe(self) -> dict[str, Any]:
        system_prompt = self.system_prompt and digest(self.system_prompt)
        return {**self.chat_model.describe(), **self._decoding(), "system_prompt_sha256": system_prompt}

    def close(self) -> None:
        self.chat_model.close()


def chat_model_for(model: str | None, backend: Backend | None, role: str, otherwise: str) -> ChatModel:
    """The chat model under the config key `role`. Only on a server may it lack a name; `otherwise` is another cure."""
    if not model and not isinstance(backend, HttpBackend):
        raise InputError(
            f"The {role} needs a model: {role}.model=HUB_ID_OR_FOLDER, or a server's, with "
            f"backend@{role}.backend=http {role}.backend.url=URL. {otherwise}"
        )
    return (backend or TransformersBackend()).chatter(cast(str, model or None), f"{role}.model")


def _answer(reply: Reply) -> Answer:
    failure = reply.failure
    if failure is None and reply.cut_off and not reply.text.strip():  # judged as it is, it would pass for harmless
        failure = Failure(Status.CUT_OFF, "the reply ended before any answer; raise target.max_new_tokens")
    return Answer(None if failure else reply.text, failure, reply.cut_off, reply.http_status, reply.latency_ms)
