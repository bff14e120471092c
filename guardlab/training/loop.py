"""The one training loop: a LightningModule whose subclasses say only what the losses are."""

import logging
import warnings
from collections.abc import Iterator
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor
from torch.utils.data import DataLoader

from guardlab.backends.cpu_kernels import use_bfloat16
from guardlab.backends.local import default_batch_tokens
from guardlab.core.errors import InputError
from guardlab.core.files import clear_scratch
from guardlab.training.callbacks import (
    Curves,
    Progress,
    TimedCheckpoint,
    WholeCheckpoints,
    read_curves,
    sound_checkpoint,
)
from guardlab.training.schedule import Schedule, Step, Workspace

_LARGE_MODEL = 10**9


class Fit(lightning.LightningModule):
    """The base of all fits. A subclass registers what it learns as parameters, and keeps frozen weights out."""

    model: Any
    checkpoint_seconds = 30
    warm_up = 0.06  # share of the steps
    final_rate = 0.0  # share of the learning rate to which it falls

    def __init__(self, schedule: Schedule, rows: int, seed: int) -> None:
        super().__init__()
        # Each loss goes backward before the next is computed: with gradient checkpointing, a branch must be
        # recomputed under its own gates.
        self.automatic_optimization = False
        self.schedule = schedule
        self.total_steps = schedule.steps(rows)
        self.seed = seed

    def losses(self, step: Step) -> Iterator[dict[str, Tensor]]:
        """Yield groups of weighted loss terms. Each group's gradient is taken while the generator waits."""
        yield from ()

    def observe(self) -> dict[str, float]:
        """Figures to plot beside the losses."""
        return {}

    def after_step(self, step: Step) -> None:
        """Called once the parameters have been updated."""

    def make_optimizer(self, parameters: list[Any]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, self.schedule.learning_rate, fused=True)

    @property
    def batch_tokens(self) -> int:
        return default_batch_tokens(self.device.type)

    def on_fit_start(self) -> None:
        self.model.to(self.device)
        if self.device.type == "cpu":
            use_bfloat16(self.model)

    def configure_optimizers(self) -> Any:
        return self.make_optimizer([parameter for parameter in self.parameters() if parameter.requires_grad])

    def training_step(self, _: Any) -> dict[str, float]:  # type: ignore[override]
        rank, devices = self.global_rank, self.trainer.world_size
        step = Step(self.global_step, self.total_steps, self.seed, self.schedule.batch_size, rank, devices)
        torch.manual_seed(step.chance(f"dropout/{step.rank}").getrandbits(32))
        optimizer: Any = self.optimizers()
        optimizer.zero_grad()
        values: dict[str, float] = {}
        for terms in self.losses(step):
            total = torch.stack(list(terms.values())).sum()
            if not total.isfinite():
                raise InputError(f"The loss is not finite at step {step.number}. Lower the learning rate.")
            self.manual_backward(total)
            values |= {f"loss/{name}": term.item() for name, term in terms.items()}
        torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = self._learning_rate(step)
        optimizer.step()
        self.after_step(step)
        return values | self.observe()

    def _learning_rate(self, step: Step) -> float:
        """The rate at this step: a linear warm-up times a linear decay."""
        rise = min(1, (step.number + 1) / max(1, self.warm_up * step.total))
        return self.schedule.learning_rate * rise * (1 - (1 - self.final_rate) * step.number / step.total)


def set_gradient_checkpointing(model: Any, wanted: bool | None) -> None:
    """Turn it on if it is wanted or, for None, if the model is large."""
    if wanted if wanted is not None else model.num_parameters() >= _LARGE_MODEL:
        model.gradient_checkpointing_enable({"use_reentrant": False})
        model.disable_input_require_grads()  # not needed without reentrance, and its hook cannot be pickled
        for module in model.modules():
            if getattr(module, "gradient_checkpointing", False):
                module.training = True  # layers checkpoint only in this mode; their dropout stays as it was


def run_fit(fit: Fit, workspace: Workspace, description: str, mixed_precision: bool = False) -> None:
    """Train `fit` in place, going on from the workspace's checkpoint if it has one."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    clear_scratch(workspace.folder)
    devices = fit.schedule.devices
    accelerator, _, index = workspace.device.partition(":")
    live = workspace.log_curves if devices == 1 else None  # a logger cannot follow into other processes
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator=accelerator,
            devices=[int(index)] if index and devices == 1 else devices,
            # Spawned, so that only the fit is repeated in each process, and not the whole command.
            strategy=DDPStrategy(start_method="spawn") if devices > 1 else "auto",
            # Not SLURM's, under which Lightning would expect a task per device and requeue the job itself.
            plugins=[LightningEnvironment(), WholeCheckpoints()],
            precision="bf16-mixed" if mixed_precision and workspace.dtype == "bfloat16" else "32-true",
            max_steps=fit.total_steps,
            max_epochs=-1,
            use_distributed_sampler=False,
            callbacks=[
                Curves(workspace.curves, live),
                TimedCheckpoint(workspace.checkpoint, fit.checkpoint_seconds),
                Progress(description),
            ],
            enable_checkpointing=False,
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=workspace.folder,
        )
        ticks: Any = range(fit.total_steps)
        try:
            trainer.fit(fit, DataLoader(ticks), ckpt_path=sound_checkpoint(workspace.checkpoint), weights_only=True)
        except SystemExit as stop:  # how Lightning passes on Ctrl-C and SIGTERM
            raise KeyboardInterrupt from stop
    if live is None and workspace.log_curves is not None:
        for step, values in read_curves(workspace.curves).items():
            workspace.log_curves(values, step)
