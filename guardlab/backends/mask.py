"""Which heads and neurons a repair keeps, as a small file tied to the weights that it was fitted on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.units import find_sites
from guardlab.core.errors import InputError, refuse_later_format
from guardlab.core.files import atomic

FORMAT = "1"


@dataclass(frozen=True)
class Mask:
    keep: dict[str, Tensor]  # a boolean per unit, under names such as "heads.3" and "neurons.3"

    def save(self, path: Path, checkpoint: Checkpoint) -> None:
        metadata = {"guardlab_mask": FORMAT, "model": checkpoint.name, "weights_sha256": checkpoint.weights_digest}
        with atomic(path) as scratch:
            save_file({name: keep.cpu().clone() for name, keep in self.keep.items()}, scratch, metadata)

    @classmethod
    def load(cls, path: Path, checkpoint: Checkpoint) -> Self:
        """Read a mask, refusing one that belongs to other weights."""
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
