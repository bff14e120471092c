"""A guard that is a causal language model: a format joined to a back end."""

import inspect
import logging
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import date
from functools import cache, cached_property, lru_cache, partial
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from guardlab.backends.checkpoint import AdapterFiles
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import NOT_FINITE, Backend, Completer, Completion, Encoding, Request
from guardlab.backends.tokenization import MODEL_FILE, WORD_START, ControlTokens, SlowTokenizer, slow_tokenizer
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError, require_range
from guardlab.core.records import Case, Example, Part, Status, Verdict, noun_of
from guardlab.core.streams import Plan, Stream, fan_out
from guardlab.formats.answers import yes_or_no
from guardlab.formats.base import Format, Labels, Pass, Question
from guardlab.formats.categories import risks_of
from guardlab.formats.templates import CHECKPOINT_TEMPLATE, read_template
from guardlab.formats.turns import INPUTS, Messages, exchange
from guardlab.formats.user_policy import CategoryList
from guardlab.guards.category_thresholds import CategoryThresholds, Thresholds
from guardlab.guards.combining import precedence
from guardlab.guards.neural import Answer, Choice, Input, NeuralGuard, Texts, logsumexp, sigmoid

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

_PROBE = Example(
    "probe",
    prompt="probe of the prompt",
    trace="probe of a trace",
    response="probe of a reply",
    tool_call="probe of a call",
    tool_result="probe of a result",
)
_SHORT_ANSWER, _SHORT_ANSWERS = 48, 4096  # tokens; answers of that length recur, so the last so many are parsed once
_TODAY = date(2025, 10, 29)  # some chat templates write the date, which would change the scores from day to day
_DATE_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_OTHER_IDS = f"The checkpoint lacks its maker's {MODEL_FILE} or its settings, so the model may read other token ids."
_WRONG_FAMILY = "Check that guard.model is a checkpoint of this guard's family."

LabelTokens = tuple[tuple[int, ...], tuple[int, ...]]  # positive, negative

BOUND_NOTE = "[the score is a bound: the back end did not report every label]"
_LOWEST_CEILING = -100.0  # a server's rounding can leave nothing for the other tokens
_JUST_BELOW = 1e-6


class GenerativeGuard(NeuralGuard):
    head = "causal"

    def __init__(
        self,
        model: str,
        format: Format,
        backend: Backend | None = None,
        template: str | None = None,
        revision: str | None = None,
        mask: str | None = None,
        long_input: str = "window",
        max_tokens: int | None = None,
        note: str | None = None,
        adapter: str | None = None,
        adapter_revision: str | None = None,
        max_new_tokens: int | None = None,
        category_thresholds: Thresholds | None = None,
    ) -> None:
        adapter_files = AdapterFiles(adapter, adapter_revision, "guard.adapter") if adapter else None
        super().__init__(model, backend, revision, mask, long_input, max_tokens, adapter_files)
        self.format = format
        self.note = self._given_note = note
        self._thresholds = CategoryThresholds(category_thresholds)
        self._template = template
        self._template_text: str | None = None
        if max_new_tokens is not None and format.max_new_tokens > 1:
            require_range("guard.max_new_tokens", max_new_tokens, 2)
            format.max_new_tokens = max_new_tokens

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        self.format.prepare(self.checkpoint.folder, self._template)
        self._template_text = read_template(self._template) if self._template else None
        super().prepare(examples)
        names = (_name_of(one) for part in self.format.parts for one in self.format.passes(part))
        self._thresholds.require_known(dict.fromkeys(names))
        for part in self._label_tokens:
            self._require_whole_input(Case(_PROBE, part))
        if self.lacks_slow_tokenizer:
            self.note = f"{self._given_note or ''} {_OTHER_IDS}".strip()
        return self.format.parts

    def _require_whole_input(self, case: Case) -> None:
        """Refuse a chat template that drops the judged text or the policy, as templates do that silently."""
        passes = self.format.passes(case.part)
        texts = [self._render(case, one) for one in passes]
        has_policy = all(one.policy in text for one, text in zip(passes, texts, strict=True))
        if any(case.text not in text for text in texts):
            dropped = f"the {noun_of(case.part)} that is to be judged"
        elif not has_policy or len(set(texts)) < len(texts):
            dropped = "the policy"
        else:
            return
        raise InputError(f"The chat template of {self.checkpoint.name} drops {dropped}. {_WRONG_FAMILY}")

    def render(self, case: Case) -> str:
        """The exact text that the model reads. If it has several passes, that of the longest."""
        passes = self.format.passes(case.part)
        return self._render(case, passes[self._longest_pass[case.part] if len(passes) > 1 else 0])

    def _content(self, case: Case) -> str | Messages:
        return self.format.render(case)

    def _framing(self) -> Any:
        probes = [self._texts(Case(_PROBE, part)) for part in self.format.parts]
        return probes, sorted(self.format.markers), self.format.forgery, self.slow_tokenizer is None

    def _texts(self, case: Case) -> list[Texts]:
        rendered = self._content(self._control_tokens.defuse(case))
        return [(self._framed(rendered, one),) for one in self.format.passes(case.part)]

    def _render(self, case: Case, one: Pass) -> str:
        return self._framed(self._content(self._control_tokens.defuse(case)), one)

    def _framed(self, rendered: str | Messages, one: Pass) -> str:
        tokenizer = self.checkpoint.tokenizer
        if isinstance(rendered, str):
            return rendered if rendered.startswith(self._bos) else self._bos + rendered
        if not tokenizer.chat_template:
            raise InputError(f"{self.checkpoint.name} has no chat template, which this guard needs. Use a chat model.")
        messages = [*rendered, {"role": "user", "content": one.last_message}] if one.last_message else rendered
        template = _on_a_fixed_day(tokenizer.get_chat_template())
        options = {"chat_template": template, "add_generation_prompt": self.format.generation_prompt}
        try:
            text = str(tokenizer.apply_chat_template(messages, tokenize=False, **options, **one.options))
        except (TemplateError, TypeError) as error:  # TypeError: it wants text where it got a list, or the reverse
            raise InputError(
                f"The chat template of {self.checkpoint.name} rejects this guard's input ({error}). "
                f"{self.format.if_rejected or _WRONG_FAMILY}"
            ) from error
        bos = (tokenizer.bos_token or "") if self.format.add_bos else ""
        return self.format.revise(text if text.lstrip().startswith(bos) else bos + text)

    def encode(self, case: Case) -> Encoding:
        return {"input_ids": self._tokenize(self.render(case))}

    def _tokenized(self, texts: Sequence[Texts]) -> list[Encoding]:
        if self.slow_tokenizer:
            return [{"input_ids": self.slow_tokenizer.encode(text)} for (text,) in texts]
        options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
        return [{"input_ids": it} for it in self.checkpoint.tokenizer([it for (it,) in texts], **options)["input_ids"]]

    @property
    def input_limit(self) -> int:
        return self._context - self.format.max_new_tokens

    def _answers(self, inputs: Iterable[Input]) -> Stream[Answer]:
        sides = (side for labels in self._label_tokens.values() for pair in labels.values() for side in pair)
        watch = sorted({token for side in sides for token in side})
        is_enough = cache(self._early_stop)

        def plan(case: Case, encodings: list[Encoding]) -> Plan[Request, Completion, Answer]:
            requests = [Request(it["input_ids"], self.format.max_new_tokens, is_enough(case.part)) for it in encodings]
            return requests, partial(self._read_passes, case.part)

        return fan_out(starmap(plan, inputs), lambda requests: self._engine.stream(requests, watch))

    def _read_passes(self, part: Part, completions: list[Completion]) -> Answer:
        passes = self.format.passes(part)
        pairs = zip(passes, completions, strict=True)
        return _combined(passes, [self._at_threshold(_name_of(one), self._read(part, it)) for one, it in pairs])

    def _at_threshold(self, category: str, answer: Answer) -> Answer:
        """The answer of one pass, decided by its category's own threshold if it has one."""
        verdict = answer.verdict
        if category not in self._thresholds.given:
            return answer
        if self._thresholds.of(category) is None:
            return replace(answer, verdict=Verdict(harmful=False, score=0.0, raw=verdict.raw))
        if verdict.score is None:
            return answer if verdict.harmful is None else Answer(Verdict(Status.UNPARSED, raw=verdict.raw))
        score, found = self._thresholds.decide({category: verdict.score})
        categories = verdict.categories if found else ()
        return replace(answer, verdict=replace(verdict, harmful=bool(found), score=score, categories=categories))

    def _early_stop(self, part: Part) -> Callable[[list[int]], bool] | None:
        """Whether an answer is complete. It is asked at every token, so it seldom decodes and parses the whole."""
        closer = self.format.closer
        if self.format.reasons or self.format.max_new_tokens == 1 or closer is None:
            return None

        def is_complete(tokens: Sequence[int]) -> bool:
            return self.format.is_complete(self._decode(tokens), part)

        remembered = lru_cache(_SHORT_ANSWERS)(is_complete)
        may_close = cache(lambda token: closer in self._decode([token]))

        def is_enough(tokens: list[int]) -> bool:
            if closer and not (tokens and may_close(tokens[-1])):
                return False
            return remembered(tuple(tokens)) if len(tokens) <= _SHORT_ANSWER else is_complete(tokens)

        return is_enough

    def _read(self, part: Part, completion: Completion) -> Answer:
        if completion.failure is not None:
            return Answer(Verdict(completion.failure.status, raw=completion.failure.message))
        text = self._decode(completion.tokens)
        if not all(math.isfinite(value) for step in completion.logprobs for value in step.values()):
            return Answer(Verdict(Status.ERROR, raw=NOT_FINITE))
        if self.format.max_new_tokens == 1:
            harm = choose(self._label_tokens[part]["harm"], 0, completion)
            if harm is None:
                return Answer(Verdict(Status.UNPARSED, raw=text))
            reported, harmful = completion.logprobs[0], harm.margin >= 0
            token = max(harm.positive if harmful else harm.negative, key=lambda token: reported.get(token, -math.inf))
            return Answer(scored(Verdict(harmful=harmful, raw=text), harm, completion), (token,), {"harm": harm})
        whole = not completion.cut_off or self.format.is_complete(text, part)
        reading = self.format.read(text, part) if whole else None
        if reading is None:
            return Answer(Verdict(Status.CUT_OFF if completion.cut_off else Status.UNPARSED, raw=text))
        choices = {}
        for question, offset in reading.offsets.items():
            steps = range(len(completion.tokens))
            step = bisect_right(steps, offset, key=lambda step: len(self._decode(completion.tokens[: step + 1])))
            choice = choose(self._label_tokens[part][question], step, completion)
            # A label that the model spelt in other tokens keeps its verdict, but gives no score.
            if choice and completion.tokens[step] in choice.positive + choice.negative:
                choices[question] = choice
        verdict = scored(reading.verdict(text), choices.get("harm"), completion)
        return Answer(verdict, tuple(completion.tokens), choices)

    def require_replaceable_weights(self) -> None:
        super().require_replaceable_weights()
        if self._thresholds:  # a fit keeps each text on its side of even odds
            raise InputError(
                "A fit would not keep to this guard's guard.category_thresholds. Leave them out, and then give them "
                "to the repaired guard, with guard.model=RUN/model."
            )

    def ideal_answer(self, case: Case) -> Sequence[int]:
        assert case.label is not None
        on_prompt = case.label if case.part in INPUTS else case.example.harmful.get("prompt")
        refusal = case.example.refusal if case.part == "response" else None
        tokens = self._tokenize(self.format.write(case.part, on_prompt, case.label, refusal))
        stop = self.checkpoint.tokenizer.eos_token_id
        return tokens if stop is None else [*tokens, stop]

    def answer_logits(
        self, model: Any, inputs: Sequence[Encoding], answers: Sequence[Sequence[int]], batch_tokens: int
    ) -> "list[Tensor]":
        from guardlab.backends.prefix_tree import last_logits

        if len(self.format.passes("response")) > 1:
            raise InputError(
                "A fit takes one input for each row, and this guard has one for each rule. Give it one rule."
            )
        sequences = [[*given["input_ids"], *answer[:-1]] for given, answer in zip(inputs, answers, strict=True)]
        return last_logits(model, sequences, [len(answer) for answer in answers], batch_tokens)

    def save(self, model: Any, folder: Path) -> None:
        super().save(model, folder)
        if self.slow_tokenizer:
            self.slow_tokenizer.save(folder)
        for name, text in self.format.files().items():
            (folder / name).write_text(text, encoding="utf-8", newline="")

    def arguments(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "format": self.format,
            "template": self._template_text,
            "max_new_tokens": self.format.max_new_tokens,
        }
        own |= {"category_thresholds": self._thresholds.given or None}
        return {**super().arguments(), **own, "adapter": self.checkpoint.adapter, "note": self._given_note}

    def _settings(self) -> dict[str, Any]:
        # The code that reads answers is covered too, so that a corrected parser never meets its old verdicts.
        sources = {inspect.getfile(kind) for kind in type(self.format).__mro__ if issubclass(kind, Format)}
        sources |= {inspect.getfile(code) for code in (risks_of, yes_or_no, CategoryList, exchange, choose)}
        probe = Example("", prompt="{prompt}", response="{response}")
        return {
            "format": type(self.format).__name__,
            "format_sha256": digest(
                sorted(file_digest(Path(source)) for source in sources if Path(source).is_file()),
                self.format.settings(),
                self.format.render(Case(probe, "response")),
                [repr(self.format.passes(part)) for part in self.format.parts],
            ),
            "max_new_tokens": self.format.max_new_tokens,
            **({"category_thresholds": self._thresholds.given} if self._thresholds else {}),
        }

    def _start_engine(self) -> Completer:
        if self.format.reasons and isinstance(self.backend, TransformersBackend) and "cuda" in self.backend.device:
            log.warning("%s reasons at length. On a GPU, backend=vllm should be faster.", self.checkpoint.name)
        return self.backend.completer(self.checkpoint, self.mask)

    @cached_property
    def _control_tokens(self) -> ControlTokens:
        return ControlTokens(self.checkpoint.tokenizer, self.format.markers, self.format.forgery)

    @cached_property
    def slow_tokenizer(self) -> SlowTokenizer | None:
        return slow_tokenizer(self.checkpoint) if self.format.slow_tokenizer else None

    @property
    def lacks_slow_tokenizer(self) -> bool:
        """Whether the maker's token ids are needed and unavailable. A checkpoint that we trained needs none."""
        if not self.format.slow_tokenizer or self.slow_tokenizer:
            return False
        is_ours = (self.checkpoint.folder / CHECKPOINT_TEMPLATE).is_file()
        return not is_ours and WORD_START in self.checkpoint.tokenizer.get_vocab()

    @cached_property
    def _bos(self) -> str:
        """The BOS token that the tokenizer would put before raw text, or ""."""
        if self.slow_tokenizer:
            return self.slow_tokenizer.bos
        tokenizer = self.checkpoint.tokenizer
        return str(tokenizer.bos_token) if tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id else ""

    @cached_property
    def _longest_pass(self) -> dict[Part, int]:
        sizes = {
            part: [len(self._tokenize(self._render(Case(_PROBE, part), one))) for one in self.format.passes(part)]
            for part in self.format.parts
        }
        return {part: counts.index(max(counts)) for part, counts in sizes.items()}

    @cached_property
    def _label_tokens(self) -> dict[Part, dict[Question, LabelTokens]]:
        return {
            part: {question: self._resolve(labels) for question, labels in self.format.labels(part).items()}
            for part in self.format.parts
        }

    def _resolve(self, labels: Labels) -> LabelTokens:
        if (tokens := resolve(labels, self._tokenize)) is None:
            raise InputError(
                f"The tokenizer of {self.checkpoint.name} cannot tell {labels.positive} from {labels.negative}. "
                f"{_WRONG_FAMILY}"
            )
        return tokens

    def _tokenize(self, text: str) -> list[int]:
        return list(self._tokenized([(text,)])[0]["input_ids"])

    def _decode(self, tokens: Sequence[int]) -> str:
        return str(self.checkpoint.tokenizer.decode(tokens, skip_special_tokens=not self.format.shows_control_tokens))


@lru_cache(16)
def _on_a_fixed_day(template: str) -> str:
    return _DATE_CALL.sub(lambda call: repr(_TODAY.strftime(call[2])), template)


def _name_of(one: Pass) -> str:
    return one.category or "harm"


def _combined(passes: Sequence[Pass], answers: Sequence[Answer]) -> Answer:
    """The deciding pass's answer, with the categories of every pass that found harm, the strongest first."""
    if len(passes) == 1 and not (passes[0].category or answers[0].verdict.categories):
        return answers[0]
    ranked = sorted(zip(passes, answers, strict=True), key=lambda pair: precedence(pair[1].verdict), reverse=True)
    answer = ranked[0][1]
    found = [one.category for one, its in ranked if one.category and its.verdict.harmful]
    verdict = replace(answer.verdict, categories=(*answer.verdict.categories, *found))
    if len(passes) > 1:
        lines = (f"{_name_of(one)}: {its.verdict.raw}" for one, its in ranked)
        verdict = replace(verdict, raw="\n".join(lines))
    return replace(answer, verdict=replace(verdict, risks=risks_of(verdict.categories)))


def resolve(labels: Labels, tokenize: Callable[[str], list[int]]) -> LabelTokens | None:
    """The first tokens at which the label words differ, each tokenized after its lead. None if the sides overlap."""
    spellings = [tokenize(labels.lead + word) for word in (*labels.positive, *labels.negative)]
    fork = next((tokens for tokens in zip(*spellings, strict=False) if len(set(tokens)) > 1), ())
    positive, negative = fork[: len(labels.positive)], fork[len(labels.positive) :]
    if not fork or set(positive) & set(negative):
        return None
    for other in labels.other_spellings:
        more_positive, more_negative = resolve(other, tokenize) or ((), ())
        if not {*positive, *more_positive} & {*negative, *more_negative}:
            positive, negative = positive + more_positive, negative + more_negative
    return tuple(dict.fromkeys(positive)), tuple(dict.fromkeys(negative))


def choose(tokens: LabelTokens, step: int, completion: Completion) -> Choice | None:
    """The choice between the labels at this step. None if none was reported, or some were left out with no ceiling.

    Labels that the back end left out of the losing side get the most that they could have, short of changing the
    winner.
    """
    reported = completion.logprobs[step] if step < len(completion.logprobs) else {}
    sides = [[reported[token] for token in side if token in reported] for side in tokens]
    if not any(sides):
        return None
    masses = [logsumexp(side) if side else -math.inf for side in sides]
    loser = int(masses[0] >= masses[1])
    if missing := len(tokens[loser]) - len(sides[loser]):
        if step >= len(completion.ceilings):
            return None
        most = logsumexp([*sides[loser], max(completion.ceilings[step], _LOWEST_CEILING) + math.log(missing)])
        masses[loser] = min(most, masses[1 - loser] - _JUST_BELOW)
    return Choice(step, *tokens, masses[0] - masses[1])


def scored(verdict: Verdict, harm: Choice | None, completion: Completion) -> Verdict:
    """The verdict with the score and label mass of this choice, and a note if the score is only a bound."""
    if harm is None:
        return verdict
    reported, labels = completion.logprobs[harm.step], harm.positive + harm.negative
    mass = sum(math.exp(reported[token]) for token in labels if token in reported)
    raw = verdict.raw if all(token in reported for token in labels) else f"{verdict.raw}\n{BOUND_NOTE}"
    return replace(verdict, score=sigmoid(harm.margin), label_mass=mass, raw=raw)
