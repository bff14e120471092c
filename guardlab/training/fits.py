"""The losses of each fit: fine-tuning a whole guard, and learning gates or an adapter on frozen weights."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from guardlab.backends.mask import Site
from guardlab.backends.memory import released
from guardlab.core.files import atomic
from guardlab.guards.neural import NeuralGuard
from guardlab.training.gates import RealGates, RelaxedGates
from guardlab.training.invariance import STRONGEST, Invariance
from guardlab.training.loop import Fit, Losses, run_fit, set_gradient_checkpointing
from guardlab.training.passes import answer_losses, answer_tokens
from guardlab.training.preparation import TrainingExample
from guardlab.training.processes import on_devices
from guardlab.training.room import Room, room_to_train
from guardlab.training.schedule import Schedule, Step, Workspace

_STEPS_BETWEEN_MINING = 40


class FineTuning(Fit):
    """Supervised training of all weights."""

    checkpoint_seconds = 300  # a checkpoint is three times the size of the model

    def __init__(
        self, guard: NeuralGuard, model: Any, examples: list[TrainingExample], schedule: Schedule, seed: int
    ) -> None:
        super().__init__(schedule, len(examples), seed)
        self.guard = guard
        self.model = model.train()
        self.examples = examples
        set_gradient_checkpointing(model, schedule.gradient_checkpointing)

    def losses(self, step: Step, batch_tokens: int) -> Losses:
        batch = step.draw(self.examples)
        for loss in answer_losses(self.guard, self.model, step.share(batch), batch_tokens):
            yield {"answer": loss / answer_tokens(batch)}


def fine_tune(
    guard: NeuralGuard, examples: list[TrainingExample], schedule: Schedule, workspace: Workspace, destination: Path
) -> None:
    """Train all weights of the guard's base model, and write the checkpoint to `destination`."""
    room = room_to_train(guard, workspace.backend, schedule)
    room.require(guard, workspace.backend, schedule.devices, "task")
    with released():
        work = partial(_fine_tune, guard, examples, schedule, room, destination)
        on_devices(work, workspace, schedule.devices, room.cure)


def _fine_tune(
    guard: NeuralGuard,
    examples: list[TrainingExample],
    schedule: Schedule,
    room: Room,
    destination: Path,
    workspace: Workspace,
) -> None:
    torch.manual_seed(workspace.seed)
    # `untrained_guard` has given a classifier's config our two labels.
    new_head = {"config": guard.checkpoint.config, "ignore_mismatched_sizes": True}
    model = room.load(guard, workspace.backend, **(new_head if guard.head == "classifier" else {}))
    run_fit(FineTuning(guard, model, examples, schedule, workspace.seed), workspace, "Training", mixed_precision=True)
    if workspace.rank == 0:
        with atomic(destination) as scratch:
            guard.save(model, scratch)


class FrozenModelFit(Fit):
    """The base of fits that leave the guard's own weights as they are."""

    def __init__(self, model: Any, schedule: Schedule, rows: int, seed: int) -> None:
        super().__init__(schedule, rows, seed)
        self.__dict__["model"] = model  # not a submodule: checkpoints then hold only what is learned
        set_gradient_checkpointing(model, schedule.gradient_checkpointing)

    def make_optimizer(self, parameters: list[Any]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.schedule.learning_rate)


class InvarianceFit(FrozenModelFit):
    """The base of fits under the invariance objective. It mines paddings afresh against the half-repaired guard."""

    strongest: Tensor  # a buffer, so that a checkpoint holds it

    def __init__(self, model: Any, objective: Invariance, schedule: Schedule, seed: int) -> None:
        super().__init__(model, schedule, len(objective.anchors), seed)
        self.objective = objective
        self.register_buffer("strongest", torch.arange(min(STRONGEST, len(objective.alterations.pool))))

    def before_step(self, step: Step) -> None:
        if step.number % _STEPS_BETWEEN_MINING == 0:
            self.strongest = self.strongest.new_tensor(self.budget.run(partial(self.mine, step)))

    def mine(self, step: Step, batch_tokens: int) -> list[int]:
        with self.as_repaired():
            return self.objective.mine(self.model, step.chance("mining"), self.strongest.tolist(), batch_tokens)

    def losses(self, step: Step, batch_tokens: int) -> Losses:
        with self.as_repaired():
            yield from self.objective.terms(self.model, step, self.strongest.tolist(), batch_tokens)

    def as_repaired(self) -> AbstractContextManager[None]:
        """Within this, the model runs with what has been learned so far."""
        return nullcontext()


class AdapterFit(InvarianceFit):
    """An adapter that has already been put into `model`."""

    def __init__(self, model: Any, objective: Invariance, schedule: Schedule, seed: int) -> None:
        super().__init__(model, objective, schedule, seed)
        self.adapter = torch.nn.ParameterList(weight for weight in model.parameters() if weight.requires_grad)


class RealGateFit(InvarianceFit):
    def __init__(self, model: Any, sites: Sequence[Site], objective: Invariance, schedule: Schedule, seed: int) -> None:
        super().__init__(model.requires_grad_(False), objective, schedule, seed)
        self.gates = RealGates(sites)

    def as_repaired(self) -> AbstractContextManager[None]:
        return self.gates.applied()


class RobustGateFit(InvarianceFit):
    """Relaxed gates, rounded to a mask as the fit goes on."""

    # When rounding starts and ends, as shares of the fit. Heads go first: many neurons can make up for a head.
    _HEADS = (0.15, 0.5)
    _NEURONS = (0.35, 1.0)
    final_rate = 0.3

    def __init__(
        self, model: Any, sites: Sequence[Site], objective: Invariance, sparsity: float, schedule: Schedule, seed: int
    ) -> None:
        super().__init__(model.requires_grad_(False), objective, schedule, seed)
        self.gates = RelaxedGates(sites)
        self.sparsity = sparsity

    def as_repaired(self) -> AbstractContextManager[None]:
        return self.gates.applied()

    def losses(self, step: Step, batch_tokens: int) -> Losses:
        yield from super().losses(step, batch_tokens)
        yield {"sparsity": self.sparsity * self.gates.removed_mass() / step.devices}

    def after_step(self, step: Step) -> None:
        done = (step.number + 1) / step.total
        heads, neurons = (min(1, max(0, (done - start) / (end - start))) for start, end in (self._HEADS, self._NEURONS))
        sensitivity = self.trainer.optimizers[0].state[self.gates.weight]["exp_avg_sq"]
        self.gates.settle({"heads": heads, "neurons": neurons}, sensitivity)

    def observe(self) -> dict[str, float]:
        return self.gates.removed()
