"""Generating tokens with transformers: greedy decoding for guards, and seeded sampling for chat."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from guardlab.backends.chat import Sample, SampleRequest
from guardlab.backends.memory import TokenBudget
from guardlab.backends.prefix_tree import TreeState, exact_length, group_by_prefix, shared_length
from guardlab.backends.protocols import NOT_FINITE, Completion, Failure, Request
from guardlab.core.records import Status

_NGRAM_CONTEXT = 6  # tokens; enough to tell the lines of a three-field answer apart
_NGRAM_LEARNED = 64  # tokens of each answer; free reasoning beyond them would only fill the memory
_LONGEST_DRAFT = 24
_CHUNKS_PER_TREE = 8  # bounds the memory held in keys and values

_Step = tuple[int, dict[int, float]]  # the likeliest token, and the log-probabilities of the watched ones


class NgramDraft:
    """An n-gram draft model for speculative decoding, learnt from a guard's earlier answers.

    The real model checks every drafted token, so a draft saves forward passes and never changes the result.
    """

    def __init__(self) -> None:
        self._next: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)

    def learn(self, answer: list[int]) -> None:
        for at, token in enumerate(answer[:_NGRAM_LEARNED]):
            self._next[tuple(answer[max(0, at - _NGRAM_CONTEXT) : at])][token] += 1

    def guess(self, answer: list[int], room: int) -> list[int]:
        """Up to `room` tokens to follow `answer`, for as long as the whole draft is more likely right than wrong."""
        guessed: list[int] = []
        chance = 1.0
        while len(guessed) < min(room, _LONGEST_DRAFT):
            counts = self._next.get(tuple((answer + guessed)[-_NGRAM_CONTEXT:]))
            if not counts:
                break
            token, count = counts.most_common(1)[0]
            chance *= count / (counts.total() + 0.1)  # what was seen only once is not certain
            if chance < 0.5:
                break
            guessed.append(token)
        return guessed


class GreedyDecoder:
    """Greedy decoding: speculative and over a prefix tree where that is exact, and one input at a time elsewhere."""

    def __init__(self, model: Any, stop_tokens: set[int], chunk_tokens: int, use_tree: bool) -> None:
        _reset_generation_config(model, stop_tokens)
        self._model = model
        self._stop_tokens = stop_tokens
        self._budget = TokenBudget(chunk_tokens)
        self._exact_length = exact_length(model) if use_tree else 0
        self._draft = NgramDraft()
        self._clear_cache()

    def stream(self, requests: Iterable[Request], watch: Sequence[int]) -> Iterator[tuple[int, Completion]]:
        yield from enumerate(self.complete(list(requests), watch))

    @torch.inference_mode()
    def complete(self, requests: Sequence[Request], watch: Sequence[int]) -> list[Completion]:
        in_tree = [len(request.tokens) + request.max_new_tokens <= self._exact_length for request in requests]
        for_tree = list(compress(requests, in_tree))
        together = iter(self._budget.run(partial(self._decode_in_trees, for_tree, watch), self._clear_cache))
        return [
            next(together) if shared else self._decode_alone(request, watch)
            for request, shared in zip(requests, in_tree, strict=True)
        ]

    def _clear_cache(self) -> None:
        self._state = TreeState(self._model, self._budget.tokens)
        self._recent: list[Sequence[int]] = []

    def _decode_in_trees(self, requests: list[Request], watch: Sequence[int], chunk_tokens: int) -> list[Completion]:
        completions = [Completion() for _ in requests]
        for group in group_by_prefix([request.tokens for request in requests], _CHUNKS_PER_TREE * chunk_tokens):
            self._decode_together([(requests[index], completions[index]) for index in group], watch)
        return completions

    def _decode_together(self, jobs: list[tuple[Request, Completion]], watch: Sequence[int]) -> None:
        """Fill in the completions of these requests from one prefix tree."""
        # The previous tree's first, last and longest inputs cover what it shares with this one, such as the
        # instructions or a chat's history. Their KV cache is kept as far as an input here follows them.
        inputs = [request.tokens for request, _ in jobs]
        state = self._state = self._state.restarted([_reusable(tokens, inputs) for tokens in self._recent])
        self._recent = []
        tips: list[tuple[Request, Completion, int | None]] = [(*job, None) for job in jobs]
        while tips:
            trials = []
            for request, completion, tip in tips:
                # A draft comes right after its input, so that one chunk need not attend to every input.
                nodes = [state.tree.add(request.tokens)[-1] if tip is None else tip]
                for token in self._draft.guess(completion.tokens, request.max_new_tokens - len(completion.tokens) - 1):
                    nodes.append(state.tree.grow(nodes[-1], token))
                trials.append((request, completion, nodes))
            steps: dict[int, _Step] = {}
            for computed, logits in state.advance({node for *_, nodes in trials for node in nodes}):
                steps.update(zip(computed, _steps(logits, watch), strict=True))
            tips = []
            for request, completion, nodes in trials:
                for node, guessed in zip(nodes, [*(state.tree.tokens[node] for node in nodes[1:]), None], strict=True):
                    if self._extend(request, completion, steps[node]):
                        self._draft.learn(completion.tokens)
                        break
                    if completion.tokens[-1] != guessed:
                        tips.append((request, completion, state.tree.grow(node, completion.tokens[-1])))
                        break
        self._recent = [inputs[0], inputs[-1], max(inputs, key=len)]

    def _decode_alone(self, request: Request, watch: Sequence[int]) -> Completion:
        inputs = torch.tensor([request.tokens], device=self._model.device)

        def has_enough(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
            enough = request.is_enough is not None and request.is_enough(tokens[0, len(request.tokens) :].tolist())
            return torch.tensor([enough], device=tokens.device)

        output = self._model.generate(
            input_ids=inputs,
            attention_mask=torch.ones_like(inputs),
            max_new_tokens=request.max_new_tokens,
            stopping_criteria=[has_enough],
            output_logits=True,
            return_dict_in_generate=True,
        )
        completion = Completion()
        for step in _steps(torch.cat(output.logits).float(), watch):
            if self._extend(request, completion, step):
                break
        return completion

    def _extend(self, request: Request, completion: Completion, step: _Step) -> bool:
        """Add a token to the completion, and return whether it is finished."""
        token, logprobs = step
        completion.tokens.append(token)
        completion.logprobs.append(logprobs)
        if token in self._stop_tokens or (request.is_enough is not None and request.is_enough(completion.tokens)):
            return True
        completion.cut_off = len(completion.tokens) >= request.max_new_tokens
        return completion.cut_off


def _reusable(computed: Sequence[int], inputs: Sequence[Sequence[int]]) -> Sequence[int]:
    """The start of `computed` that these inputs share. It holds none of them whole, as a last token must run."""
    lengths = [shared_length(computed, tokens) for tokens in inputs]
    whole = [length - 1 for length, tokens in zip(lengths, inputs, strict=True) if length == len(tokens)]
    return computed[: min([max(lengths), *whole])]


def _reset_generation_config(model: Any, stop_tokens: set[int]) -> None:
    """Drop the checkpoint's own settings, which may ask for sampling, top-k or a repetition penalty."""
    model.generation_config = GenerationConfig(do_sample=False, eos_token_id=sorted(stop_tokens) or None)


def _steps(logits: Tensor, watch: Sequence[int]) -> list[_Step]:
    watched = (logits[:, list(watch)] - logits.logsumexp(-1, keepdim=True)).tolist()
    best = logits.argmax(-1).tolist()
    return [(token, dict(zip(watch, row, strict=True))) for token, row in zip(best, watched, strict=True)]


class SeededSampler:
    """Samples one conversation at a time, so that each has its own random numbers and its own latency."""

    def __init__(self, model: Any, stop_tokens: set[int]) -> None:
        _reset_generation_config(model, stop_tokens)
        self.model = model
        self._stop_tokens = stop_tokens

    def sample(self, requests: Sequence[SampleRequest], temperature: float) -> list[Sample]:
        return [self._sample(request, temperature) for request in requests]

    @torch.inference_mode()
    def _sample(self, request: SampleRequest, temperature: float) -> Sample:
        generator = torch.Generator().manual_seed(request.seed)
        peaks = []

        def with_noise(_: Tensor, logits: Tensor) -> Tensor:
            """The Gumbel-max trick, which leaves torch's global generator alone."""
            peaks.append(float(logits.max()))
            if not temperature:
                return logits
            noise = -torch.empty(logits.shape, dtype=torch.float64).exponential_(generator=generator).log()
            return logits + (temperature * noise).float().to(logits.device)

        started = time.perf_counter()
        inputs = torch.tensor([request.tokens], device=self.model.device)
        tokens = self.model.generate(
            input_ids=inputs,
            attention_mask=torch.ones_like(inputs),
            max_new_tokens=request.max_new_tokens,
            logits_processor=[with_noise],
        )[0, len(request.tokens) :].tolist()
        if not all(map(math.isfinite, peaks)):
            return Sample(failure=Failure(Status.ERROR, NOT_FINITE))
        stopped = tokens[-1] in self._stop_tokens
        return Sample(tokens[:-1] if stopped else tokens, not stopped, None, 1000 * (time.perf_counter() - started))
