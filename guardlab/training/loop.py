"""The one training loop: a LightningModule whose subclasses say only what the losses are."""

import logging
import warnings
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor, distributed
from torch.utils.data import DataLoader

from guardlab.backends.cpu_kernels import use_bfloat16
from guardlab.backends.memory import TokenBudget
from guardlab.core.errors import InputError
from guardlab.core.files import clear_scratch
from guardlab.training.callbacks import Curves, Progress, TimedCheckpoint, WholeCheckpoints, sound_checkpoint
from guardlab.training.processes import add_up
from guardlab.training.room import checkpoints_gradients
from guardlab.training.schedule import Schedule, Step, Workspace

Losses = Generator[dict[str, Tensor], None, None]


class Fit(lightning.LightningModule):
    """The base of all fits. A subclass registers what it learns as parameters, and keeps frozen weights out."""

    model: Any
    budget: TokenBudget  # `run_fit` sets it
    checkpoint_seconds = 30
    warm_up = 0.06  # share of the steps
    final_rate = 0.0  # share of the learning rate to which it falls

    def __init__(self, schedule: Schedule, rows: int, seed: int) -> None:
        super().__init__()
        # Each pass goes backward before the next is computed. That bounds the memory and, with gradient
        # checkpointing, recomputes a branch under its own gates.
        self.automatic_optimization = False
        self.schedule = schedule
        self.total_steps = schedule.steps(rows)
        self.seed = seed

    def before_step(self, step: Step) -> None:
        """Called once a step, while `losses` starts again if the memory runs out."""

    def losses(self, step: Step, batch_tokens: int) -> Losses:
        """Yield each pass's part of the weighted loss terms. Its gradient is taken while the generator waits."""
        yield from ()

    def observe(self) -> dict[str, float]:
        """Figures to plot beside the losses."""
        return {}

    def after_step(self, step: Step) -> None:
        """Called once the parameters have been updated."""

    def make_optimizer(self, parameters: list[Any]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, self.schedule.learning_rate, fused=True)

    @property
    def learned(self) -> list[Tensor]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def on_fit_start(self) -> None:
        if self.model.device.type == "cpu":
            use_bfloat16(self.model)
        if self.trainer.world_size > 1:  # unlike devices may have drawn unlike values
            for parameter in self.learned:
                distributed.broadcast(parameter.data, 0)

    def configure_optimizers(self) -> Any:
        return self.make_optimizer(self.learned)

    def training_step(self, _: Any) -> dict[str, float]:  # type: ignore[override]
        rank, devices = self.global_rank, self.trainer.world_size
        step = Step(self.global_step, self.total_steps, self.seed, self.schedule.batch_size, rank, devices)
        optimizer: Any = self.optimizers()
        optimizer.zero_grad()
        self.before_step(step)
        values = self.budget.run(partial(self.accumulate, step), optimizer.zero_grad)
        if devices > 1:
            values = add_up(self.learned, values)
        torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = self._learning_rate(step)
        optimizer.step()
        self.after_step(step)
        return {f"loss/{name}": value for name, value in values.items()} | self.observe()

    def accumulate(self, step: Step, batch_tokens: int) -> dict[str, float]:
        """Add this device's part of the step's gradient to the parameters', and return its part of each loss."""
        torch.manual_seed(step.chance(f"dropout/{step.rank}").getrandbits(32))
        values: dict[str, float] = {}
        with closing(self.losses(step, batch_tokens)) as losses:  # an error must not leave a branch's gates in place
            for terms in losses:
                total = torch.stack(list(terms.values())).sum()
                if not total.isfinite():
                    raise InputError(f"The loss is not finite at step {step.number}. Lower the learning rate.")
                total.backward()
                values |= {name: values.get(name, 0.0) + term.item() for name, term in terms.items()}
        return values

    def _learning_rate(self, step: Step) -> float:
        """The rate at this step: a linear warm-up times a linear decay."""
        rise = min(1, (step.number + 1) / max(1, self.warm_up * step.total))
        return self.schedule.learning_rate * rise * (1 - (1 - self.final_rate) * step.number / step.total)


def set_gradient_checkpointing(model: Any, wanted: bool | None) -> None:
    """Turn it on if it is wanted or, for None, if the model is large."""
    if checkpoints_gradients(model, wanted):
        model.gradient_checkpointing_enable({"use_reentrant": False})
        model.disable_input_require_grads()  # not needed without reentrance
        for module in model.modules():
            if getattr(module, "gradient_checkpointing", False):
                module.training = True  # layers checkpoint only in this mode; their dropout stays as it was


class _InPlace(SingleDeviceStrategy):
    """Leaves every tensor where it is, as a model may span devices. It knows its rank among a fit's processes."""

    def __init__(self, device: torch.device, rank: int, processes: int) -> None:
        super().__init__(device)
        self.global_rank, self.world_size = rank, processes

    @property
    def is_global_zero(self) -> bool:
        return self.global_rank == 0

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        sent = [obj]
        if self.world_size > 1:
            distributed.broadcast_object_list(sent, src)
        return sent[0]

    def model_to_device(self) -> None:
        """The back end has placed the model, and what is learned was made beside it."""

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        for optimizer, state in zip(self.optimizers, checkpoint["optimizer_states"], strict=True):
            optimizer.load_state_dict(state)  # each moment goes to its own parameter's device

    def teardown(self) -> None:
        """Lightning would copy the parameters and the optimizer's state into main memory."""


def run_fit(fit: Fit, workspace: Workspace, description: str, mixed_precision: bool = False) -> None:
    """Train `fit` in place, going on from the workspace's checkpoint if it has one. Call it within `on_devices`."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    if workspace.rank == 0:
        clear_scratch(workspace.folder)
    fit.budget, device = TokenBudget(workspace.backend.tokens_per_batch()), fit.model.device
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=1,
            strategy=_InPlace(device, workspace.rank, fit.schedule.devices),
            # Not SLURM's, under which Lightning would expect a task per device and requeue the job itself.
            plugins=[LightningEnvironment(), WholeCheckpoints()],
            precision="bf16-mixed" if mixed_precision and workspace.backend.dtype == "bfloat16" else "32-true",
            max_steps=fit.total_steps,
            max_epochs=-1,
            use_distributed_sampler=False,
            callbacks=[
                Curves(workspace.curves, workspace.log_curves),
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
