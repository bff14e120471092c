"""`intervention=lora`: a low-rank adapter, fitted so that paddings no longer move the guard's score."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from guardlab.core.errors import require_range
from guardlab.core.files import MODEL_FOLDER, atomic
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context, Repair
from guardlab.interventions.fitted import FitSummary
from guardlab.interventions.invariance import InvarianceRepair
from guardlab.training.room import linear_weights
from guardlab.training.schedule import Workspace

if TYPE_CHECKING:
    from guardlab.training.invariance import Invariance

_ADAPTER = "adapter"


@dataclass(kw_only=True)
class Lora(InvarianceRepair):
    rank: int = 8
    learning_rate: float = 2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("intervention.rank", self.rank, 1)

    def parameters_learned(self, skeleton: Any) -> int:
        return self.rank * sum(sum(it.shape) for it in linear_weights(skeleton))

    def changed_weights(self, skeleton: Any) -> list[Any]:
        return linear_weights(skeleton)

    def fit(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> FitSummary:
        objective, summary = self.objective(guard, context)
        summary.facts["adapter parameters"] = self.on_devices(guard, workspace, partial(self._learn, objective))
        return summary

    def _learn(self, objective: "Invariance", model: Any, workspace: Workspace) -> int:
        import torch
        from peft import LoraConfig, get_peft_model

        from guardlab.training.fits import AdapterFit
        from guardlab.training.loop import run_fit

        torch.manual_seed(workspace.seed)
        adapted = get_peft_model(model, LoraConfig(r=self.rank, lora_alpha=2 * self.rank, target_modules="all-linear"))
        fit = AdapterFit(model.eval(), objective, self.schedule, workspace.seed)  # peft has changed `model` in place
        run_fit(fit, workspace, "Fitting the adapter")
        if workspace.rank == 0:
            with atomic(workspace.folder / _ADAPTER) as scratch:
                adapted.save_pretrained(str(scratch), save_embedding_layers=False)
        return sum(weight.numel() for weight in fit.adapter)

    def install(self, guard: NeuralGuard, fitted: Path, summary: FitSummary, context: Context) -> Repair:
        from peft import PeftModel

        # peft adds one layer's update at a time in float32, so each weight is rounded once.
        adapted = PeftModel.from_pretrained(self.load_to_install(guard), fitted / _ADAPTER, torch_device="cpu")
        with atomic(context.folder / MODEL_FOLDER) as scratch:
            guard.save(adapted.merge_and_unload(), scratch)
        return Repair(guard.with_weights(context.folder / MODEL_FOLDER), summary.notes, summary.facts)
