"""The memory that a fit needs beside the model's weights, and the check that there is room before any work."""

from dataclasses import dataclass
from typing import Any

from guardlab.backends.local import TransformersBackend
from guardlab.core.errors import InputError
from guardlab.guards.neural import NeuralGuard
from guardlab.training.schedule import Schedule

_LARGE_MODEL = 10**9
_LEAST_TOKENS = 1024  # in a pass. Room for more is not asked for, as passes are halved until they fit
_FLOAT32 = 4


def checkpoints_gradients(model: Any, wanted: bool | None) -> bool:
    """Whether layers are computed again in the backward pass: if that is wanted or, for None, the model is large."""
    return bool(model.num_parameters() >= _LARGE_MODEL) if wanted is None else wanted


def linear_weights(model: Any) -> list[Any]:
    """The matrices of the model's layers, without the embeddings and the head."""
    body = model.base_model
    tables = {id(it.weight) for it in body.modules() if hasattr(it, "num_embeddings")}
    return [it for it in body.parameters() if it.ndim == 2 and id(it) not in tables]


@dataclass(frozen=True)
class Room:
    """What one process of a fit holds."""

    dtype: str
    extra: int  # bytes beside the weights
    cure: str  # a sentence on how to need less, without its full stop

    @classmethod
    def for_fit(
        cls, skeleton: Any, dtype: str, added: int | None, schedule: Schedule, batch_tokens: int, group: str
    ) -> "Room":
        """`added` counts the parameters that are learned on frozen weights. None trains the weights themselves."""
        # A gradient and Adam's two moments for each, in float32.
        learning = _FLOAT32 * (3 * skeleton.num_parameters() if added is None else 4 * added)
        states = sum(sum(it.shape) for it in linear_weights(skeleton))  # a token's, into and out of every matrix
        cures = []
        if checkpoints_gradients(skeleton, schedule.gradient_checkpointing):
            config = skeleton.config.get_text_config()
            states = states // config.num_hidden_layers + config.num_hidden_layers * config.hidden_size
        elif skeleton.supports_gradient_checkpointing:
            cures.append(f"{group}.gradient_checkpointing=true")
        if added is not None and dtype == "float32":
            cures.append("backend.dtype=bfloat16")
        if schedule.devices > 1:
            cures.append(f"{group}.devices=1 (one copy of the model, which may span several GPUs)")
        cures.append(f"a lower {'task' if added is None else 'guard'}.max_tokens")
        activations = _FLOAT32 * states * min(batch_tokens, _LEAST_TOKENS)
        return cls(dtype, learning + activations, f"Try {', '.join(cures)}, a smaller model, or more memory")

    def require(self, guard: NeuralGuard, backend: TransformersBackend, devices: int, group: str) -> None:
        if devices > 1 and backend.device != "cpu":
            import torch

            if devices > (present := torch.cuda.device_count() if backend.device.startswith("cuda") else 1):
                raise InputError(f"{group}.devices={devices} is more than the {present} here. Lower it to {present}.")
        backend.require_room(
            guard.checkpoint, guard.head, dtype=self.dtype, extra=self.extra, copies=devices, cure=self.cure
        )

    def load(self, guard: NeuralGuard, backend: TransformersBackend, **options: Any) -> Any:
        """The guard's model, on as many of the back end's devices as leave this room."""
        return backend.place(
            guard.checkpoint, guard.head, guard.mask, dtype=self.dtype, extra=self.extra, cure=self.cure, **options
        )


def room_to_train(guard: NeuralGuard, backend: TransformersBackend, schedule: Schedule) -> Room:
    """That of `task=train`, whose weights stay in float32."""
    skeleton = guard.checkpoint.skeleton(guard.head, "float32")
    return Room.for_fit(skeleton, "float32", None, schedule, backend.tokens_per_batch(), "task")
