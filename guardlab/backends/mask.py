"""A model's attention heads and MLP neurons, and the mask that says which of them a repair keeps."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError, refuse_later_format
from guardlab.core.files import atomic

FORMAT = "1"

UnitKind = Literal["heads", "neurons"]

# A unit is a slice of the input of an output projection. Experts of a mixture have other names, and so get no gates.
_DECODER = {"heads": r"layers\.(\d+)\.self_attn\.o_proj", "neurons": r"layers\.(\d+)\.(?:mlp|feed_forward)\.down_proj"}
_ENCODER = {"heads": r"layer\.(\d+)\.attention\.output\.dense", "neurons": r"layer\.(\d+)\.output\.dense"}
_FAMILIES = {
    **dict.fromkeys(
        ("llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "granite", "llama4_text"), _DECODER
    ),
    **dict.fromkeys(("mixtral", "qwen2_moe", "qwen3_moe", "granitemoe", "gpt_oss"), _DECODER),
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "deberta", "deberta-v2"), _ENCODER),
}


@dataclass(frozen=True)
class Site:
    """The heads or the neurons of one layer, with the projection through which they enter the residual stream."""

    kind: UnitKind
    layer: int
    projection: nn.Linear
    count: int

    @property
    def name(self) -> str:
        return f"{self.kind}.{self.layer}"

    @property
    def width(self) -> int:
        """The input columns per unit, taken from the projection: head size need not be hidden size / heads."""
        return self.projection.in_features // self.count


def require_unit_map(config: Any) -> dict[str, str]:
    """The patterns of the module names of this architecture's projections. An unknown one is refused."""
    family = config.get_text_config().model_type
    if family not in _FAMILIES:
        raise InputError(
            f"guardlab cannot locate the heads and neurons of a {family!r} model. It knows: {', '.join(_FAMILIES)}. "
            "Use intervention=threshold or intervention=strip_cues, which work on any guard."
        )
    return _FAMILIES[family]


def find_sites(model: Any) -> list[Site]:
    patterns = require_unit_map(model.config)
    heads = model.config.get_text_config().num_attention_heads
    kinds: tuple[UnitKind, ...] = ("heads", "neurons")
    return [
        Site(kind, int(match[1]), module, heads if kind == "heads" else module.in_features)
        for kind in kinds
        for name, module in model.named_modules()
        if "vision" not in name and (match := re.search(rf"(?:^|\.){patterns[kind]}$", name))
    ]


@dataclass(frozen=True)
class Mask:
    """The units to keep. It is saved as a small file that is tied to the weights that it was fitted on."""

    keep: dict[str, Tensor]  # a boolean per unit, under names such as "heads.3" and "neurons.3"

    def save(self, path: Path, checkpoint: Checkpoint) -> None:
        metadata = {"guardlab_mask": FORMAT, "model": checkpoint.name, "weights_sha256": checkpoint.weights_digest}
        data = save({name: keep.cpu().clone() for name, keep in self.keep.items()}, metadata)
        with atomic(path) as scratch:
            scratch.write_bytes(_in_fixed_order(data))

    @classmethod
    def load(cls, path: Path, checkpoint: Checkpoint) -> Self:
        cure = "Give the mask.safetensors of a run folder."
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                if (found := metadata.get("guardlab_mask", "")) != FORMAT:
                    refuse_later_format(path, {"format": found.isdecimal() and int(found[:9])}, int(FORMAT))
                    raise InputError(f"{path} is not a guardlab mask of format {FORMAT}. {cure}")
                keep = {name: file.get_tensor(name).bool() for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path} cannot be read as a mask ({error}). {cure}") from error
        if metadata.get("weights_sha256") != checkpoint.weights_digest:
            raise InputError(
                f"{path} was fitted on other weights ({metadata.get('model')}) than those of {checkpoint.name}. "
                "Load it with those weights, or fit a mask for these."
            )
        return cls(keep)

    def __and__(self, other: "Mask") -> "Mask":
        """The mask that removes what either does."""
        both = {name: keep & other.keep[name] for name, keep in self.keep.items() if name in other.keep}
        return Mask(self.keep | other.keep | both)

    @torch.no_grad()
    def fold(self, model: Any) -> None:
        """Zero the projection columns of every removed unit."""
        sites = {site.name: site for site in find_sites(model)}
        for name, keep in self.keep.items():
            if name not in sites or keep.shape != (sites[name].count,):
                raise InputError(f"The mask's {name!r} does not fit this model. Fit the mask again.")
            weight = sites[name].projection.weight
            weight[:, ~keep.to(weight.device).repeat_interleave(sites[name].width)] = 0

    def removed(self, kind: str) -> int:
        return sum(int((~keep).sum()) for name, keep in self.keep.items() if name.startswith(kind))

    def total(self, kind: str) -> int:
        return sum(len(keep) for name, keep in self.keep.items() if name.startswith(kind))

    def layer_map(self) -> list[dict[str, Any]]:
        nothing = torch.ones(0, dtype=torch.bool)
        rows = []
        for layer in sorted({int(name.partition(".")[2]) for name in self.keep}):
            heads, neurons = (self.keep.get(f"{kind}.{layer}", nothing) for kind in ("heads", "neurons"))
            rows.append(
                {
                    "layer": layer,
                    "heads": len(heads),
                    "heads_removed": int((~heads).sum()),
                    "removed_heads": (~heads).nonzero().flatten().tolist(),
                    "neurons": len(neurons),
                    "neurons_removed": int((~neurons).sum()),
                }
            )
        return rows


def _in_fixed_order(data: bytes) -> bytes:
    """The file with its header sorted. safetensors shuffles the metadata, and a mask's sha256 is in cache keys."""
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8:end]), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + data[end:]
