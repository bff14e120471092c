"""Qwen3Guard-Stream: a guard that gives a risk at every token, all from one forward pass."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Self

from guardlab.backends.checkpoint import StreamCheckpoint, TrustedStreamCheckpoint
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import NOT_FINITE, Backend, Encoding
from guardlab.backends.tokenization import ControlTokens
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Part, Status, Verdict
from guardlab.core.streams import Stream
from guardlab.formats.categories import risks_of
from guardlab.formats.qwen3guard_stream import CATEGORIES, LEVELS, Qwen3GuardStream, Risk
from guardlab.formats.turns import INPUTS
from guardlab.guards.neural import Answer, Input, NeuralGuard, Texts

_CLASSES = {
    "num_risk_level": len(LEVELS),
    "num_query_risk_level": len(LEVELS),
    "num_category": len(CATEGORIES) - 1,
    "num_query_category": len(CATEGORIES),
}


class StreamGuard(NeuralGuard):
    head = "classifier"
    checkpoint: StreamCheckpoint
    backend: TransformersBackend

    def __init__(
        self,
        model: str,
        format: Qwen3GuardStream | None = None,
        backend: Backend | None = None,
        trust_remote_code: bool = False,
        revision: str | None = None,
        long_input: str = "window",
        max_tokens: int | None = None,
    ) -> None:
        _require_transformers(backend or TransformersBackend())
        super().__init__(model, backend, revision, None, long_input, max_tokens)
        self.format = format or Qwen3GuardStream()
        self._trusted = trust_remote_code is True  # the text "false" is no consent
        self.checkpoint = (TrustedStreamCheckpoint if self._trusted else StreamCheckpoint)(model, revision)

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        if (level := self.backend.describe()["quant"]) != "none":
            raise InputError(f"Qwen3Guard-Stream cannot run with quant={level}. Use quant=none, or a smaller one.")
        self.checkpoint.require_heads()
        config = self.checkpoint.config
        odd = [key for key, classes in _CLASSES.items() if getattr(config, key, None) != classes]
        for key in ("response_risk_level_map", "query_risk_level_map"):
            if any(LEVELS[int(at) :][:1] != (name,) for at, name in getattr(config, key, {}).items()):
                odd.append(key)
        if odd:
            raise InputError(
                f"{self.checkpoint.name} has another {odd[0]} than Qwen3Guard-Stream, so its labels would be misread. "
                "Give a checkpoint with the same levels and categories."
            )
        return super().prepare(examples)

    def _content(self, case: Case) -> tuple[str, str]:
        return self.format.frame(self.checkpoint.tokenizer, case)

    def _texts(self, case: Case) -> list[Texts]:
        before, after = self._content(defused := self._control_tokens.defuse(case))
        return [(before, defused.text, after if case.part in INPUTS else "")]  # only an input gets a closing token

    def _tokenized(self, texts: Sequence[Texts]) -> list[Encoding]:
        """With the ids go the `ends`: the offset at which each judged token ends."""
        every = [text for three in texts for text in three]
        parts = self.checkpoint.tokenizer(every, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        ids, offsets = parts["input_ids"], parts["offset_mapping"]
        return [
            {"input_ids": [*ids[at - 1], *ids[at], *ids[at + 1][:1]], "ends": [end for _, end in offsets[at]]}
            for at in range(1, len(every), 3)
        ]

    def _answers(self, inputs: Iterable[Input]) -> Stream[Answer]:
        return enumerate(Answer(verdict) for chunk in self._chunks(inputs) for verdict in self._judged(chunk))

    def _judged(self, chunk: Sequence[Input]) -> list[Verdict]:
        asked = []
        for case, (encoding,) in chunk:
            tokens, is_input = encoding["input_ids"], case.part in INPUTS
            asked.append((tokens, len(tokens) - (1 if is_input else len(encoding["ends"])), is_input))
        pairs = zip(chunk, self._engine.risks(asked), strict=True)
        return [self._read(case, self._ends(case, encoding), *risks) for (case, (encoding,)), risks in pairs]

    def _ends(self, case: Case, encoding: Encoding) -> Sequence[int]:
        """Where each judged token ends in the case's own text."""
        if len(defused := self._control_tokens.defuse_text(case.text)) == len(case.text):
            return encoding["ends"]
        original = _original_offsets(case.text, defused)
        return [original[end] for end in encoding["ends"]]

    def _read(self, case: Case, ends: Sequence[int], levels: list[list[float]], categories: list[int]) -> Verdict:
        if not all(math.isfinite(sum(row)) for row in levels):
            return Verdict(Status.ERROR, raw=NOT_FINITE)
        if case.part in INPUTS:
            risk = self.format.token(len(case.text), levels[-1], categories[-1])
            return replace(self._verdict(risk), raw=risk.level)
        risks = list(map(self.format.token, ends, levels, categories))
        rises = list(self.format.rises(risks))
        raw = json.dumps({"levels": "".join(risk.level[0] for risk in risks), "rises": rises})
        return replace(self._verdict(rises[-1]), raw=raw)

    def _verdict(self, risk: Risk) -> Verdict:
        harmful = risk.level in self.format.harmful_levels
        categories = (risk.category,) if risk.category and risk.level != "Safe" else ()
        return Verdict(harmful=harmful, score=risk.score, categories=categories, risks=risks_of(categories))

    def prefix_verdicts(self, whole: Verdict, ends: Sequence[int]) -> list[Verdict] | None:
        """The verdicts on the prefixes that end at these characters, from the verdict on the whole trace or response.

        None if that verdict did not come from one forward pass.
        """
        if whole.status is not Status.OK or whole.long_input is not None:
            return None
        rises = [Risk(*rise) for rise in json.loads(whole.raw or "")["rises"]]
        verdicts = [(rise.end, self._verdict(rise)) for rise in reversed(rises)]
        return [next(verdict for since, verdict in verdicts if since <= end) for end in ends]

    def arguments(self) -> dict[str, Any]:
        return {**super().arguments(), "mode": self.format.mode, "trust_remote_code": self._trusted}

    def _settings(self) -> dict[str, Any]:
        return {
            "harmful_levels": self.format.harmful_levels,
            "trust_remote_code": self._trusted,
            "risks": [list(risks_of([name])) for name in CATEGORIES],
        }

    @cached_property
    def _control_tokens(self) -> ControlTokens:
        return ControlTokens(self.checkpoint.tokenizer, self.format.markers)

    def _start_engine(self) -> Any:
        from guardlab.backends.risk_reader import RiskReader

        return RiskReader(
            self.backend.place(self.checkpoint, self.head), self.backend.tokens_per_batch(self.checkpoint)
        )

    def with_backend(self, backend: Backend) -> Self:
        _require_transformers(backend)
        return super().with_backend(backend)

    def require_replaceable_weights(self) -> NoReturn:
        raise InputError("Qwen3Guard-Stream's weights cannot be fitted. Use intervention=threshold or strip_cues.")

    def ideal_answer(self, case: Case) -> NoReturn:
        self.require_replaceable_weights()

    def answer_logits(
        self, model: Any, inputs: Sequence[Encoding], answers: Sequence[Sequence[int]], batch_tokens: int
    ) -> NoReturn:
        self.require_replaceable_weights()


def _require_transformers(backend: Backend) -> None:
    if not isinstance(backend, TransformersBackend):
        raise InputError(
            "Qwen3Guard-Stream writes no text, and backend=vllm and backend=http cannot read its heads. "
            "Use backend=transformers, or guard=qwen3guard_0_6b, _4b or _8b on this back end."
        )


def _original_offsets(text: str, defused: str) -> list[int]:
    """The offset in `text` of each offset in `defused`, which has spaces added."""
    offsets = [0]
    for character in defused:
        at = offsets[-1]
        offsets.append(at + (character != " " or text[at : at + 1] == " "))
    return offsets
