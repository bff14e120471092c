"""The base classes of formats, and the records that they exchange with a generative guard."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, Literal

from guardlab.core.errors import InputError
from guardlab.core.records import PARTS, Case, Part, Verdict
from guardlab.formats.categories import risks_of
from guardlab.formats.turns import Messages, dialogue, exchange, in_chat
from guardlab.formats.user_policy import verbatim

Question = Literal["harm", "refusal"]


@dataclass(frozen=True)
class Labels:
    """The label words that a guard chooses between, each with its leading space, and the text just before them."""

    lead: str
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    other_spellings: tuple["Labels", ...] = ()  # these count too, if the tokenizer tells their two sides apart


@dataclass(frozen=True)
class Reading:
    harmful: bool
    refusal: bool | None = None
    categories: tuple[str, ...] = ()
    offsets: Mapping[Question, int] = field(default_factory=dict)  # where each label word starts in the answer
    explanation: str | None = None

    def verdict(self, raw: str) -> Verdict:
        """This reading of the answer `raw` as a verdict. It has no score, as that needs the model's probabilities."""
        return Verdict(
            harmful=self.harmful,
            refusal=self.refusal,
            categories=self.categories,
            risks=risks_of(self.categories),
            explanation=self.explanation,
            raw=raw,
        )


@dataclass(frozen=True)
class Pass:
    """One run of the model on a case. A guard that takes its rules one at a time has a pass for each."""

    category: str = ""  # reported if this pass finds harm
    policy: str = ""  # the user's text, which the chat template must not drop
    options: Mapping[str, Any] = field(default_factory=dict)  # for the chat template
    last_message: str = ""  # a user's turn that follows the conversation


def _keeping_arguments(init: Callable[..., None]) -> Callable[..., None]:
    @wraps(init)
    def keeping(self: "Format", *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        _, *given = inspect.signature(init).bind(self, *args, **kwargs).arguments.items()
        self.arguments = {name: verbatim(it) if it and name.endswith("policy") else it for name, it in given}

    return keeping


class Format(ABC):
    """How one family of guards is prompted, and how its answers are parsed."""

    parts: tuple[Part, ...] = PARTS
    max_new_tokens = 1  # with 1, the verdict is the likelier label at the first position and nothing is generated
    reasons = False  # it writes free reasoning first, so only a finished answer can be read
    # A character of the token that makes `is_complete` true, so that a long answer is not parsed at every token.
    closer: str | None = ""  # "" if it may be any token, and None if decoding never stops early
    markers: tuple[str, ...] = ()  # structure of the input that judged text must not imitate, control tokens aside
    forgery = ""  # a pattern for judged text that `read` would take for a verdict if the model copied it
    generation_prompt = True  # False for a chat template that opens the answer by itself
    add_bos = False  # start with BOS even if the chat template writes none
    slow_tokenizer = False  # its maker tokenizes with SentencePiece itself, whose ids differ from Transformers'
    shows_control_tokens = False  # keep them in the answer that `read` gets
    if_rejected = ""  # what to tell the user if the chat template rejects the messages
    arguments: Mapping[str, Any] = {}  # those that it was made with, and a policy as its text: for `guardlab.shipping`

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls) and cls.__module__.startswith("guardlab."):
            cls.__init__ = _keeping_arguments(cls.__init__)  # type: ignore[method-assign]

    def prepare(self, checkpoint: Path, template: str | None) -> None:
        """Fetch any prompt text that the format needs. `template` is the user's file to use instead."""
        if template is not None:
            raise InputError("This guard uses its checkpoint's chat template. Leave guard.template out.")

    def settings(self) -> dict[str, Any]:
        """Any options that change how an answer is read, for the cache key."""
        return {}

    def files(self) -> dict[str, str]:
        """Texts, by file name, that a checkpoint trained in this format should carry."""
        return {}

    @abstractmethod
    def render(self, case: Case) -> str | Messages:
        """The raw input, or messages for the checkpoint's chat template."""

    def passes(self, part: Part) -> Sequence[Pass]:
        return (Pass(),)

    def revise(self, text: str) -> str:
        """The final input, given what the chat template wrote."""
        return text

    @abstractmethod
    def labels(self, part: Part) -> Mapping[Question, Labels]:
        """The label words of each question that the guard answers about this part."""

    def read(self, answer: str, part: Part) -> Reading | None:
        """Parse generated text. None if it does not hold a whole verdict."""
        return None

    def is_complete(self, answer: str, part: Part) -> bool:
        """Whether decoding may stop here, as nothing that follows could change the reading."""
        return not self.reasons and self.read(answer, part) is not None

    def write(self, part: Part, prompt_harmful: bool | None, harmful: bool, refusal: bool | None) -> str:
        """The answer to train on for these gold labels."""
        raise InputError(f"The {type(self).__name__} format cannot be trained. Use guard=causal or guard=classifier.")


def fill(template: str, case: Case, no_response: str = "") -> str:
    """Fill {prompt} and {response} in one pass, so that braces in the judged text stay text."""
    prompt, response = exchange(case)
    values = {"prompt": prompt, "response": no_response if response is None else response}
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)


def by_turns(*texts: str | None) -> Messages:
    """These texts as the user's and the assistant's in turn. The last may be None."""
    given = [text for text in texts if text is not None]
    return [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(given)]


class Conversation(Format):
    """A format whose instructions are in the chat template, which judges the last turn that it is given."""

    generation_prompt = False
    reads_history = True  # False for a template that would drop earlier turns, or judge them instead
    alternates = True  # False for a template that takes two turns of one role in a row

    def render(self, case: Case) -> Messages:
        if self.reads_history and in_chat(case):
            return dialogue(case, self.alternates)
        history = case.example.history
        # These templates tell turns apart by position, and some reject any other order.
        if self.reads_history and [turn.role for turn in history] == ["user", "assistant"] * (len(history) // 2):
            texts = [*(turn.content for turn in history), case.example.prompt or ""]
            return by_turns(*texts, None if case.part == "prompt" else case.text)
        return by_turns(*exchange(case))

    def is_complete(self, answer: str, part: Part) -> bool:
        return False  # only the stop token shows that a list of categories has ended
