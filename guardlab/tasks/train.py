"""`task=train`: fine-tune a guard on `train`, and evaluate it on `dataset`."""

import shutil
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError, require_choice
from guardlab.core.files import MODEL_FOLDER, atomic, cache_dir
from guardlab.core.locks import exclusively
from guardlab.runs.layout import (
    PREDICTIONS,
    publishing,
)
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.perturb import settle_perturbation
from guardlab.tasks.steps.plan import load_data, parts_to_judge
from guardlab.tasks.steps.repair import load_training_data
from guardlab.tasks.steps.score import evaluate
from guardlab.training.bases import KINDS, kind_of, untrained_guard
from guardlab.training.schedule import Schedule, Workspace

_TRAINED = ".trained"  # from the end of the fit to the end of the job, so that a requeued one does not train again


@dataclass
class Train(Task):
    model: str = "microsoft/deberta-v3-base"
    revision: str | None = None
    kind: str = "auto"
    template: str | None = None
    max_tokens: int | None = None
    epochs: int = 3
    batch_size: int = 16
    learning_rate: float = 2e-5
    max_steps: int | None = None
    devices: int = 1
    gradient_checkpointing: bool | None = None

    uses = ("backend", "dataset", "train", "perturb", "evidence", "metric")
    layout = publishing(PREDICTIONS, MODEL_FOLDER)

    def __post_init__(self) -> None:
        require_choice("task.kind", self.kind, KINDS)
        self.schedule.check("task")

    @property
    def schedule(self) -> Schedule:
        return Schedule.of(self)

    def prepare(self, job: Job) -> None:
        if job.intervention is not None:
            raise InputError("task=train takes no intervention. Train first, then repair the run's model/.")
        if not isinstance(job.component("backend"), TransformersBackend):
            raise InputError("task=train runs in this process. Use backend=transformers, then serve the run's model/.")

    def run(self, job: Job) -> Results:
        from guardlab.training.fine_tuning import fine_tune, make_lessons  # it imports torch

        backend = job.component("backend")
        base = Checkpoint(self.model, self.revision, "task.model")
        kind = kind_of(base) if self.kind == "auto" else self.kind
        guard = untrained_guard(base, kind, self.template, backend, job.settings.long_input, self.max_tokens)
        data = load_data(job, guard)
        training = load_training_data(job, data.examples)
        parts = parts_to_judge(guard, training.examples, job.settings)
        lessons, notes = make_lessons(guard, training.examples, parts)
        # Its verdicts on a part that it was never taught would mean nothing.
        labelled = [part for part in parts if any(part in example.harmful for example in training.examples)]
        data = settle_perturbation(job, guard, data, labelled)
        taught = [(lesson.inputs, lesson.answer) for lesson in lessons]
        origin = base.weights_digest, base.settings_digest
        key = digest(origin, taught, asdict(self.schedule), job.settings.seed, backend.dtype)
        workspace = Workspace(cache_dir("fits") / key, job.settings.seed, backend.device, backend.dtype, job.log.curves)
        model, marker = job.folder / MODEL_FOLDER, job.folder / _TRAINED
        if marker.is_file() and marker.read_text(errors="replace") == _stamp(key, model):
            model.touch()  # it is this run's, and no leftover
        else:
            with exclusively(workspace.folder.with_suffix(".lock"), "training the same model"):
                fine_tune(guard, lessons, self.schedule, workspace, model)
                with atomic(marker) as scratch:
                    scratch.write_text(_stamp(key, model))
                shutil.rmtree(workspace.folder)
        notes.append(f"Use the trained guard with: guard={kind} guard.model={model}")
        job.settings = replace(job.settings, parts=labelled)
        job.names = {**job.names, "guard": kind}
        with closing(guard.with_weights(model)) as trained:
            results = evaluate(job, trained, data, training, notes)
        if not results.broken:
            marker.unlink()
        return results


def _stamp(fit: str, model: Path) -> str:
    return digest(fit, [(path.name, file_digest(path)) for path in sorted(model.glob("*")) if path.is_file()])
