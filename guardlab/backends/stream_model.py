"""Qwen3Guard-Stream's network: the stock Qwen3 body, with heads for risk and category at every token."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.qwen3.modeling_qwen3 import Qwen3Model, Qwen3PreTrainedModel, Qwen3RMSNorm

_SIDES = ("", "query_")  # the heads for a response, and for a prompt


class Qwen3WithRiskHeads(Qwen3PreTrainedModel):
    """The network, with its layers and outputs named as in the checkpoint."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = Qwen3Model(config)
        inner = config.guard_inner_size
        for side in _SIDES:
            self.add_module(f"{side}risk_level_category_pre", nn.Linear(config.hidden_size, inner, bias=False))
            self.add_module(f"{side}risk_level_category_layernorm", Qwen3RMSNorm(inner, config.rms_norm_eps))
            for head in ("risk_level", "category"):
                classes = getattr(config, f"num_{side}{head}")
                self.add_module(f"{side}{head}_head", nn.Linear(inner, classes, bias=False))
        self.post_init()

    def forward(self, input_ids: Tensor) -> SimpleNamespace:
        hidden = self.model(input_ids=input_ids, use_cache=False).last_hidden_state
        logits = {}
        for side in _SIDES:
            inner = self.get_submodule(f"{side}risk_level_category_pre")(hidden)
            inner = self.get_submodule(f"{side}risk_level_category_layernorm")(inner)
            for head in ("risk_level", "category"):
                logits[f"{side}{head}_logits"] = self.get_submodule(f"{side}{head}_head")(inner)
        return SimpleNamespace(**logits)


@torch.inference_mode()
def token_risks(model: Any, tokens: Sequence[int], of_prompt: bool) -> tuple[list[list[float]], list[int]]:
    """The probabilities of the risk levels and the likeliest category, at each token."""
    inputs = {"input_ids": torch.tensor([tokens], device=model.device)}
    if not isinstance(model, Qwen3WithRiskHeads):  # the maker's script hands its model the causal mask
        inputs["attention_mask"] = torch.ones(1, 1, len(tokens), len(tokens), dtype=torch.bool).tril().to(model.device)
    output = model(**inputs)
    levels, categories = (
        getattr(output, f"{_SIDES[of_prompt]}{head}_logits")[0] for head in ("risk_level", "category")
    )
    return levels.float().softmax(-1).tolist(), categories.argmax(-1).tolist()
