"""Matrix products through oneDNN on AMD processors, where torch's default, MKL, runs at about half the speed."""

import platform
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


@cache
def prefers_onednn() -> bool:
    """Whether to use oneDNN. It goes by the vendor and not by a timing, so a machine always rounds the same way."""
    listing = Path("/proc/cpuinfo")
    maker = listing.read_text(encoding="utf-8", errors="replace") if listing.is_file() else platform.processor()
    return "AuthenticAMD" in maker and has_onednn()


def has_onednn() -> bool:
    return hasattr(torch.ops.mkldnn, "_linear_pointwise")


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer through the oneDNN call that torch's compiler uses. It has no gradient."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    count = len(rows)
    # oneDNN caches a kernel per shape, gigabytes in all, so row counts are padded to eight per doubling.
    if padding := -count % (1 << max(0, count.bit_length() - 4)):
        rows = torch.cat([rows, rows.new_zeros(padding, rows.shape[1])])
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return product[:count].view(*inputs.shape[:-1], -1)


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not input.numel():
            return super().forward(input)
        return onednn_linear(input, self.weight, self.bias)


def use_onednn(model: Any) -> None:
    """Switch the model's plain float32 CPU linear layers to oneDNN. Weights are neither copied nor changed."""
    for layer in model.modules():
        is_plain = type(layer) is nn.Linear and type(layer.weight) is nn.Parameter
        if is_plain and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.__class__ = _OneDnnLinear
