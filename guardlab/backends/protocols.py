"""What a back end offers to a guard, and to anything that talks with a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.records import Status

Head = Literal["causal", "classifier"]
Encoding = Mapping[str, Sequence[int]]  # input_ids, and whatever else the tokenizer gives
Messages = Sequence[Mapping[str, Any]]  # each with a role and content


@dataclass(frozen=True)
class Request:
    tokens: Sequence[int]
    max_new_tokens: int
    is_enough: Callable[[list[int]], bool] | None = None  # lets decoding stop early; a back end may ignore it


@dataclass(frozen=True)
class Failure:
    """Why one request got no answer. The message holds no key."""

    status: Status
    message: str


@dataclass
class Completion:
    """Greedy tokens, the stop token included, and at each step the log-probabilities of the watched tokens."""

    tokens: list[int] = field(default_factory=list)
    logprobs: list[dict[int, float]] = field(default_factory=list)
    cut_off: bool = False
    # A server may report only its likeliest tokens. Then, at each step: the most that an unreported one can have.
    ceilings: list[float] = field(default_factory=list)
    failure: Failure | None = None

    def ended_for(self, request: Request) -> "Completion":
        """Without what follows the first complete answer, so that a back end that ran on gives the same verdict."""
        if request.is_enough is not None:
            for end in range(1, len(self.tokens) + 1):
                if request.is_enough(self.tokens[:end]):
                    return Completion(self.tokens[:end], self.logprobs[:end], ceilings=self.ceilings[:end])
        return self


class Completer(Protocol):
    def complete(self, requests: Sequence[Request], watch: Sequence[int]) -> list[Completion]: ...


def release(engine: object) -> None:
    """Stop an engine that has processes of its own. Dropping it is not enough, as its library may hold on to it."""
    if close := getattr(engine, "close", None):
        close()


class Classifier(Protocol):
    def classify(self, encodings: Sequence[Encoding]) -> list[list[float]]:
        """The logits of each input."""


@dataclass(frozen=True)
class Reply:
    """One turn of a chat model. With a failure, `text` is no answer, even if it is not empty."""

    text: str = ""
    reasoning: str | None = None
    cut_off: bool = False
    failure: Failure | None = None
    http_status: int | None = None
    latency_ms: float | None = None  # None where a reply is not timed alone


class ChatModel(Protocol):
    """A chat model. Making one loads nothing and asks no server."""

    def reply(
        self, conversations: Sequence[Messages], max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Reply]:
        """One reply each, in order. A sample depends on its conversation and the seed, not on its batch mates."""

    def describe(self) -> dict[str, Any]:
        """Provenance for results.json."""

    @property
    def fingerprint(self) -> str | None:
        """Stands for the model's behaviour in cache keys. None if it cannot be told: then cache nothing."""

    def close(self) -> None:
        """Free the weights or connections. They come back if the model is used again."""


class Backend(Protocol):
    def describe(self) -> dict[str, Any]:
        """Every setting that can change a score."""

    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> Completer: ...

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier: ...

    def chatter(self, model: str, key: str = "model") -> ChatModel:
        """`model` is a hub id, a folder or a server's name for it; `key` is the setting to name in messages."""


Chatter = ChatModel  # RENAMED
