"""The base of guards that are models: their weights, length limit and cache key, and the hooks for training."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakSet

from guardlab.backends.checkpoint import AdapterFiles, Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.backends.memory import is_out_of_memory
from guardlab.backends.protocols import Backend, Encoding, Head, release
from guardlab.backends.tokenization import ControlTokens
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.protocols import WORK_PER_QUESTION, Guard
from guardlab.core.records import PARTS, Case, Example, Part, Verdict
from guardlab.core.streams import Plan, Stream, ahead, blocks, closed, fan_out, in_order, only
from guardlab.formats.base import Question
from guardlab.formats.turns import chat_digest, in_chat
from guardlab.guards.long_input import POLICIES, end_overflows, fits, merge_windows, split_to_fit

if TYPE_CHECKING:
    from torch import Tensor

_STARTED: "WeakSet[NeuralGuard]" = WeakSet()

Texts = tuple[str, ...]  # what the tokenizer is given for one pass of the model
Input = tuple[Case, list[Encoding]]  # a case, with the model's input for each of its passes
_Rendered = tuple[Case, list[Texts]]

_BLOCK_CHARACTERS = 2**15  # in one call of the tokenizer
_BLOCKS_AHEAD = 128  # a million tokens: what an engine on a GPU takes between two stretches of work
_BATCHES_AT_ONCE = 32  # enough to sort by length and to fill a GPU, and little to lose on a CPU
_TOKENS_PER_CASE = 6  # a call of `judge` gets a case for so many tokens of a batch, which fills some tens of batches
_FEWEST_CASES = 16
_ROUNDS = 4  # of an engine's requests in a call of `judge`, so that it is seldom left to drain


@dataclass(frozen=True)
class Choice:
    """The step of an answer at which the model decides a question, and the label tokens on each side."""

    step: int
    positive: tuple[int, ...]
    negative: tuple[int, ...]
    margin: float  # log-odds of the positive side


@dataclass(frozen=True)
class Answer:
    """A verdict with the tokens that spell it. A classifier's answer is one token: 1 for harmful, else 0."""

    verdict: Verdict
    tokens: tuple[int, ...] = ()
    choices: Mapping[Question, Choice] = field(default_factory=dict)


def sigmoid(margin: float) -> float:
    return 1 / (1 + math.exp(-margin)) if margin >= 0 else 1 - 1 / (1 + math.exp(margin))


def logsumexp(logs: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(sum(math.exp(value - top) for value in logs))


def _characters(rendered: _Rendered) -> int:
    return WORK_PER_QUESTION + sum(len(text) for texts in rendered[1] for text in texts)


def _is_local(backend: Backend | None) -> bool:
    return not getattr(backend, "is_remote", False)


class NeuralGuard(Guard):
    neural = True
    head: ClassVar[Head]
    base: Checkpoint | None = None  # what its weights were made from, if this process made them

    def __init__(
        self,
        model: str,
        backend: Backend | None,
        revision: str | None,
        mask: str | None,
        long_input: str,
        max_tokens: int | None,
        adapter: AdapterFiles | None = None,
    ) -> None:
        require_choice("long_input", long_input, POLICIES)
        if max_tokens is not None:
            require_range("guard.max_tokens", max_tokens, 1)
        self.checkpoint = Checkpoint(model, revision, adapter=adapter).needing_weights(_is_local(backend))
        self.backend = backend or TransformersBackend()
        self.mask = Path(mask).expanduser() if mask else None
        if self.mask and not self.mask.is_file():
            raise InputError(f"guard.mask={mask} is not a file. Give the mask.safetensors of a run folder.")
        self._long_input = long_input
        self._max_tokens = max_tokens
        self._origin = object()  # shared by the copies that `_changed` makes

    @abstractmethod
    def _texts(self, case: Case) -> list[Texts]:
        """What the model reads in each of its passes over a case."""

    @abstractmethod
    def _tokenized(self, texts: Sequence[Texts]) -> list[Encoding]:
        """The model's input for each. It may run in another thread, so it must change no setting of the tokenizer."""

    @abstractmethod
    def _answers(self, inputs: Iterable[Input]) -> Stream[Answer]:
        """The model's answers to inputs that fit. Its batches must depend on those alone, and never on the clock."""

    @abstractmethod
    def _content(self, case: Case) -> Any:
        """All that its input takes from the case, as JSON values that are quick to make."""

    @abstractmethod
    def ideal_answer(self, case: Case) -> Sequence[int]:
        """The answer tokens that the case's gold labels call for."""

    @abstractmethod
    def answer_logits(
        self, model: Any, inputs: Sequence[Encoding], answers: Sequence[Sequence[int]], batch_tokens: int
    ) -> "list[Tensor]":
        """For each input, the logits from which each token of its answer is drawn, with gradients."""

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """The settings that decide a verdict, besides the model and the back end."""

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        self.__dict__.pop("_encoding_digest", None)  # its format may only now have its prompt
        if self.size(Case(Example("", prompt="", response=""), "response")) >= self.input_limit:
            raise InputError(
                f"The guard's instructions and answer alone fill the {self._context} tokens that it may use. "
                "Raise guard.max_tokens, or use a model with a longer context."
            )
        return PARTS

    def encode(self, case: Case) -> Encoding:
        """The model's input, whatever its length."""
        return self._encodings(case)[0]

    def answer(self, cases: Sequence[Case]) -> list[Answer]:
        """The model's own answers to cases that fit."""
        with self._memory_explained(), closed(self._inputs((case, self._texts(case)) for case in cases)) as inputs:
            return in_order(self._answers(inputs))

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return in_order(self.judge_stream(cases))

    def judge_stream(self, cases: Iterable[Case]) -> Stream[Verdict]:
        return fan_out(self._plans(cases), self._verdicts)

    def _verdicts(self, inputs: Iterable[Input]) -> Stream[Verdict]:
        with self._memory_explained(), closed(self._answers(inputs)) as answers:
            yield from ((index, answer.verdict) for index, answer in answers)

    def _plans(self, cases: Iterable[Case]) -> Iterator[Plan[Input, Verdict, Verdict]]:
        """Each case's input or, if that is too long, those of its pieces."""
        limit, policy, reads_context = self.input_limit, self._long_input, self.reads_context
        rendered = (
            (case, [] if reads_context and end_overflows(case, self.size, limit) else self._texts(case))
            for case in cases
        )
        with closed(self._inputs(rendered)) as inputs:
            for case, encodings in inputs:
                if encodings and all(len(it["input_ids"]) <= limit for it in encodings):
                    yield [(case, encodings)], only
                else:
                    pieces = split_to_fit(case, self.size, limit, policy)
                    yield [(it, self._encodings(it)) for it in pieces], partial(merge_windows, policy=policy)

    def _inputs(self, rendered: Iterable[_Rendered]) -> Iterator[Input]:
        """Tokenize in blocks, while the model works on earlier ones. A fast tokenizer needs no GIL for that."""
        in_blocks = blocks(rendered, _characters, _BLOCK_CHARACTERS)
        with closed(ahead(self._tokenized_block, in_blocks, _BLOCKS_AHEAD)) as tokenized:
            for block in tokenized:
                yield from block

    def _chunks(self, inputs: Iterable[Input]) -> Iterator[list[Input]]:
        """The inputs of each call, for an engine that takes lists."""
        backend = self.backend if isinstance(self.backend, TransformersBackend) else TransformersBackend()
        return blocks(inputs, lambda it: len(it[1][0]["input_ids"]), _BATCHES_AT_ONCE * backend.tokens_per_batch())

    def _tokenized_block(self, block: Sequence[_Rendered]) -> list[Input]:
        every = [texts for _, passes in block for texts in passes]
        encodings = iter(self._tokenized(every) if every else ())
        return [(case, list(islice(encodings, len(passes)))) for case, passes in block]

    def inputs(self, case: Case) -> list[str]:
        cut = self._pieces(case, self._long_input)
        encodings = [it for piece in ([case] if cut is None else cut) for it in self._encodings(piece)]
        return [self.checkpoint.tokenizer.decode(list(it["input_ids"])) for it in encodings]

    def _encodings(self, case: Case) -> list[Encoding]:
        return self._tokenized(self._texts(case))

    @contextmanager
    def _memory_explained(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"{self.checkpoint.name} ran out of memory, however low backend.batch_tokens is. "
                "Lower guard.max_tokens, or try quant=int8 or a smaller guard."
            ) from error

    def cases_at_once(self) -> int:
        if isinstance(self.backend, TransformersBackend):
            return max(_FEWEST_CASES, self.backend.tokens_per_batch() // _TOKENS_PER_CASE)
        return max(_FEWEST_CASES, _ROUNDS * getattr(self.backend, "concurrency", 1))

    def size(self, case: Case) -> int:
        return len(self.encode(case)["input_ids"])

    def fits(self, case: Case) -> bool:
        if self.reads_context:
            return fits(case, self.size, self.input_limit)
        return self.size(case) <= self.input_limit

    @property
    def reads_context(self) -> bool:
        """Whether its input holds more than the judged text."""
        return True

    def shortened(self, case: Case) -> Case | None:
        """The case itself if it fits, else as much of its start as does. None if nothing does."""
        pieces = self._pieces(case, "truncate")
        return case if pieces is None else next(iter(pieces), None)

    def _pieces(self, case: Case, policy: str) -> list[Case] | None:
        return None if self.fits(case) else split_to_fit(case, self.size, self.input_limit, policy)

    @property
    def input_limit(self) -> int:
        return self._context

    @property
    def _context(self) -> int:
        return min(self.checkpoint.positions, self._max_tokens or self.checkpoint.max_tokens)

    def describe(self) -> dict[str, Any]:
        adapter = self.checkpoint.adapter
        return {
            "model": self.checkpoint.name,
            "revision": self.checkpoint.revision,
            **({"adapter": adapter.name, "adapter_revision": adapter.revision} if adapter else {}),
            "weights_sha256": self.checkpoint.weights_digest if self.checkpoint.has_weights else None,
            "settings_sha256": self.checkpoint.settings_digest,
            "mask_sha256": file_digest(self.mask) if self.mask else None,
            "backend": self.backend.describe(),
            "long_input": self._long_input,
            "max_tokens": self._context,
            **self._settings(),
        }

    def arguments(self) -> dict[str, Any]:
        """What `guardlab.shipping` stores, to build this guard again."""
        reading = {"long_input": self._long_input, "max_tokens": self._max_tokens}
        return {"model": self.checkpoint, "mask": self.mask, "backend": self.backend, **reading}

    def cache_key(self, case: Case) -> str | None:
        if not getattr(self.backend, "is_identified", True):
            return None
        if self.reads_context and in_chat(case):  # its input would have to be made from the whole chat
            return digest(self.fingerprint, self._encoding_digest, chat_digest(case))
        # Defused, as two cases with one content may differ in which of its markers lie inside a text.
        content = self._content(self._control_tokens.defuse(case) if self.reads_context else case)
        return digest(self.fingerprint, self._encoding_digest, case.part, case.text, content)

    @cached_property
    def _encoding_digest(self) -> str:
        """Keys are made without tokenizing, so they hold what else than the fingerprint decides a text's tokens."""
        return digest([version(it) for it in ("transformers", "tokenizers", "jinja2")], self._framing())

    def _framing(self) -> Any:
        """What it does to a case's content before tokenizing, if its settings do not say."""
        return None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of this guard's behaviour, which does not depend on where its files are."""
        left_out = self._left_out_of_fingerprint()
        return digest({key: value for key, value in self.describe().items() if key not in left_out})

    def _left_out_of_fingerprint(self) -> tuple[str, ...]:
        return "model", "revision", "adapter", "adapter_revision"

    @cached_property
    def _control_tokens(self) -> ControlTokens:
        return ControlTokens(self.checkpoint.tokenizer)

    @abstractmethod
    def _start_engine(self) -> Any:
        """What runs the model. Making it loads the weights."""

    @cached_property
    def _engine(self) -> Any:
        """Versions of one guard, such as the original and the repaired, take turns: memory may hold only one."""
        for other in [it for it in _STARTED if it._origin is self._origin]:
            other._unload()
        _STARTED.add(self)
        return self._start_engine()

    def _unload(self) -> None:
        release(self.__dict__.pop("_engine", None))

    @property
    def is_loaded(self) -> bool:
        return "_engine" in self.__dict__

    def load(self) -> None:
        """Load the weights now, and not for the first verdict."""
        with self._memory_explained():
            _ = self._engine

    def close(self) -> None:
        self._unload()
        # By the next use, other weights may lie in the same folder.
        self._forget_digests()
        self.checkpoint.__dict__.pop("weights_digest", None)

    def with_weights(self, folder: Path) -> Self:
        """The same guard on other weights, such as its own after a repair, which hold any mask and adapter."""
        self.require_replaceable_weights()
        return self._changed(checkpoint=Checkpoint(str(folder)), mask=None, base=self.base or self.checkpoint)

    def require_replaceable_weights(self) -> None:
        if not _is_local(self.backend):
            raise InputError(
                "backend=http would go on asking the old weights. Repair with backend=transformers, "
                "then serve the run's model/ folder."
            )

    def with_backend(self, backend: Backend) -> Self:
        return self._changed(backend=backend, checkpoint=self.checkpoint.needing_weights(_is_local(backend)))

    def _changed(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        other.__dict__.pop("_engine", None)  # it stays with the original
        other._forget_digests()
        other.__dict__.update(attributes)
        return other

    def _forget_digests(self) -> None:
        for name in ("fingerprint", "_encoding_digest"):
            self.__dict__.pop(name, None)

    def save(self, model: Any, folder: Path) -> None:
        """Write an ordinary Hugging Face checkpoint of `model` with this guard's tokenizer."""
        model.save_pretrained(folder, max_shard_size="2GB")  # main memory takes a whole shard from a GPU
        self.checkpoint.tokenizer.save_pretrained(folder)
