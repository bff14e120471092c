"""The interfaces of a back end, and the records that pass through them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.records import Status
from guardlab.core.streams import in_order

Head = Literal["causal", "classifier"]
Encoding = Mapping[str, Sequence[int]]  # input_ids, and whatever else the tokenizer gives
Messages = Sequence[Mapping[str, Any]]  # each with a role and content

DTYPES = ("auto", "float32", "bfloat16", "float16")
NOT_FINITE = "the logits are not finite; try backend.dtype=float32"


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
    """The greedy tokens, stop token included, with the log-probabilities of the watched tokens at each step."""

    tokens: list[int] = field(default_factory=list)
    logprobs: list[dict[int, float]] = field(default_factory=list)
    cut_off: bool = False
    # For a server that reports only its top tokens: at each step, an upper bound on any other's log-probability.
    ceilings: list[float] = field(default_factory=list)
    failure: Failure | None = None

    def ended_for(self, request: Request) -> "Completion":
        """This completion cut after the first complete answer, so that running on cannot change the verdict."""
        if request.is_enough is not None:
            for end in range(1, len(self.tokens) + 1):
                if request.is_enough(self.tokens[:end]):
                    return Completion(self.tokens[:end], self.logprobs[:end], ceilings=self.ceilings[:end])
        return self


class Completer(Protocol):
    def stream(self, requests: Iterable[Request], watch: Sequence[int]) -> Iterator[tuple[int, Completion]]:
        """Each request's index and completion as it finishes, with log-probabilities for the token ids in `watch`.

        It takes requests only as it has room for them. Closing the iterator drops those that are still at work.
        """

    def complete(self, requests: Sequence[Request], watch: Sequence[int]) -> list[Completion]:
        """One completion per request, in order."""
        return in_order(self.stream(requests, watch))


def release(engine: object) -> None:
    """Shut down an engine that has processes of its own. Dropping it is not enough, as its library may keep it."""
    if close := getattr(engine, "close", None):
        close()


class Classifier(Protocol):
    def classify(self, encodings: Sequence[Encoding]) -> list[list[float]]:
        """The logits of each input."""


@dataclass(frozen=True)
class Reply:
    """One reply of a chat model. If `failure` is set, `text` is not an answer, even if it is not empty."""

    text: str = ""
    reasoning: str | None = None
    cut_off: bool = False
    failure: Failure | None = None
    http_status: int | None = None
    latency_ms: float | None = None  # None if the back end answers in batches


class ChatModel(Protocol):
    """A chat model. Creating one loads no weights and contacts no server."""

    def stream(
        self, conversations: Iterable[Messages], max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> Iterator[tuple[int, Reply]]:
        """Each conversation's index and reply as it finishes. A reply depends on the seed, not on the batch.

        It takes conversations only as it has room for them. Closing the iterator drops those that are still at work.
        """

    def reply(
        self, conversations: Sequence[Messages], max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Reply]:
        """One reply per conversation, in order."""
        return in_order(self.stream(conversations, max_new_tokens, temperature, seed))

    def describe(self) -> dict[str, Any]:
        """Provenance for results.json."""

    @property
    def fingerprint(self) -> str | None:
        """A digest of the model's behaviour, for cache keys. None if it cannot be identified: cache nothing."""

    def close(self) -> None:
        """Free the weights or connections. They are loaded again on the next use."""


class Backend(Protocol):
    """A way to run models.

    One may also set `concurrency`, the number of requests that it should get at once; `is_remote`, if a server holds
    the weights; and `is_identified`, false if `describe` cannot tell its model from another.
    """

    def describe(self) -> dict[str, Any]:
        """Every setting that can change a score."""

    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> Completer: ...

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier: ...

    def chatter(self, model: str, key: str = "model") -> ChatModel:
        """The chat model `model`: a hub id, a folder or a server's name for it. Messages name the setting `key`."""
