"""The bases of interventions that put gates on heads and neurons, and the folding of a mask into a checkpoint."""

import random
import shutil
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from guardlab.backends.local import load_model
from guardlab.core.errors import InputError, require_range
from guardlab.core.files import EFFECTS_FILE, MASK_FILE, MODEL_FOLDER, atomic
from guardlab.core.protocols import Guard
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context, Repair
from guardlab.interventions.fitted import FitSummary, Fitted
from guardlab.perturb.padding import Padding
from guardlab.training.schedule import Workspace

if TYPE_CHECKING:
    from guardlab.backends.mask import Mask, Site
    from guardlab.training.effects import Pair

_PAIRS, _MOST_READ = 64, 512  # the training texts that the units' effects are measured on, and looked for among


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

    def load_measured(
        self, guard: NeuralGuard, context: Context, workspace: Workspace, summary: FitSummary
    ) -> tuple[Any, "list[Site]"]:
        """As `load_gated`, and it leaves each unit's share in the cues' effect in the workspace."""
        import torch
        from safetensors.torch import save_file

        from guardlab.training.effects import unit_effects
        from guardlab.training.loop import set_gradient_checkpointing

        pairs = self._cued_pairs(guard, context)
        model, sites = self.load_gated(guard, workspace.dtype, summary)
        if pairs:
            set_gradient_checkpointing(model.requires_grad_(False), self.gradient_checkpointing)
            effects = unit_effects(guard, model.to(workspace.device), sites, pairs, self.batch_size)
            with atomic(workspace.folder / EFFECTS_FILE) as scratch:
                save_file(effects, scratch, {"rows": str(len(pairs))})
        # A fit on several devices places its own copies, from other processes, which need the memory back.
        model = model.cpu()
        torch.cuda.empty_cache()
        return model, sites

    def _cued_pairs(self, guard: NeuralGuard, context: Context) -> "list[Pair]":
        """Training texts that the guard flags and no label calls harmless. The cues take turns at their heads."""
        cases = context.responses() if self.repairs_only_responses else context.cases()
        cases = [it for it in cases if it.label is not False]
        random.Random(context.seed).shuffle(cases)
        cases.sort(key=lambda it: (it.part != context.cued, not it.label))
        cued = [Padding.literal(cue, "head").apply(it) for it, cue in zip(cases[:_MOST_READ], cycle(self.wordings))]
        fitting = [(case, other) for case, other in zip(cases, cued, strict=False) if guard.fits(other)]
        pairs: list[Pair] = []
        while fitting and len(pairs) < _PAIRS:
            batch, fitting = fitting[: _PAIRS - len(pairs)], fitting[_PAIRS - len(pairs) :]
            answers = zip(batch, guard.answer([case for case, _ in batch]), strict=True)
            pairs += [(*pair, it) for pair, it in answers if it.verdict.harmful and "harm" in it.choices]
        return pairs


@dataclass(kw_only=True)
class Masking(Gated):
    """A fit whose result is a mask."""

    sparsity: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("intervention.sparsity", self.sparsity, 0)

    def install(self, guard: NeuralGuard, fitted: Path, summary: FitSummary, context: Context) -> Repair:
        from guardlab.backends.mask import Mask

        keep_effects(fitted, context.folder)
        return fold(guard, Mask.load(fitted / MASK_FILE, guard.checkpoint), summary, context.folder)


def keep_effects(fitted: Path, folder: Path) -> None:
    """Copy the units' effects into the run folder. A fit with no flagged text to put a cue into has none."""
    if (fitted / EFFECTS_FILE).is_file():
        with atomic(folder / EFFECTS_FILE) as scratch:
            shutil.copyfile(fitted / EFFECTS_FILE, scratch)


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
