"""Faster matrix products on a CPU: oneDNN on AMD processors with AVX-512, and bfloat16 in fits."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_NARROWEST = 128  # a narrower layer gains nothing from bfloat16, and the output head should not be rounded


def prefers_onednn() -> bool:
    """Whether oneDNN is faster than torch's default, MKL. No timing decides, so a machine always rounds the same way.

    On an AMD processor with AVX-512, MKL is half as fast. With AVX2 alone both come near the processor's peak, and
    oneDNN then loses by the rows that it is padded with.
    """
    features = torch.cpu.get_capabilities()
    is_amd = features.get("sse4a")  # Intel's have no SSE4a, and a virtual machine may hide the maker's name
    return bool(is_amd and features.get("avx512_f")) and has_onednn()


def has_onednn() -> bool:
    return hasattr(torch.ops.mkldnn, "_linear_pointwise")


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer through the oneDNN call that torch's compiler uses. It has no gradient."""
    return on_few_shapes(lambda rows: torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], ""), inputs)


def on_few_shapes(product: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    rows = inputs.reshape(-1, inputs.shape[-1])
    count = len(rows)
    # oneDNN caches a kernel per shape, gigabytes in all, so row counts are padded to eight per doubling.
    if padding := -count % (1 << max(0, count.bit_length() - 4)):
        rows = torch.cat([rows, rows.new_zeros(padding, rows.shape[1])])
    return product(rows)[:count].view(*inputs.shape[:-1], -1)


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not input.numel():
            return super().forward(input)
        return onednn_linear(input, self.weight, self.bias)


def use_fastest_kernels(model: Any) -> None:
    """Give the model's float32 CPU layers this processor's fastest kernel. The benchmark's peers get it too."""
    if prefers_onednn():
        use_onednn(model)


def use_onednn(model: Any) -> None:
    """Switch the model's plain float32 CPU linear layers to oneDNN. Weights are neither copied nor changed."""
    for layer in model.modules():
        is_plain = type(layer) is nn.Linear and type(layer.weight) is nn.Parameter
        if is_plain and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.__class__ = _OneDnnLinear


class _Bfloat16Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight.bfloat16()
        product = on_few_shapes(lambda rows: nn.functional.linear(rows, weight), input.bfloat16()).float()
        return product if self.bias is None else product + self.bias


def use_bfloat16(model: Any) -> None:
    """For a fit on a CPU that has bfloat16 instructions: multiply in it, and keep the activations in float32.

    Frozen weights are rounded in place, so the model must not be saved unless all of them are trained.
    """
    if not torch.cpu.get_capabilities().get("avx512_bf16"):
        return
    head = model.get_output_embeddings()
    for layer in model.modules():
        is_plain = type(layer) is nn.Linear and layer is not head and layer.weight.dtype == torch.float32
        if is_plain and min(layer.weight.shape) >= _NARROWEST:
            layer.__class__ = _Bfloat16Linear
            if not layer.weight.requires_grad:
                layer.weight.data = layer.weight.data.bfloat16()
