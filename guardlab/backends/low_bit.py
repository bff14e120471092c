"""Linear layers that hold their weights in 8 or 4 bits, on any device, and leave their inputs as they are."""

from typing import Any

import torch
from torch import Tensor, nn

INT4_GROUP = 32
_FEW_ROWS = 128  # CUDA's 4-bit kernel is made for decoding: it reads the weights again for every 16 rows
_INNER_TILES = 8  # of 16 columns each, in that kernel's layout


class QuantizedLinear(nn.Linear):
    """Stands in for a linear layer, and keeps no reference to its weights."""

    codes: Tensor
    scales: Tensor

    def __init__(self, layer: nn.Linear, **buffers: Tensor) -> None:
        nn.Module.__init__(self)
        self.in_features, self.out_features, self.bias = layer.in_features, layer.out_features, layer.bias
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)
        self.eval()

    @property
    def weight(self) -> Any:  # type: ignore[override]
        """The weights as floats, made anew each time. Some models read them without calling the layer."""
        return self.dequantized()

    def dequantized(self) -> Tensor:
        raise NotImplementedError


class Int8Linear(QuantizedLinear):
    """One scale for each output."""

    def __init__(self, layer: nn.Linear) -> None:
        codes, scales = _rounded(layer.weight.detach(), 8, torch.float32)
        super().__init__(layer, codes=codes, scales=scales)

    def dequantized(self) -> Tensor:
        return self.codes.to(self.scales.dtype).mul_(self.scales)

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype == torch.float16:  # sums of unscaled codes would overflow it
            return super().forward(input)
        product = nn.functional.linear(input, self.codes.to(input.dtype)) * self.scales[:, 0]
        return product if self.bias is None else product + self.bias


class Int4Linear(QuantizedLinear):
    """Two weights to a byte, the first in its high half, and one scale for each group of them."""

    def __init__(self, layer: nn.Linear) -> None:
        codes, scales = _rounded(layer.weight.detach().unflatten(1, (-1, INT4_GROUP)), 4, layer.weight.dtype)
        halves = (codes.flatten(1) + 8).to(torch.uint8)
        super().__init__(layer, codes=halves[:, ::2] << 4 | halves[:, 1::2], scales=scales)

    def dequantized(self) -> Tensor:
        # Read as little-endian 16-bit numbers, these are each byte's halves in turn. A stack takes far longer.
        wide = self.codes.to(torch.int16)
        halves = (wide >> 4).bitwise_or_(wide.bitwise_and_(15).mul_(256)).view(torch.int8).sub_(8)
        return halves.unflatten(1, (-1, INT4_GROUP)).to(self.scales.dtype).mul_(self.scales).flatten(1)

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        fits = self.in_features % (16 * _INNER_TILES) == 0 and self.out_features % 8 == 0
        if not (fits and 0 < len(rows) <= _FEW_ROWS and _has_int4_kernel(rows)):
            return super().forward(input)
        # Tiled for each call, as torch cannot read its tiles back for the passes that have many rows.
        tiles = torch._convert_weight_to_int4pack(self.codes, _INNER_TILES)
        scales_and_zeros = nn.functional.pad(self.scales.transpose(0, 1), (0, 1)).contiguous()
        product = torch._weight_int4pack_mm(rows.contiguous(), tiles, INT4_GROUP, scales_and_zeros)
        product = product.view(*input.shape[:-1], self.out_features)
        return product if self.bias is None else product + self.bias


def _has_int4_kernel(rows: Tensor) -> bool:
    is_nvidia = rows.is_cuda and not torch.version.hip
    return is_nvidia and rows.dtype == torch.bfloat16 and torch.cuda.get_device_capability(rows.device)[0] >= 8


def _rounded(weight: Tensor, bits: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Signed codes, and a scale for each run of them along the last dimension. `dtype` is that of the division.

    Saved guards were measured with exactly this rounding.
    """
    half = 2 ** (bits - 1)
    scales = (weight.abs().amax(-1, keepdim=True) / (half - 0.5)).clamp_min(torch.finfo(torch.float32).eps)
    codes = (weight * scales.to(dtype).reciprocal()).nan_to_num_()  # in float16, zeros have an infinite factor
    return codes.round_().clamp_(-half, half - 1).to(torch.int8), scales
