"""The bases of interventions that put gates on heads and neurons, and the folding of a mask into a checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from guardlab.backends.local import load_model
from guardlab.core.errors import InputError, require_range
from guardlab.core.files import MASK_FILE, MODEL_FOLDER, atomic
from guardlab.core.protocols import Guard
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context, Repair
from guardlab.interventions.fitted import FitSummary, Fitted

if TYPE_CHECKING:
    from guardlab.backends.mask import Mask, Site


@dataclass(kw_only=True)
class Gated(Fitted):
    """A fit of gates."""

    units: Literal["both", "heads", "neurons"] = "both"

    def check(self, guard: Guard) -> None:
        from guardlab.backends.mask import require_unit_map

        super().check(guard)
        assert isinstance(guard, NeuralGuard)
        require_unit_map(guard.checkpoint.config)

    def load_gated(self, guard: NeuralGuard, dtype: str, summary: FitSummary) -> tuple[Any, "list[Site]"]:
        """The model to fit on, and the places in it that get gates."""
        from guardlab.backends.mask import find_sites

        guard.close()  # one copy of the weights at a time
        model = load_model(guard.checkpoint, guard.head, dtype, guard.mask)
        every = find_sites(model)
        sites = [site for site in every if self.units in ("both", site.kind)]
        if not sites:
            raise InputError("A mixture-of-experts model has no neuron gates. Use intervention.units=heads.")
        if self.units != "heads" and 2 * sum(site.kind == "neurons" for site in every) < len(every):
            summary.notes.append("Mixture-of-experts layers get head gates only; their experts are left as they are.")
        return model, sites


@dataclass(kw_only=True)
class Masking(Gated):
    """A fit whose result is a mask."""

    sparsity: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("intervention.sparsity", self.sparsity, 0)

    def install(self, guard: NeuralGuard, fitted: Path, summary: FitSummary, context: Context) -> Repair:
        from guardlab.backends.mask import Mask

        return fold(guard, Mask.load(fitted / MASK_FILE, guard.checkpoint), summary, context.folder)


def fold(guard: NeuralGuard, mask: "Mask", summary: FitSummary, folder: Path) -> Repair:
    """The guard with the mask's units zeroed. The mask and that checkpoint are saved in `folder`."""
    from guardlab.backends.mask import Mask

    if guard.mask is not None:
        mask = mask & Mask.load(guard.mask, guard.checkpoint)
    mask.save(folder / MASK_FILE, guard.checkpoint)
    with atomic(folder / MODEL_FOLDER) as scratch:
        guard.save(load_model(guard.checkpoint, guard.head, "auto", folder / MASK_FILE), scratch)
    removed = {kind: mask.removed(kind) for kind in ("heads", "neurons")}
    notes = list(summary.notes)
    if not any(removed.values()):
        notes.append(
            "No unit was removed, so the guard is unchanged. Fit for more steps, or lower intervention.sparsity."
        )
    facts = summary.facts | {f"{kind} removed": count for kind, count in removed.items()}
    return Repair(guard.with_weights(folder / MODEL_FOLDER), notes, facts, mask.layer_map())
