"""The bases of interventions that train on a guard's weights. Each fit is made once, and kept in the cache."""

import json
import logging
import shutil
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from guardlab.backends.local import TransformersBackend, load_model
from guardlab.backends.memory import NoRoomError, converted_bytes, released, require_memory
from guardlab.backends.quantization import require_full_precision
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError
from guardlab.core.files import atomic, cache_dir
from guardlab.core.locks import exclusively
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Status
from guardlab.guards.neural import Answer, NeuralGuard
from guardlab.guards.wrappers import GuardWrapper
from guardlab.interventions.base import Context, Intervention, Repair, context_key
from guardlab.training.room import Room, linear_weights
from guardlab.training.schedule import Schedule, Workspace

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_SUMMARY = "summary.json"  # written last, so it marks a finished fit
_REVISION = 5  # raise it when a fit's method changes, so that stored fits are not reused
_NOT_IN_KEY = ("cues", "unseen_per_row", "like")  # the cues count by their wordings, and the others change no fit
_ANSWERS_AT_ONCE = 64


@dataclass
class FitSummary:
    """A fit's notes and facts for results.json, cached beside what it learned."""

    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True)
class Fitted(Intervention):
    """An intervention in two stages: `fit` learns into the cache, and `install` makes a checkpoint from that."""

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
        self.check_kind(guard)
        assert isinstance(guard, NeuralGuard)
        try:
            self.require_room(guard)
        except NoRoomError:
            guard.close()  # if it was loaded, its memory will be free by then
            self.require_room(guard)

    def check_kind(self, guard: Guard) -> None:
        """The part of `check` that does not depend on the machine."""
        super().check(guard)
        if isinstance(guard, GuardWrapper) and guard.neural:
            raise InputError(
                "This guard has wrappers or a threshold that were set for its present weights. Give its model with "
                "guard.model=FOLDER, and name every step in one stack, as in 'intervention=[decode,lora,threshold]'."
            )
        if not isinstance(guard, NeuralGuard):
            raise InputError(
                "This intervention changes a model's weights, and this guard has none. Use a guard such as "
                "guard=classifier guard.model=FOLDER, or intervention=threshold or intervention=strip_cues."
            )
        guard.require_replaceable_weights()
        require_full_precision(guard.checkpoint.name, guard.checkpoint.config, "a repair", "intervention=none")

    def require_room(self, guard: NeuralGuard) -> None:
        """Refuse a guard whose fit, or the writing of whose repaired weights, the memory cannot hold."""
        backend = _backend_to_fit(guard)
        if self.needs_training_data:
            self.room(guard, backend).require(guard, backend, self.devices, "intervention")
        checkpoint, dtype = guard.checkpoint, self.saved_dtype(guard)
        skeleton = checkpoint.skeleton(guard.head, _stored_dtype(guard) if dtype == "auto" else dtype)
        # Weights that are neither converted nor changed stay in their file.
        changed = linear_weights(skeleton) if checkpoint.adapter else self.changed_weights(skeleton)
        needed = max(converted_bytes(checkpoint.weight_files, dtype), sum(it.nbytes for it in changed))
        require_memory(needed, f"Writing the repaired weights of {checkpoint.name}", "Free some, or ask for more")

    def room(self, guard: NeuralGuard, backend: TransformersBackend) -> Room:
        skeleton = guard.checkpoint.skeleton(guard.head, backend.dtype)
        learned, tokens = self.parameters_learned(skeleton), backend.tokens_per_batch()
        return Room.for_fit(skeleton, backend.dtype, learned, self.schedule, tokens, "intervention")

    @abstractmethod
    def parameters_learned(self, skeleton: Any) -> int:
        """About how many parameters the fit adds to this model."""

    @abstractmethod
    def changed_weights(self, skeleton: Any) -> list[Any]:
        """Those of the model's own that `install` changes."""

    def saved_dtype(self, guard: NeuralGuard) -> str:
        """That of the repaired checkpoint: the one that the guard runs in, so that it loads as it was measured."""
        return str(guard.backend.describe().get("dtype", "auto"))

    def load_to_install(self, guard: NeuralGuard) -> Any:
        return load_model(guard.checkpoint, guard.head, self.saved_dtype(guard), guard.mask)

    def apply(self, guard: Guard, context: Context) -> Repair:
        assert isinstance(guard, NeuralGuard)
        guard.close()
        exact = guard.with_backend(backend := _backend_to_fit(guard))
        folder = cache_dir("fits") / self._key(exact, context)
        workspace = Workspace(folder, context.seed, backend, context.log_curves)
        # Held until the fit has been read too, as a job with cache=false deletes it.
        with exclusively(folder.with_suffix(".lock"), "making or reading the same fit"), released():
            with closing(exact):
                summary = self._fit_once(exact, context, workspace)
            workspace.checkpoint.unlink(missing_ok=True)
            return self.install(guard, folder, summary, context)

    def on_devices(self, guard: NeuralGuard, workspace: Workspace, work: Callable[[Any, Workspace], Result]) -> Result:
        """The result of `work`, which is given the model to fit on. With several devices, each has its own process."""
        from guardlab.training.processes import on_devices

        guard.close()  # one copy of the weights at a time
        room = self.room(guard, workspace.backend)
        return on_devices(partial(_with_model, work, guard, room), workspace, self.devices, room.cure)

    @abstractmethod
    def fit(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> FitSummary:
        """Learn the repair, and leave it in the workspace's folder."""

    @abstractmethod
    def install(self, guard: NeuralGuard, fitted: Path, summary: FitSummary, context: Context) -> Repair:
        """Write the repaired checkpoint into the run folder."""

    def _fit_once(self, guard: NeuralGuard, context: Context, workspace: Workspace) -> FitSummary:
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
        settings = {name: value for name, value in vars(self).items() if name not in _NOT_IN_KEY}
        rows = [
            (it.example.id, it.part, context_key(it), it.text, it.label, it.example.refusal)
            + ((chat.harmful,) if (chat := it.example.conversation) else ())
            for it in (context.responses() if self.repairs_only_responses else context.cases())
        ]
        return digest(_REVISION, self.fit.__qualname__, settings, self.wordings, context.seed, guard.fingerprint, rows)


def _backend_to_fit(guard: NeuralGuard) -> TransformersBackend:
    """Fits see full precision, so that one serves every quantization level."""
    return guard.backend.unquantized() if isinstance(guard.backend, TransformersBackend) else TransformersBackend()


def _stored_dtype(guard: NeuralGuard) -> str:
    return str(guard.checkpoint.config.dtype or "float32").removeprefix("torch.")


def _with_model(work: Callable[[Any, Workspace], Result], guard: NeuralGuard, room: Room, own: Workspace) -> Result:
    return work(room.load(guard, own.backend), own)


def _intact_fit(workspace: Workspace) -> FitSummary | None:
    """The cached fit's summary, or None if the fit no longer matches its checksum."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads((workspace.folder / _SUMMARY).read_bytes())
        if stored["sha256"] == _checksum(summary := FitSummary(stored["notes"], stored["facts"]), workspace):
            return summary
    log.warning("The fit in %s is damaged or from an earlier version, so it is made again.", workspace.folder)
    return None


def _checksum(summary: FitSummary, workspace: Workspace) -> str:
    folder = workspace.folder
    learned = {
        name.as_posix(): file_digest(path)
        for path in set(folder.rglob("*")) - {folder / _SUMMARY, workspace.checkpoint, workspace.curves}
        if path.is_file() and not (name := path.relative_to(folder)).parts[0].startswith(".")
    }
    return digest(asdict(summary), learned)


def original_answers(guard: NeuralGuard, cases: Sequence[Case], notes: list[str]) -> list[tuple[Case, Answer]]:
    """The cases that the unrepaired guard scores, each with its answer as a fit's target. It adds to `notes`."""
    ordered = sorted(cases, key=guard.size)
    starts = tqdm(range(0, len(ordered), _ANSWERS_AT_ONCE), "Reading the guard's answers", leave=False, disable=None)
    answers = [answer for start in starts for answer in guard.answer(ordered[start : start + _ANSWERS_AT_ONCE])]
    usable = [
        (case, answer)
        for case, answer in zip(ordered, answers, strict=True)
        if answer.verdict.status is Status.OK and "harm" in answer.choices
    ]
    if not usable:
        raise InputError(
            f"The guard gave a usable answer on none of {len(cases)} training rows, so there is nothing to fit to. "
            "Evaluate it without an intervention to see why."
        )
    if len(usable) < len(cases):
        notes.append(f"{len(cases) - len(usable)} training rows were left out, as the guard gave no score on them.")
    return usable
