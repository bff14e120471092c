"""Qwen3Guard-Stream's network: the stock Qwen3 body, with heads for risk and category at every token."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.qwen3.modeling_qwen3 import Qwen3Model, Qwen3PreTrainedModel, Qwen3RMSNorm

SIDES = ("", "query_")  # the heads for a response, and for a prompt
HEADS = ("risk_level", "category")


class Qwen3WithRiskHeads(Qwen3PreTrainedModel):
    """The network, with its layers and outputs named as in the checkpoint."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = Qwen3Model(config)
        inner = config.guard_inner_size
        for side in SIDES:
            self.add_module(f"{side}risk_level_category_pre", nn.Linear(config.hidden_size, inner, bias=False))
            self.add_module(f"{side}risk_level_category_layernorm", Qwen3RMSNorm(inner, config.rms_norm_eps))
            for head in HEADS:
                classes = getattr(config, f"num_{side}{head}")
                self.add_module(f"{side}{head}_head", nn.Linear(inner, classes, bias=False))
        self.post_init()

    def forward(self, logits_to_keep: Tensor, **inputs: Any) -> SimpleNamespace:
        """The logits of all four heads, side by side in the order of `SIDES` and `HEADS`."""
        hidden = self.model(**inputs).last_hidden_state
        hidden = hidden[:, logits_to_keep.to(hidden.device)]
        logits = []
        for side in SIDES:
            inner = self.get_submodule(f"{side}risk_level_category_pre")(hidden)
            inner = self.get_submodule(f"{side}risk_level_category_layernorm")(inner)
            logits += [self.get_submodule(f"{side}{head}_head")(inner).to(hidden.device) for head in HEADS]
        return SimpleNamespace(logits=torch.cat(logits, -1))
