"""A model's head in float32. bfloat16 holds a logit of 20 in steps of 0.125, which ties scores and flips verdicts."""

from typing import Any

import torch
from torch import Tensor, nn

_SLICE = 2**22  # weights that are converted at a time


def head_modules(model: Any) -> list[nn.Module]:
    """The modules with weights that turn the last hidden states into logits."""
    if model.can_generate():
        parts = [model.get_output_embeddings()]
    else:
        body = model.base_model
        beside = [] if body is model else [child for child in model.children() if child is not body]
        parts = [getattr(body, "pooler", None), *beside]
    modules = (module for part in parts if isinstance(part, nn.Module) for module in part.modules())
    return [module for module in modules if list(module.parameters(recurse=False))]


def use_float32_head(model: Any) -> None:
    """Compute the head in float32, also under autocast. Its matrices stay as they are stored, and tied."""
    for module in head_modules(model):
        if type(module) is nn.Linear and type(module.weight) is nn.Parameter:
            module.__class__ = Float32Linear
            if "_old_forward" in vars(module):  # on several devices, accelerate calls the method that it found
                module._old_forward = module.__class__.forward.__get__(module)
        elif all(weight.ndim == 1 for weight in module.parameters()):  # a norm
            module.float().register_forward_pre_hook(_as_float32)


def _as_float32(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return inputs[0].float(), *inputs[1:]


class Float32Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        with torch.autocast("cpu" if input.is_meta else input.device.type, enabled=False):
            if self.weight.dtype == torch.float32:
                product = rows.float() @ self.weight.T
            else:
                product = _Product.apply(rows, self.weight)
        product = product.view(*input.shape[:-1], self.out_features)
        return product if self.bias is None else product + self.bias.float()


class _Product(torch.autograd.Function):
    """Rows times 16-bit weights, in float32. Autograd's own would keep a float32 copy of the weights for backward."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        if not len(rows):  # most passes over a long input read no token
            return rows.new_empty(0, len(weight), dtype=torch.float32)
        if rows.dtype == weight.dtype and _keeps_float32_sums(weight.device):
            return torch.mm(rows, weight.T, out_dtype=torch.float32)
        exact, step = rows.float(), max(1, _SLICE // weight.shape[1])
        product = exact.new_empty(len(rows), len(weight))
        for start in range(0, len(weight), step):
            product[:, start : start + step] = exact @ weight[start : start + step].float().T
        return product

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = ctx.saved_tensors
        gradient = gradients[0].to(weight.dtype)  # as precise as the gradients of the layers below
        return (
            (gradient @ weight).to(rows.dtype) if ctx.needs_input_grad[0] else None,
            gradient.T @ rows.to(weight.dtype) if ctx.needs_input_grad[1] else None,
        )


def _keeps_float32_sums(device: torch.device) -> bool:
    """cuBLAS sums 16-bit products in float32 anyway, and from Ampere on can hand those sums over unrounded."""
    return device.type == "cuda" and not torch.version.hip and torch.cuda.get_device_capability(device)[0] >= 8
