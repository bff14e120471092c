"""A fit's `Schedule`, its `Workspace`, and the rows that each `Step` gets."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TypeVar

from guardlab.backends.local import TransformersBackend
from guardlab.core.errors import require_range

Row = TypeVar("Row")
CurveLogger = Callable[[dict[str, float], int], None]


@dataclass(frozen=True)
class Schedule:
    """How long, how fast and on how many devices a fit runs."""

    epochs: int
    batch_size: int  # rows per step, over all devices
    learning_rate: float
    max_steps: int | None = None
    devices: int = 1
    gradient_checkpointing: bool | None = None  # by default, on for models of a billion parameters or more

    @classmethod
    def of(cls, settings: object) -> "Schedule":
        """The schedule in the like-named attributes of a task or an intervention."""
        return cls(**{setting.name: getattr(settings, setting.name) for setting in fields(cls)})

    def check(self, group: str) -> None:
        require_range(f"{group}.epochs", self.epochs, 1)
        require_range(f"{group}.devices", self.devices, 1)
        require_range(f"{group}.batch_size", self.batch_size, self.devices)
        require_range(f"{group}.learning_rate", self.learning_rate, 1e-12)
        if self.max_steps is not None:
            require_range(f"{group}.max_steps", self.max_steps, 1)

    def steps(self, rows: int) -> int:
        planned = self.epochs * math.ceil(rows / self.batch_size)
        return min(planned, self.max_steps or planned)


@dataclass(frozen=True)
class Workspace:
    """Where a fit runs. Running again with the same folder goes on from its last checkpoint."""

    folder: Path
    seed: int
    backend: TransformersBackend  # it gives the devices, the dtype and the tokens per pass
    log_curves: CurveLogger | None = None
    rank: int = 0  # of this process, where there is one for each device. Only the first writes

    @property
    def checkpoint(self) -> Path:
        """The fit's checkpoint file. It outlives the fit, so whoever saves the result removes it."""
        return self.folder / "fit.ckpt"

    @property
    def curves(self) -> Path:
        return self.folder / "curves.jsonl"


@dataclass(frozen=True)
class Step:
    """One step on one device. Its batch follows from seed and number, so resumed and distributed fits see the same."""

    number: int
    total: int
    seed: int
    batch_size: int
    rank: int = 0
    devices: int = 1

    def draw(self, rows: Sequence[Row], stream: str = "") -> list[Row]:
        """The batch: the rows go round in a fresh order each epoch."""
        start = self.number * self.batch_size
        places = [divmod(place, len(rows)) for place in range(start, start + self.batch_size)]
        orders = {
            epoch: random.Random(f"{self.seed}/{stream}/{epoch}").sample(range(len(rows)), len(rows))
            for epoch in {epoch for epoch, _ in places}
        }
        return [rows[orders[epoch][at]] for epoch, at in places]

    def choose(self, rows: Sequence[Row], cumulative_weights: Sequence[float]) -> list[Row]:
        """A batch that is drawn by weight."""
        return self.chance("rows").choices(rows, cum_weights=cumulative_weights, k=self.batch_size)

    def share(self, batch: Sequence[Row]) -> Sequence[Row]:
        """This device's rows. The devices' losses are added up, so a mean divides by the size of the whole batch."""
        return batch[self.rank :: self.devices]

    def chance(self, key: str) -> random.Random:
        return random.Random(f"{self.seed}/{self.number}/{key}")
