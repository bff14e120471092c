"""Running Qwen3Guard-Stream's network, for the risk at each judged token."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from guardlab.backends.memory import TokenBudget
from guardlab.backends.placement import CHUNKS_PER_TREE
from guardlab.backends.prefix_tree import TreeState
from guardlab.backends.stream_model import HEADS, SIDES, Qwen3WithRiskHeads
from guardlab.backends.trie import group_by_prefix

StreamInput = tuple[Sequence[int], int, bool]  # the tokens, the first that is judged, and whether they are a prompt
Risks = tuple[list[list[float]], list[int]]  # at each judged token: the levels' probabilities, and the category


class RiskReader:
    """Runs the network over a prefix tree, so that a row's variants and a chat's pieces share their start."""

    def __init__(self, model: Any, chunk_tokens: int) -> None:
        self.model = model
        self._budget = TokenBudget(chunk_tokens)
        self._shared = TreeState(model)

    @torch.inference_mode()
    def risks(self, inputs: Sequence[StreamInput]) -> list[Risks]:
        if not isinstance(self.model, Qwen3WithRiskHeads):
            return [self._by_makers_code(*one) for one in inputs]
        return self._budget.run(partial(self._in_trees, inputs))

    def _in_trees(self, inputs: Sequence[StreamInput], chunk_tokens: int) -> list[Risks]:
        widths = [getattr(self.model.config, f"num_{side}{head}") for side in SIDES for head in HEADS]
        found: dict[int, Risks] = {}
        for group in group_by_prefix([tokens for tokens, _, _ in inputs], CHUNKS_PER_TREE * chunk_tokens):
            own = [inputs[index] for index in group]
            state = self._shared.continued([tokens[: first + 1] for tokens, first, _ in own])
            paths = [state.tree.add(tokens)[first:] for tokens, first, _ in own]
            logits = torch.empty(len(state.tree), sum(widths))
            for nodes, computed in state.advance(set().union(*paths), chunk_tokens):
                logits[nodes] = computed.cpu()
            self._shared = state.pruned([tokens for tokens, _, _ in own])
            for index, path, (_, _, of_prompt) in zip(group, paths, own, strict=True):
                heads = logits[path].split(widths, -1)
                found[index] = _read(*(heads[2:] if of_prompt else heads[:2]))
        return [found[index] for index in range(len(inputs))]

    def _by_makers_code(self, tokens: Sequence[int], first: int, of_prompt: bool) -> Risks:
        device = self.model.device
        mask = torch.ones(1, 1, len(tokens), len(tokens), dtype=torch.bool, device=device).tril()  # as its script does
        output = self.model(input_ids=torch.tensor([tokens], device=device), attention_mask=mask)
        return _read(*(getattr(output, f"{SIDES[of_prompt]}{head}_logits")[0, first:] for head in HEADS))


def _read(levels: Tensor, categories: Tensor) -> Risks:
    return levels.float().softmax(-1).tolist(), categories.argmax(-1).tolist()
