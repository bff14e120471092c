"""Generating tokens with transformers: greedy decoding for guards, and seeded sampling for chat."""

import logging
import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, zip_longest
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from guardlab.backends.attention import takes_layouts
from guardlab.backends.chat import Sample, SampleRequest
from guardlab.backends.memory import TokenBudget
from guardlab.backends.placement import CHUNKS_PER_TREE
from guardlab.backends.prefix_tree import TreeState
from guardlab.backends.protocols import NOT_FINITE, Completer, Completion, Failure, Request
from guardlab.backends.running_batch import RunningBatch, cache_tokens
from guardlab.backends.trie import ROOT, group_by_prefix
from guardlab.core.records import Status

log = logging.getLogger(__name__)

_NGRAM_CONTEXT = 6  # tokens; enough to tell the lines of a three-field answer apart
_NGRAM_LEARNED = 64  # tokens of each answer; free reasoning beyond them would only fill the memory
_LONGEST_DRAFT = 24
_BRIEF = 32  # tokens; enough for a verdict with its categories
_MOST_RUNNING = 256  # long answers at once
_CHUNKS_PER_WINDOW = 256  # so many that a window's edge seldom parts a row's variants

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


@dataclass(eq=False)
class _Job:
    index: int
    request: Request
    completion: Completion = field(default_factory=Completion)
    is_done: bool = False
    node: int = ROOT  # in its tree: that of the token before the last one written

    @property
    def tokens(self) -> list[int]:
        return [*self.request.tokens, *self.completion.tokens]

    @property
    def room(self) -> int:
        return self.request.max_new_tokens - len(self.completion.tokens)

    @property
    def may_be_brief(self) -> bool:
        return self.request.is_enough is not None and len(self.completion.tokens) < _BRIEF


class GreedyDecoder(Completer):
    """Greedy decoding. Inputs and brief answers go through a prefix tree, with drafts, and long ones in a batch.

    What is computed together depends only on the requests and their order.
    """

    def __init__(self, model: Any, stop_tokens: set[int], chunk_tokens: int, use_tree: bool) -> None:
        _reset_generation_config(model, stop_tokens)
        self._model = model
        self._stop_tokens = stop_tokens
        self._budget = TokenBudget(chunk_tokens)
        self._use_tree = use_tree and takes_layouts(model)
        if use_tree and not self._use_tree:
            log.warning(
                "This %s model is judged one input at a time, which is slow. backend=vllm may batch it.",
                model.config.model_type,
            )
        self._cache_share = cache_tokens(model) / chunk_tokens if self._use_tree else 0  # it shrinks with the budget
        self._draft = NgramDraft()
        self._shared = TreeState(model)

    def stream(self, requests: Iterable[Request], watch: Sequence[int]) -> Iterator[tuple[int, Completion]]:
        taken: dict[int, _Job] = {}
        has_all = False

        def take() -> Iterator[_Job]:
            nonlocal has_all
            yield from (taken.setdefault(index, _Job(index, request)) for index, request in enumerate(requests))
            has_all = True

        fresh = take()
        decode = self._decode_together if self._use_tree else self._decode_alone
        finished = decode(fresh, watch)

        def start_over() -> None:
            nonlocal finished
            self._shared = TreeState(self._model)
            finished = decode(chain(list(taken.values()), fresh), watch)

        while job := self._budget.run(lambda _: next(finished, None), start_over):
            yield job.index, taken.pop(job.index).completion
        if not has_all:
            raise MemoryError  # it ran out while a request was being made, which ended the requests

    def _decode_together(self, jobs: Iterator[_Job], watch: Sequence[int]) -> Iterator[_Job]:
        chunk = self._budget.tokens
        batch = RunningBatch[_Job](self._model, min(chunk, _MOST_RUNNING), int(self._cache_share * chunk))
        fresh, preempted = _groups(jobs, chunk), deque[list[_Job]]()

        def step() -> Iterator[_Job]:
            preempted.extend(_groups(iter(batch.make_room()), chunk))
            return self._step(batch, watch)

        def admit(group: list[_Job]) -> Iterator[_Job]:
            inputs = [job.tokens for job in group]
            state = self._shared.continued(inputs)
            yield from self._decode_in_tree(state, group, watch)
            self._shared = state.pruned(inputs)
            for job in (job for job in group if not job.is_done):
                path = state.tree.path(job.node)
                while not batch.has_room(len(path), len(path) + job.room):
                    yield from step()
                batch.add(job, len(path), len(path) + job.room, state.recall(path))

        while (group := preempted.popleft() if preempted else next(fresh, None)) or batch.owners:
            yield from admit(group) if group else step()

    @torch.inference_mode()
    def _decode_in_tree(self, state: TreeState, jobs: list[_Job], watch: Sequence[int]) -> Iterator[_Job]:
        """Read the inputs, and write on for as long as an answer may be brief. Yields the jobs that finish."""
        tree, is_first = state.tree, True
        while jobs:
            trials = []
            for job in jobs:
                # A draft comes right after its input, so that they share a tile.
                nodes = [tree.add(job.tokens)[-1] if is_first else tree.grow(job.node, job.completion.tokens[-1])]
                for token in self._draft.guess(job.completion.tokens, job.room - 1):
                    nodes.append(tree.grow(nodes[-1], token))
                trials.append((job, nodes))
            pending = deque(sorted(trials, key=lambda trial: trial[1][-1]))
            steps: dict[int, _Step] = {}
            for computed, logits in state.advance({node for _, nodes in trials for node in nodes}, self._budget.tokens):
                steps.update(zip(computed, _steps(logits, watch), strict=True))
                while pending and pending[0][1][-1] in steps:
                    job, nodes = pending.popleft()
                    for job.node, guessed in zip_longest(nodes, (tree.tokens[node] for node in nodes[1:])):
                        if self._extend(job, steps[job.node]) or job.completion.tokens[-1] != guessed:
                            break
                    if job.is_done:
                        yield job
            jobs, is_first = [job for job in jobs if not job.is_done and job.may_be_brief], False

    @torch.inference_mode()
    def _step(self, batch: RunningBatch[_Job], watch: Sequence[int]) -> Iterator[_Job]:
        jobs = batch.owners
        steps = _steps(batch.step([job.completion.tokens[-1] for job in jobs]), watch)
        for at in reversed(range(len(jobs))):
            if self._extend(jobs[at], steps[at]):
                yield jobs[at]
                batch.remove(at)

    def _decode_alone(self, jobs: Iterator[_Job], watch: Sequence[int]) -> Iterator[_Job]:
        for job in jobs:
            inputs = torch.tensor([job.request.tokens], device=self._model.device)
            output = self._model.generate(
                input_ids=inputs,
                attention_mask=torch.ones_like(inputs),
                max_new_tokens=job.request.max_new_tokens,
                stopping_criteria=[partial(_has_enough, job.request)],
                output_logits=True,
                return_dict_in_generate=True,
            )
            for step in _steps(torch.cat(output.logits).float(), watch):
                if self._extend(job, step):
                    break
            yield job

    def _extend(self, job: _Job, step: _Step) -> bool:
        """Add a token to the job's completion, and return whether it is finished."""
        (token, logprobs), completion, is_enough = step, job.completion, job.request.is_enough
        completion.tokens.append(token)
        completion.logprobs.append(logprobs)
        has_ended = token in self._stop_tokens or (is_enough is not None and is_enough(completion.tokens))
        completion.cut_off = not has_ended and job.room <= 0
        job.is_done = has_ended or completion.cut_off
        if job.is_done:
            self._draft.learn(completion.tokens)
        return job.is_done


def _groups(jobs: Iterator[_Job], chunk_tokens: int) -> Iterator[list[_Job]]:
    """The jobs of each tree. They are taken a window at a time, and sorted within it."""
    while True:
        window, tokens = [], 0
        while tokens < _CHUNKS_PER_WINDOW * chunk_tokens and (job := next(jobs, None)):
            window.append(job)
            tokens += len(job.request.tokens)
        if not window:
            return
        for group in group_by_prefix([job.tokens for job in window], CHUNKS_PER_TREE * chunk_tokens):
            yield [window[index] for index in group]


def _has_enough(request: Request, tokens: Tensor, *_: Any, **__: Any) -> Tensor:
    enough = request.is_enough is not None and request.is_enough(tokens[0, len(request.tokens) :].tolist())
    return torch.tensor([enough], device=tokens.device)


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

    def sample(self, requests: Iterable[SampleRequest], temperature: float) -> Iterator[tuple[int, Sample]]:
        return enumerate(self._sample(request, temperature) for request in requests)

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
