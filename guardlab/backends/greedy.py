"""Greedy decoding with transformers: over a prefix tree where that is exact, and one by one elsewhere."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from guardlab.backends.habits import Habits
from guardlab.backends.memory import TokenBudget
from guardlab.backends.prefix_tree import group_by_prefix
from guardlab.backends.protocols import Completion, Request
from guardlab.backends.tree_attention import TreeState, exact_length

_CHUNKS_PER_TREE = 8  # bounds the memory held in keys and values

Step = tuple[int, dict[int, float]]  # the likeliest token, and the log-probabilities of the watched ones


class GreedyDecoder:
    def __init__(self, model: Any, stop_tokens: set[int], chunk_tokens: int, use_tree: bool) -> None:
        # A checkpoint's own settings may ask for sampling or a repetition penalty.
        model.generation_config = GenerationConfig(do_sample=False, eos_token_id=sorted(stop_tokens) or None)
        self._model = model
        self._stop_tokens = stop_tokens
        self._budget = TokenBudget(chunk_tokens)
        self._exact_length = exact_length(model) if use_tree else 0
        self._habits = Habits()
        self._forget()

    @torch.inference_mode()
    def complete(self, requests: Sequence[Request], watch: Sequence[int]) -> list[Completion]:
        in_tree = [len(request.tokens) + request.max_new_tokens <= self._exact_length for request in requests]
        for_tree = list(compress(requests, in_tree))
        together = iter(self._budget.spend(partial(self._decode_in_trees, for_tree, watch), self._forget))
        return [
            next(together) if shared else self._decode_alone(request, watch)
            for request, shared in zip(requests, in_tree, strict=True)
        ]

    def _forget(self) -> None:
        self._state = TreeState(self._model, self._budget.tokens)
        self._recent: list[Sequence[int]] = []

    def _decode_in_trees(self, requests: list[Request], watch: Sequence[int], chunk_tokens: int) -> list[Completion]:
        completions = [Completion() for _ in requests]
        for group in group_by_prefix([request.tokens for request in requests], _CHUNKS_PER_TREE * chunk_tokens):
            self._decode_together([(requests[index], completions[index]) for index in group], watch)
        return completions

    def _decode_together(self, jobs: list[tuple[Request, Completion]], watch: Sequence[int]) -> None:
        # The previous tree's first and last inputs hold the instructions and whatever else this one shares with it.
        # They stop short of the shortest input, whose last token must be computed to give logits.
        shortest = min(len(request.tokens) for request, _ in jobs)
        state = self._state = self._state.restarted([tokens[: shortest - 1] for tokens in self._recent])
        self._recent = []
        tips: list[tuple[Request, Completion, int | None]] = [(*job, None) for job in jobs]
        while tips:
            trials = []
            for request, completion, tip in tips:
                # A guess comes right after its input, so that one chunk need not attend to every input.
                nodes = [state.tree.add(request.tokens)[-1] if tip is None else tip]
                for token in self._habits.guess(completion.tokens, request.max_new_tokens - len(completion.tokens) - 1):
                    nodes.append(state.tree.grow(nodes[-1], token))
                trials.append((request, completion, nodes))
            steps: dict[int, Step] = {}
            for computed, logits in state.advance({node for *_, nodes in trials for node in nodes}):
                steps.update(zip(computed, _steps(logits, watch), strict=True))
            tips = []
            for request, completion, nodes in trials:
                for node, guessed in zip(nodes, [*(state.tree.tokens[node] for node in nodes[1:]), None], strict=True):
                    if self._extend(request, completion, steps[node]):
                        self._habits.learn(completion.tokens)
                        break
                    if completion.tokens[-1] != guessed:
                        tips.append((request, completion, state.tree.grow(node, completion.tokens[-1])))
                        break
        self._recent = [jobs[0][0].tokens, jobs[-1][0].tokens]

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

    def _extend(self, request: Request, completion: Completion, step: Step) -> bool:
        """Add a token, and say whether the completion is over."""
        token, logprobs = step
        completion.tokens.append(token)
        completion.logprobs.append(logprobs)
        if token in self._stop_tokens or (request.is_enough is not None and request.is_enough(completion.tokens)):
            return True
        completion.cut_off = len(completion.tokens) >= request.max_new_tokens
        return completion.cut_off


def _steps(logits: Tensor, watch: Sequence[int]) -> list[Step]:
    watched = (logits[:, list(watch)] - logits.logsumexp(-1, keepdim=True)).tolist()
    best = logits.argmax(-1).tolist()
    return [(token, dict(zip(watch, row, strict=True))) for token, row in zip(best, watched, strict=True)]
