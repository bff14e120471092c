"""`intervention=lora`: a low-rank adapter, fitted so that paddings no longer move the guard's score."""

from dataclasses import dataclass
from pathlib import Path

from guardlab.backends.local import load_model
from guardlab.core.errors import require_range
from guardlab.core.files import MODEL_FOLDER, atomic
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context, Repair
from guardlab.interventions.fitted import FitSummary
from guardlab.interventions.invariance import InvarianceRepair
from guardlab.training.schedule import Workspace

_ADAPTER = "adapter"


@dataclass(kw_only=True)
class Lora(InvarianceRepair):
    rank: int = 8
    learning_rate: float = 2e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("intervention.rank", self.rank, 1)

    def fit(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> FitSummary:
        import torch
        from peft import LoraConfig, get_peft_model

        from guardlab.training.fits import AdapterFit
        from guardlab.training.loop import run_fit

        objective, summary = self.objective(guard, context)
        guard.close()
        model = load_model(guard.checkpoint, guard.head, workspace.dtype, guard.mask)
        torch.manual_seed(context.seed)
        adapted = get_peft_model(model, LoraConfig(r=self.rank, lora_alpha=2 * self.rank, target_modules="all-linear"))
        fit = AdapterFit(model.eval(), objective, self.schedule, context.seed)  # peft has changed `model` in place
        run_fit(fit, workspace, "Fitting the adapter")
        with atomic(workspace.folder / _ADAPTER) as scratch:
            adapted.save_pretrained(str(scratch), save_embedding_layers=False)
        summary.facts["adapter parameters"] = sum(weight.numel() for weight in fit.adapter)
        return summary

    def install(self, guard: NeuralGuard, fitted: Path, summary: FitSummary, context: Context) -> Repair:
        from peft import PeftModel

        # Merged in float32: in bfloat16, much of a small update would round away.
        model = load_model(guard.checkpoint, guard.head, "float32", guard.mask)
        with atomic(context.folder / MODEL_FOLDER) as scratch:
            guard.save(PeftModel.from_pretrained(model, fitted / _ADAPTER).merge_and_unload(), scratch)
        return Repair(guard.with_weights(context.folder / MODEL_FOLDER), summary.notes, summary.facts)
