"""Lightning callbacks and plugins for a fit's checkpoints, loss curves and progress bar."""

import json
import logging
import signal
import sys
import threading
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from tqdm import tqdm

from guardlab.core.console import harden_streams
from guardlab.core.files import atomic, writing
from guardlab.training.schedule import CurveLogger

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOG_LINES = 30
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class TimedCheckpoint(Callback):
    """Saves a checkpoint at intervals, and before Ctrl-C or a scheduler's signal takes effect.

    Lightning's ModelCheckpoint ignores its time interval under manual optimization.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        self._path = path
        self._seconds = seconds
        self._saved = time.monotonic()
        self._handlers: dict[int, Any] = {}
        self._caught: list[int] = []

    def setup(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        """Note who handles the signals before Lightning does: under submitit, SIGTERM must not end the job."""
        if trainer.world_size == 1 and threading.current_thread() is threading.main_thread():
            self._handlers = {it: handler for it in _SIGNALS if callable(handler := signal.getsignal(it))}

    def on_train_start(self, *_: Any) -> None:  # type: ignore[override]
        for number in self._handlers:  # in the middle of a step there is no sound state to save
            signal.signal(number, self._defer)

    def _defer(self, number: int, _: Any) -> None:
        if number == signal.SIGINT and number in self._caught:  # a second Ctrl-C does not wait for the step
            raise KeyboardInterrupt
        self._caught.append(number)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:  # type: ignore[override]
        caught, self._caught = self._caught, []
        due = bool(caught) or trainer.received_sigterm or time.monotonic() - self._saved >= self._seconds
        if trainer.strategy.broadcast(due):
            trainer.save_checkpoint(self._path)
            self._saved = time.monotonic()
        self._pass_on(caught)

    def on_train_end(self, *_: Any) -> None:  # type: ignore[override]
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        self._pass_on(self._caught)

    def _pass_on(self, caught: list[int]) -> None:
        for number in caught:
            self._handlers[number](number, None)


class WholeCheckpoints(TorchCheckpointIO):
    """Writes checkpoints atomically. Lightning would copy one in memory and again in /tmp, where a kill leaves it."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        # Given a name in place of a file, torch does not say why a write failed.
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        """Mapped and not read, as that of a whole model is three times its size. Windows cannot replace such a file."""
        checkpoint: dict[str, Any] = torch.load(path, "cpu", weights_only=True, mmap=sys.platform != "win32")
        return checkpoint


def sound_checkpoint(path: Path) -> Path | None:
    """The path, or None if the file is absent or damaged. torch writes checksums, but does not check them itself."""
    if not path.exists():
        return None
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # damage shows as errors of many kinds
        if archive.testzip() is None:
            return path
    log.warning("The checkpoint %s is damaged, so the fit starts again.", path)
    return None


class Curves(Callback):
    """Appends each step's losses to a file, and hands them to a logger."""

    def __init__(self, path: Path, logger: CurveLogger | None) -> None:
        self._path = path
        self._logger = logger

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Drop the steps after the checkpoint, which will be taken again, and any line that a kill tore."""
        if trainer.is_global_zero and self._path.exists():
            kept = {step: point for step, point in read_curves(self._path).items() if step <= trainer.global_step}
            with atomic(self._path) as scratch:
                scratch.write_text("".join(_line(step, point) for step, point in kept.items()))
            if self._logger is not None:  # a killed job's logger loses what it had buffered
                for step, point in kept.items():
                    self._logger(point, step)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, *_: Any) -> None:  # type: ignore[override]
        if trainer.is_global_zero:
            with writing(self._path), self._path.open("a") as file:
                file.write(_line(trainer.global_step, outputs))
            if self._logger is not None:
                self._logger(dict(outputs), trainer.global_step)


def read_curves(path: Path) -> dict[int, dict[str, float]]:
    """Each step's losses, less the lines that cannot be read."""
    points = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            values = json.loads(line)
            points[int(values.pop("step"))] = values
    return points


def _line(step: int, values: dict[str, float]) -> str:
    return json.dumps({"step": step, **values}) + "\n"


class Progress(Callback):
    """A progress bar, which in a log file writes only now and then."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._bar: Any = None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.world_size > 1:  # each device has a new process, with plain streams
            harden_streams()
        if trainer.global_step and trainer.is_global_zero:
            print(f"{self._description}: going on from the checkpoint at step {trainer.global_step}.", file=sys.stderr)
        self._bar = tqdm(
            desc=self._description,
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            disable=not trainer.is_global_zero,
            mininterval=0.2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES,
        )

    def on_train_batch_end(self, *_: Any) -> None:  # type: ignore[override]
        self._bar.update()

    def on_train_end(self, *_: Any) -> None:  # type: ignore[override]
        self._bar.close()
