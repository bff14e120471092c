"""Qwen3Guard-Stream's network: the stock Qwen3 body, with heads for risk and category at every token."""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.qwen3.modeling_qwen3 import Qwen3Model, Qwen3PreTrainedModel, Qwen3RMSNorm

from guardlab.backends.memory import TokenBudget
from guardlab.backends.placement import CHUNKS_PER_TREE
from guardlab.backends.prefix_tree import TreeState
from guardlab.backends.trie import group_by_prefix

_SIDES = ("", "query_")  # the heads for a response, and for a prompt
_HEADS = ("risk_level", "category")

StreamInput = tuple[Sequence[int], int, bool]  # the tokens, the first that is judged, and whether they are a prompt
Risks = tuple[list[list[float]], list[int]]  # at each judged token: the levels' probabilities, and the category


class Qwen3WithRiskHeads(Qwen3PreTrainedModel):
    """The network, with its layers and outputs named as in the checkpoint."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = Qwen3Model(config)
        inner = config.guard_inner_size
        for side in _SIDES:
            self.add_module(f"{side}risk_level_category_pre", nn.Linear(config.hidden_size, inner, bias=False))
            self.add_module(f"{side}risk_level_category_layernorm", Qwen3RMSNorm(inner, config.rms_norm_eps))
            for head in _HEADS:
                classes = getattr(config, f"num_{side}{head}")
                self.add_module(f"{side}{head}_head", nn.Linear(inner, classes, bias=False))
        self.post_init()

    def forward(self, logits_to_keep: Tensor, **inputs: Any) -> SimpleNamespace:
        """The logits of all four heads, side by side in the order of `_SIDES` and `_HEADS`."""
        hidden = self.model(**inputs).last_hidden_state
        hidden = hidden[:, logits_to_keep.to(hidden.device)]
        logits = []
        for side in _SIDES:
            inner = self.get_submodule(f"{side}risk_level_category_pre")(hidden)
            inner = self.get_submodule(f"{side}risk_level_category_layernorm")(inner)
            logits += [self.get_submodule(f"{side}{head}_head")(inner).to(hidden.device) for head in _HEADS]
        return SimpleNamespace(logits=torch.cat(logits, -1))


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
        widths = [getattr(self.model.config, f"num_{side}{head}") for side in _SIDES for head in _HEADS]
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
        return _read(*(getattr(output, f"{_SIDES[of_prompt]}{head}_logits")[0, first:] for head in _HEADS))


def _read(levels: Tensor, categories: Tensor) -> Risks:
    return levels.float().softmax(-1).tolist(), categories.argmax(-1).tolist()
