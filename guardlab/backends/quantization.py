"""Weight-only quantization. Activations stay exact, so a score never depends on the rest of its batch."""

import logging
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError, require_choice

log = logging.getLogger(__name__)

_LIBRARIES = {"int8": "torchao", "int4": "torchao", "nf4": "bitsandbytes"}
_INT4_GROUP = 32


class Quantization:
    def __init__(self, level: str = "none") -> None:
        require_choice("quant", level, ("none", *_LIBRARIES, "fp8"))
        if level in _LIBRARIES and find_spec(_LIBRARIES[level]) is None:
            raise InputError(f'quant={level} needs {_LIBRARIES[level]}. In the checkout, run: pip install ".[quant]"')
        self.level = level

    def describe(self) -> dict[str, str]:
        """The level and its library's version, for the cache key: another version may round differently."""
        library = _LIBRARIES.get(self.level)
        return {"quant": self.level, **({library: version(library)} if library else {})}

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

    def apply(self, model: Any) -> None:
        """Quantize the linear layers of the model's body, leaving its output head as it is. Call `check` first."""
        if self.level == "none":
            return
        self.require_local()
        self._check_layers(model)
        if self.level == "nf4":
            _to_nf4(model.base_model)
            return
        import torch
        from torchao.quantization import Int8WeightOnlyConfig, IntxWeightOnlyConfig, PerGroup, quantize_

        if self.level == "int8":
            quantize_(model.base_model, Int8WeightOnlyConfig())
            return
        int4 = torch.int4  # type: ignore[attr-defined]  # missing from torch's stubs
        quantize_(model.base_model, IntxWeightOnlyConfig(weight_dtype=int4, granularity=PerGroup(_INT4_GROUP)))

    def _check_layers(self, model: Any) -> None:
        from torch import nn

        widths = [layer.in_features for layer in model.base_model.modules() if isinstance(layer, nn.Linear)]
        if not widths:
            raise InputError(
                f"quant={self.level} would change nothing, as a {model.config.model_type} model has no ordinary "
                "linear layers. Use quant=none."
            )
        if self.level == "int4" and any(width % _INT4_GROUP for width in widths):
            raise InputError(f"quant=int4 needs layer widths that divide by {_INT4_GROUP}. Use quant=int8.")
        if any(".experts." in name and weight.ndim == 3 for name, weight in model.named_parameters()):
            log.warning("quant=%s leaves this model's experts, most of its weights, at full precision.", self.level)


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


def _to_nf4(body: Any) -> None:
    # It warns of each optional kernel that it lacks.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    from bitsandbytes.nn import Linear4bit, Params4bit
    from torch import nn

    # Not subclasses, such as routers: they compute something else.
    for name in [name for name, layer in body.named_modules() if type(layer) is nn.Linear]:
        layer = body.get_submodule(name)
        packed = Linear4bit(
            layer.in_features, layer.out_features, False, layer.weight.dtype, False, quant_type="nf4", device="meta"
        )
        # The first move packs the weights. Made here, it gives every device the same ones.
        weight: Any = Params4bit(layer.weight.data, compress_statistics=False, quant_type="nf4", module=packed)
        packed.weight, packed.bias = weight.to("cpu"), layer.bias
        # That kernel rounds activations to bfloat16, which turns batching noise into shifts of the score.
        packed.support_avx512bf16_for_cpu = False
        body.set_submodule(name, packed.eval())
