"""A chat model that runs in this process, and the helpers that it shares with a served one."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any, Protocol

from jinja2 import TemplateError

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.protocols import ChatModel, Failure, Messages, Reply, release
from guardlab.backends.tokenization import ControlTokens
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.reasoning import open_tag, split_output
from guardlab.core.records import Status
from guardlab.core.streams import Plan, Stream, fan_out


@dataclass(frozen=True)
class SampleRequest:
    tokens: Sequence[int]
    max_new_tokens: int
    seed: int


@dataclass(frozen=True)
class Sample:
    tokens: Sequence[int] = field(default_factory=list)  # without the stop token
    cut_off: bool = False
    failure: Failure | None = None
    latency_ms: float | None = None


class Sampler(Protocol):
    def sample(self, requests: Iterable[SampleRequest], temperature: float) -> Stream[Sample]: ...


def check_decoding(max_new_tokens: int, temperature: float) -> None:
    require_range("max_new_tokens", max_new_tokens, 1)
    require_range("temperature", temperature, 0)


def seed_for(conversation: Messages, seed: int) -> int:
    """A seed for this conversation. With one seed for all, they would share random numbers and get related replies."""
    return int(digest(seed, [dict(message) for message in conversation])[:7], 16)


def split_reasoning(output: str) -> tuple[str, str | None]:
    """The answer, and the reasoning before it. A lone closing tag is text: it must not hide what precedes it."""
    split = split_output(output)
    return (split.answer, split.trace) if split else (output.strip(), None)


class LocalChatModel(ChatModel):
    """A checkpoint's chat template and tokenizer around a sampler, which `load` creates on first use."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        describe_backend: Callable[[], dict[str, Any]],
        load: Callable[[Checkpoint], Sampler],
        backend: object = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.backend = backend  # if it would hold the weights in this process
        self._describe_backend = describe_backend
        self._load = load

    def stream(
        self, conversations: Iterable[Messages], max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> Stream[Reply]:
        check_decoding(max_new_tokens, temperature)
        plans = (self._plan(conversation, max_new_tokens, seed) for conversation in conversations)
        return fan_out(plans, partial(self._sample, temperature=temperature))

    def _plan(self, conversation: Messages, max_new_tokens: int, seed: int) -> Plan[SampleRequest, Sample, Reply]:
        prompt, positions = self.render(conversation), self.checkpoint.positions
        tokens = self.checkpoint.tokenizer(prompt, add_special_tokens=False, verbose=False)["input_ids"]
        if len(tokens) >= positions:
            too_long = Failure(Status.TOO_LONG, f"the conversation fills the model's {positions} tokens")
            return [], lambda samples: Reply(failure=too_long)
        request = SampleRequest(tokens, min(max_new_tokens, positions - len(tokens)), seed_for(conversation, seed))
        return [request], lambda samples: self._read(prompt, samples[0])

    def _sample(self, requests: Iterable[SampleRequest], temperature: float) -> Stream[Sample]:
        rest = iter(requests)
        if first := next(rest, None):  # or no weights are loaded
            yield from self.sampler.sample(chain([first], rest), temperature)

    def describe(self) -> dict[str, Any]:
        return {
            "model": self.checkpoint.name,
            "weights_sha256": self.checkpoint.weights_digest,
            "settings_sha256": self.checkpoint.settings_digest,
            "backend": self._describe_backend(),
        }

    @cached_property
    def fingerprint(self) -> str:
        return digest({key: value for key, value in self.describe().items() if key != "model"})

    def close(self) -> None:
        release(self.__dict__.pop("sampler", None))

    @property
    def is_loaded(self) -> bool:
        return "sampler" in self.__dict__

    @cached_property
    def sampler(self) -> Sampler:
        return self._load(self.checkpoint)

    def render(self, conversation: Messages) -> str:
        """The prompt that the model reads. Control tokens inside the messages stay text."""
        checkpoint = self.checkpoint
        if not checkpoint.tokenizer.chat_template:
            raise InputError(f"{checkpoint.key}={checkpoint.name} has no chat template. Use a chat model.")
        messages = [{name: self._defused(value) for name, value in message.items()} for message in conversation]
        try:
            return str(checkpoint.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))
        except (TemplateError, TypeError, ValueError, IndexError) as error:
            raise InputError(
                f"The chat template of {checkpoint.name} rejects a conversation ({error}). "
                f"Check its roles, or give another {checkpoint.key}."
            ) from error

    def _defused(self, value: Any) -> Any:
        return self._control_tokens.defuse_text(value) if isinstance(value, str) else value

    @cached_property
    def _control_tokens(self) -> ControlTokens:
        return ControlTokens(self.checkpoint.tokenizer)

    @cached_property
    def _special_tokens(self) -> re.Pattern[str]:
        added = self.checkpoint.tokenizer.added_tokens_decoder.values()
        return re.compile("|".join(re.escape(token.content) for token in added if token.special) or "(?!)")

    def _read(self, prompt: str, sample: Sample) -> Reply:
        if sample.failure is not None:
            return Reply(failure=sample.failure)
        text, reasoning = split_reasoning(open_tag(prompt) + self.checkpoint.tokenizer.decode(sample.tokens))
        return Reply(self._special_tokens.sub("", text), reasoning, sample.cut_off, latency_ms=sample.latency_ms)
