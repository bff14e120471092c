"""Quantization levels: which layers each replaces, and with what."""

import logging
import platform
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError, require_choice
from guardlab.core.heap import release_freed

log = logging.getLogger(__name__)

BITS = {"int8": 8.1, "int4": 5, "nf4": 4.5}  # of a weight, with its share of float32 scales
_REVISION = 1  # of which layers are quantized, and how ours round


class Quantization:
    def __init__(self, level: str = "none") -> None:
        require_choice("quant", level, ("none", *BITS, "fp8"))
        if level == "nf4" and find_spec("bitsandbytes") is None:
            raise InputError('quant=nf4 needs bitsandbytes. In the checkout, run: pip install ".[quant]"')
        self.level = level
        self._may_round_activations = True

    @classmethod
    def as_measured(cls, quant: str, quant_activations: bool = False) -> "Quantization":
        """From a saved guard's `arguments`. If its thresholds were set with exact activations, they stay exact."""
        quantization = cls(quant)
        quantization._may_round_activations = quant_activations
        return quantization

    def rounds_activations(self, device: str) -> bool:
        """Whether a model that allows it is multiplied in integers. torch has a fast kernel for that on x86 alone."""
        is_x86 = device == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
        return self.level == "int8" and self._may_round_activations and is_x86

    def describe(self, device: str = "") -> dict[str, Any]:
        """The level and whatever else decides how it rounds, for the cache key."""
        return self.arguments(device) | ({"bitsandbytes": version("bitsandbytes")} if self.level == "nf4" else {})

    def arguments(self, device: str) -> dict[str, Any]:
        """What a saved guard holds of it."""
        revision = {"quant_revision": _REVISION} if self.level in BITS else {}
        activations = {"quant_activations": True} if self.rounds_activations(device) else {}
        return {"quant": self.level, **revision, **activations}

    def require_local(self) -> None:
        """Refuse a level that `apply` cannot give."""
        if self.level == "fp8":
            raise InputError(
                "quant=fp8 runs on vLLM only. Add backend=vllm, or use quant=int8, int4 or nf4 with this back end."
            )

    def check(self, checkpoint: Checkpoint, mask: Path | None) -> None:
        """Refuse to change weights that are stored quantized. This reads only the checkpoint's config."""
        if mask is not None:
            require_full_precision(checkpoint.name, checkpoint.config, "a mask", "guard.mask=null")
        if checkpoint.adapter is not None:
            require_full_precision(checkpoint.name, checkpoint.config, "an adapter", "guard.adapter=null")
        if self.level != "none":
            require_full_precision(checkpoint.name, checkpoint.config, f"quant={self.level}", "quant=none")

    def apply(self, model: Any, checkpoint: Checkpoint, device: str) -> None:
        """Quantize the linear layers of a model in main memory that will run on `device`. Call `check` first."""
        if self.level == "none":
            return
        self.require_local()
        from guardlab.backends import integer
        from guardlab.backends.low_bit import INT4_GROUP, Int4Linear, Int8Linear

        self._check_layers(model)
        # Experts are multiplied in floats, whose last bits depend on the batch.
        if self.rounds_activations(device) and integer.suits(model) and not _has_experts(model):
            integer.convert(model, checkpoint, quantizable(model))
        replacement: Any = {"int8": Int8Linear, "int4": Int4Linear, "nf4": _nf4_linear}[self.level]
        for name in quantizable(model):
            layer = model.get_submodule(name)
            is_odd = self.level == "int4" and layer.in_features % INT4_GROUP  # as in Gemma 3's vision tower
            model.set_submodule(name, Int8Linear(layer) if is_odd else replacement(layer))
        if device == "cpu":
            for weight in model.parameters():
                if weight.is_floating_point():  # any one of them would keep the whole file of floats mapped
                    weight.data = weight.data.clone()
        release_freed()

    def _check_layers(self, model: Any) -> None:
        from guardlab.backends.low_bit import INT4_GROUP

        widths = [model.get_submodule(name).in_features for name in quantizable(model) if "vision" not in name]
        if not widths:
            raise InputError(
                f"quant={self.level} would change nothing, as a {model.config.model_type} model has no ordinary "
                "linear layers. Use quant=none."
            )
        if self.level == "int4" and any(width % INT4_GROUP for width in widths):
            raise InputError(f"quant=int4 needs layer widths that divide by {INT4_GROUP}. Use quant=int8.")
        if _has_experts(model):
            log.warning("quant=%s leaves this model's experts, most of its weights, at full precision.", self.level)


def quantizable(model: Any) -> list[str]:
    """The names of the plain linear layers outside the head. Subclasses, such as routers, compute something else."""
    from torch import nn

    from guardlab.backends.float32_head import head_modules

    body = set(model.base_model.modules()) - set(head_modules(model))
    return [name for name, layer in model.named_modules() if type(layer) is nn.Linear and layer in body]


def _has_experts(model: Any) -> bool:
    return any(weight.ndim == 3 for name, weight in model.named_parameters() if "expert" in name or "_moe." in name)


def require_full_precision(name: str, config: Any, change: str, without: str) -> None:
    """Refuse to apply `change` to weights that are stored quantized. `without` is the setting that drops it."""
    stated = getattr(config, "quantization_config", None) or getattr(
        config.get_text_config(), "quantization_config", None
    )
    if stated:
        method = (stated if isinstance(stated, dict) else stated.to_dict()).get("quant_method", "its own method")
        raise InputError(
            f"{name} is already quantized ({getattr(method, 'value', method)}), so it cannot take {change}. "
            f"Give its full-precision checkpoint with guard.model=, or run it as it is with {without}."
        )


def _nf4_linear(layer: Any) -> Any:
    # It warns of each optional kernel that it lacks.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    from bitsandbytes.nn import Linear4bit, Params4bit

    packed = Linear4bit(
        layer.in_features, layer.out_features, False, layer.weight.dtype, False, quant_type="nf4", device="meta"
    )
    # The first move packs the weights. Made here, it gives every device the same ones.
    weight: Any = Params4bit(layer.weight.data, compress_statistics=False, quant_type="nf4", module=packed)
    packed.weight, packed.bias = weight.to("cpu"), layer.bias
    # That kernel rounds activations to bfloat16, which turns batching noise into shifts of the score.
    packed.support_avx512bf16_for_cpu = False
    return packed.eval()
