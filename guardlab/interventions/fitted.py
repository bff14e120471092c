"""Interventions that train on a guard's weights: each fit is made once, kept in the cache, and reused."""

import json
import logging
import shutil
import time
from abc import abstractmethod
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from guardlab.backends.local import TransformersBackend
from guardlab.backends.quantization import require_full_precision
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError
from guardlab.core.files import atomic, cache_dir
from guardlab.core.locks import exclusively
from guardlab.core.protocols import Guard
from guardlab.guards.neural import NeuralGuard
from guardlab.interventions.base import Context, Intervention, Repair
from guardlab.training.schedule import Schedule, Workspace

log = logging.getLogger(__name__)

_SUMMARY = "summary.json"  # written last, so it marks a finished fit
_REVISION = 3  # raise it when a fit's method changes, so that stored fits are not reused
_NOT_FITTED = ("cues", "unseen_per_row", "like")


@dataclass
class Summary:
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True)
class Fitted(Intervention):
    epochs: int
    batch_size: int
    learning_rate: float
    devices: int = 1
    gradient_checkpointing: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.schedule.check("intervention")

    @property
    def schedule(self) -> Schedule:
        return Schedule.of(self)

    def check(self, guard: Guard) -> None:
        super().check(guard)
        if not isinstance(guard, NeuralGuard):
            raise InputError(
                "This intervention changes a model's weights, and this guard has none. Use a guard such as "
                "guard=classifier guard.model=FOLDER, or intervention=threshold or intervention=strip_cues."
            )
        guard.require_replaceable_weights()
        require_full_precision(guard.checkpoint.name, guard.checkpoint.config, "a repair", "intervention=none")

    def apply(self, guard: Guard, context: Context) -> Repair:
        assert isinstance(guard, NeuralGuard)
        guard.close()
        # Fits see full precision, so that one serves every quantization level.
        local = guard.backend.unquantized() if isinstance(guard.backend, TransformersBackend) else TransformersBackend()
        exact = guard.with_backend(local)
        folder = cache_dir("fits") / self._key(exact, context)
        workspace = Workspace(folder, context.seed, local.device, local.dtype, context.log_curves)
        # Held until the fit has been read too, as a job with cache=false deletes it.
        with exclusively(folder.with_suffix(".lock"), "making or reading the same fit"):
            summary = self._fit_once(exact, context, workspace)
            workspace.checkpoint.unlink(missing_ok=True)
            return self.install(guard, folder, summary, context)

    @abstractmethod
    def fit(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> Summary:
        """Learn the repair, and leave it in the workspace's folder."""

    @abstractmethod
    def install(self, guard: NeuralGuard, fitted: Path, summary: Summary, context: Context) -> Repair:
        """Write the repaired checkpoint into the run folder."""

    def _fit_once(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> Summary:
        stored = workspace.folder / _SUMMARY
        if stored.is_file():
            if context.reuse and (summary := _intact_fit(workspace)):
                summary.notes.append("An earlier fit with the same guard, data and settings was reused.")
                return summary
            stored.unlink()  # first, so that a kill leaves no summary without its weights
            shutil.rmtree(workspace.folder, ignore_errors=True)
        started = time.monotonic()
        summary = self.fit(guard, context, workspace)
        summary.facts["seconds to fit"] = round(time.monotonic() - started)
        with atomic(stored) as scratch:
            scratch.write_text(json.dumps(asdict(summary) | {"sha256": _checksum(summary, workspace)}))
        return summary

    def _key(self, guard: NeuralGuard, context: Context) -> str:
        settings = {name: value for name, value in vars(self).items() if name not in _NOT_FITTED}
        rows = [
            (case.example.id, case.conversation, case.text, case.example.harmful.get("response"), case.example.refusal)
            for case in context.responses()
        ]
        return digest(_REVISION, self.fit.__qualname__, settings, self.wordings, context.seed, guard.fingerprint, rows)


def _intact_fit(workspace: Workspace) -> Summary | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads((workspace.folder / _SUMMARY).read_bytes())
        if stored["sha256"] == _checksum(summary := Summary(stored["notes"], stored["facts"]), workspace):
            return summary
    log.warning("The fit in %s is damaged or from an earlier version, so it is made again.", workspace.folder)
    return None


def _checksum(summary: Summary, workspace: Workspace) -> str:
    """Covers what the fit learned, and what is said about it."""
    folder = workspace.folder
    learned = {
        name.as_posix(): file_digest(path)
        for path in set(folder.rglob("*")) - {folder / _SUMMARY, workspace.checkpoint, workspace.curves}
        if path.is_file() and not (name := path.relative_to(folder)).parts[0].startswith(".")
    }
    return digest(asdict(summary), learned)
