"""The layers that quantize weights alone."""

import pytest
import torch
from torch import nn

from guardlab.backends import low_bit
from guardlab.backends.low_bit import Int4Linear, Int8Linear
from tests.backends.test_devices import devices


@devices
@pytest.mark.parametrize("rows", [1, 3, 200])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("kind", "error"), [(Int8Linear, 0.01), (Int4Linear, 0.08)])
@torch.no_grad()
def test_a_layer_is_near_its_floats(kind, error, dtype, rows, device):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(256, 64), 100 * torch.randn(2, rows, 256)
    layer.weight[:, :32] = 0  # as a mask leaves them
    expected = layer(inputs)
    rounded = kind(layer.to(dtype)).to(device)
    found = rounded(inputs.to(device, dtype))
    assert found.dtype == dtype
    assert (found.cpu() - expected).norm() < error * expected.norm()
    assert not rounded.weight[:, :32].any()


@pytest.mark.parametrize(("kind", "codes"), [(Int8Linear, [-128, -51, 13, 75, 127]), (Int4Linear, [-8, -3, 1, 4, 7])])
@torch.no_grad()
def test_weights_are_rounded_as_when_saved_guards_were_measured(kind, codes):
    layer = nn.Linear(32, 1)
    layer.weight.zero_()[0, :5] = torch.tensor([-1, -0.4, 0.1, 0.59, 1]) * (codes[-1] + 0.5)
    assert kind(layer).weight[0, :5].tolist() == codes


@torch.no_grad()
def test_cudas_kernel_gets_its_arguments_in_the_form_that_torch_documents(monkeypatch):
    calls = []

    def multiply(rows, packed, group, scales_and_zeros):
        calls.append(len(rows))
        assert scales_and_zeros.is_contiguous()
        codes = torch.stack([packed >> 4, packed & 15], -1).flatten(1).to(torch.int32)
        tiles = torch._convert_weight_to_int4pack_for_cpu(codes, 1)
        return torch._weight_int4pack_mm_for_cpu(rows, tiles, group, scales_and_zeros)  # CUDA's twin

    layer, inputs = Int4Linear(nn.Linear(256, 64)), torch.randn(2, 100, 256)
    expected = layer(inputs)
    monkeypatch.setattr(low_bit, "_has_int4_kernel", lambda rows: True)
    monkeypatch.setattr(torch, "_convert_weight_to_int4pack", lambda packed, tiles: packed)
    monkeypatch.setattr(torch, "_weight_int4pack_mm", multiply)
    torch.testing.assert_close(layer(inputs[:, :3]), expected[:, :3], atol=1e-4, rtol=0)
    torch.testing.assert_close(layer(inputs), expected)
    assert calls == [6]
