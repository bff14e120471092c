"""The bases of interventions that put gates on heads and neurons, and the folding of a mask into a checkpoint."""

import random
import shutil
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from guardlab.backends.local import load_model
from guardlab.backends.memory import TokenBudget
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
    from guardlab.training.loop import Fit

Build = Callable[[Any, "list[Site]"], "Fit"]  # makes a fit of a model and its sites; it must pickle

_PAIRS, _MOST_READ = 64, 512  # the training texts that the units' effects are measured on, and looked for among


@dataclass(kw_only=True)
class Gated(Fitted):
    """A fit of gates."""

    units: Literal["both", "heads", "neurons"] = "both"

    def check_kind(self, guard: Guard) -> None:
        from guardlab.backends.mask import require_unit_map

        super().check_kind(guard)
        assert isinstance(guard, NeuralGuard)
        require_unit_map(guard.checkpoint.config)

    def parameters_learned(self, skeleton: Any) -> int:
        return sum(site.count for site in self.sites(skeleton, []))

    def changed_weights(self, skeleton: Any) -> list[Any]:
        from guardlab.backends.mask import find_sites

        return [site.projection.weight for site in find_sites(skeleton)]

    def sites(self, model: Any, notes: list[str]) -> "list[Site]":
        """The places in the model that get gates. It adds to `notes`."""
        from guardlab.backends.mask import find_sites

        every = find_sites(model)
        sites = [site for site in every if self.units in ("both", site.kind)]
        if not sites:
            raise InputError("A mixture-of-experts model has no neuron gates. Use intervention.units=heads.")
        if self.units != "heads" and 2 * sum(site.kind == "neurons" for site in every) < len(every):
            notes.append("Mixture-of-experts layers get head gates only; their experts are left as they are.")
        return sites

    @abstractmethod
    def keep(self, fit: Any, guard: NeuralGuard, folder: Path, summary: FitSummary) -> None:
        """Write what the finished fit has learned into `folder`, and add to `summary`."""

    def fit_gates(
        self, build: Build, guard: NeuralGuard, context: Context, workspace: Workspace, summary: FitSummary
    ) -> FitSummary:
        """Run the fit that `build` makes, and leave each unit's share in the cues' effect in the workspace too."""
        work = partial(self._learn, build, guard, self._cued_pairs(guard, context), summary)
        return self.on_devices(guard, workspace, work)

    def _learn(
        self, build: Build, guard: NeuralGuard, pairs: "list[Pair]", summary: FitSummary, model: Any, own: Workspace
    ) -> FitSummary:
        from safetensors.torch import save_file

        from guardlab.training.effects import unit_effects
        from guardlab.training.loop import run_fit

        fit = build(model, sites := self.sites(model, summary.notes))
        if pairs and own.rank == 0:
            effects = TokenBudget(own.backend.tokens_per_batch()).run(partial(unit_effects, guard, model, sites, pairs))
            with atomic(own.folder / EFFECTS_FILE) as scratch:
                save_file(effects, scratch, {"rows": str(len(pairs))})
        run_fit(fit, own, "Fitting gates")
        if own.rank == 0:
            self.keep(fit, guard, own.folder, summary)
        return summary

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

    def saved_dtype(self, guard: NeuralGuard) -> str:
        return "auto"  # zeros are exact in any, so the weights stay as they are stored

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

    guard.close()  # one copy of the weights at a time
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
