"""int8 on an x86 processor: each token's activations are rounded too, and multiplied as integers.

Rounding magnifies noise. If one activation's last bit depends on the batch, it may round the other way, and a few
layers later the logits differ by as much as quantization moves them. So every step must give a token the same bits in
any batch. Integer sums do. Attention does once it is computed in float64, and activation functions once they are built
of operations that treat every place in a tensor alike.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import GELUTanh, NewGELUActivation, SiLUActivation

from guardlab.backends.attention import attend_in_float64, takes_layouts
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.cpu_kernels import on_few_shapes
from guardlab.backends.low_bit import QuantizedLinear
from guardlab.backends.packed import can_pack

# A model has its outliers in the same channels whatever it reads, so any ordinary text shows them.
_TEXT = (
    'The committee met on Tuesday, 14 May, and agreed: "We can\'t approve this plan." Why not? It costs $2,500 more '
    "than last year's!\n\nUser: How do I bake bread at home?\nAssistant: Mix flour, water and salt, then wait. "
    "I hope that you enjoy it."
)
_ZERO = 128  # activations are unsigned, as x86 multiplies unsigned bytes by signed ones
_TINY = 1e-20


class IntegerLinear(QuantizedLinear):
    """One scale for each output, and one for each token. `sample` holds typical inputs."""

    smoothing: Tensor
    zero_points: Tensor

    def __init__(self, layer: nn.Linear, sample: Tensor) -> None:
        weight = layer.weight.detach().float()
        smoothing = _smoothing(weight, sample)
        weight = weight / smoothing.where(smoothing > 0, 1)
        # Without VNNI, neighbours' products are added in 16 bits, and saturate if two codes sum to more than 128.
        pairs = weight[:, :-1:2] + weight[:, 1::2]
        scales = torch.maximum(weight.abs().amax(1), pairs.abs_().amax(1)).div_(127).clamp_min_(_TINY)
        codes = torch.ops.onednn.qlinear_prepack(weight.div_(scales[:, None]).round_().to(torch.int8), None)
        zero_points = torch.zeros(1, dtype=torch.long)
        super().__init__(layer, codes=codes, scales=scales, smoothing=smoothing, zero_points=zero_points)

    def dequantized(self) -> Tensor:
        return self.codes.to_dense().T * self.scales[:, None] * self.smoothing

    def forward(self, input: Tensor) -> Tensor:
        if not input.numel():
            return input.new_empty(*input.shape[:-1], self.out_features)
        # Each operation rounds once. A fused one may round otherwise at the end of a thread's share.
        rows = input.reshape(-1, self.in_features) * self.smoothing
        steps = rows.abs().amax(1, keepdim=True).div_(127).clamp_min_(_TINY)
        codes = rows.div_(steps).add_(_ZERO + 0.5).to(torch.int16).to(torch.uint8)  # faster than in one step
        product = on_few_shapes(self._product, codes) if _compiles_each_shape() else self._product(codes)
        product.mul_(steps)
        if self.bias is not None:
            product.add_(self.bias)
        return product.to(input.dtype).view(*input.shape[:-1], self.out_features)

    def _product(self, codes: Tensor) -> Tensor:
        weights = self.codes, self.scales, self.zero_points
        product: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            codes, 1.0, _ZERO, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product


@cache
def _compiles_each_shape() -> bool:
    """With AVX2 alone oneDNN has one kernel for all shapes, and padding would be wasted."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_f") or features.get("avx_vnni"))


def _smoothing(weight: Tensor, sample: Tensor) -> Tensor:
    """A factor for each input channel that shares its size evenly between activations and weights, as in SmoothQuant.

    Otherwise a few huge channels would leave the others of their token only a few steps.
    """
    rows = sample.reshape(-1, weight.shape[1]).double()
    rows = rows / rows.abs().amax(1, keepdim=True).clamp_min(_TINY)  # as each token has its own scale
    inputs = rows.square().mean(0).sqrt()
    weights = weight.square().sum(0, dtype=torch.float64).sqrt()
    # The floors keep a channel that is quiet on this text from being blown up on another.
    factors = ((weights + 0.1 * weights.mean()) / (inputs + 0.5 * inputs.mean()).clamp_min(_TINY)).sqrt()
    return factors.where(weights > 0, 0).float()  # what a mask removed must not set a token's scale


def suits(model: Any) -> bool:
    """Whether this model can be made to give a token the same bits in any batch. Each such family has a test."""
    return can_pack(model) or takes_layouts(model) or model.config.model_type == "modernbert"


def convert(model: Any, checkpoint: Checkpoint, names: Iterable[str]) -> None:
    """Replace those of the named linear layers that a text passes through, each as the text reaches it."""
    # A packed text has attention calls of its own. They are the same in any batch if every text is aligned alike in
    # memory, but DeBERTa's table of distances grows with the longest text.
    if not can_pack(model) or model.config.hidden_size % 16 or model.config.model_type == "deberta-v2":
        attend_in_float64(model)
    for name, module in list(model.named_modules()):
        if type(module) in _STEADY:
            model.set_submodule(name, _STEADY[type(module)]())
    waiting = {name: _Waiting(model.get_submodule(name)) for name in names}
    for name, it in waiting.items():
        model.set_submodule(name, it)
    tokens = checkpoint.tokenizer(_TEXT)["input_ids"][: checkpoint.positions]
    with torch.no_grad():
        model.base_model(input_ids=torch.tensor([tokens]))
    for name, it in waiting.items():
        model.set_submodule(name, it.layer)


class _Waiting(nn.Module):
    """Quantizes its layer on the first input, which frees the floats as the pass goes on."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, input: Tensor) -> Any:
        if not isinstance(self.layer, IntegerLinear):
            self.layer = IntegerLinear(self.layer, input)
        return self.layer(input)


class _Silu(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        return (input / input.float().neg().exp_().add_(1)).to(input.dtype)


# torch's own compute the last few numbers of a thread's share by another formula.
_STEADY: dict[type, Callable[[], nn.Module]] = {nn.SiLU: _Silu, SiLUActivation: _Silu, GELUTanh: NewGELUActivation}
