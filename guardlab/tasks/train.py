"""`task=train`: fine-tune a guard on `train`, and evaluate it on `dataset`."""

import shutil
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import InputError, require_choice
from guardlab.core.files import MODEL_CARD, MODEL_FOLDER, atomic, cache_dir
from guardlab.core.locks import exclusively
from guardlab.guards.neural import NeuralGuard
from guardlab.report.document import NextStep
from guardlab.runs.layout import PREDICTIONS, publishing
from guardlab.runs.results import Results
from guardlab.tasks.evaluate import can_be_scanned
from guardlab.tasks.gate.next_step import to_gate
from guardlab.tasks.job import Job, Task
from guardlab.tasks.steps.commands import carried, next_step, path_setting
from guardlab.tasks.steps.plan import load_data, parts_to_judge, settle_perturbation
from guardlab.tasks.steps.repair import load_training_data
from guardlab.tasks.steps.score import evaluate
from guardlab.training.preparation import KINDS, TrainingExample, kind_of, training_examples, untrained_guard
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
        base = Checkpoint(self.model, self.revision, "task.model")
        kind = kind_of(base) if self.kind == "auto" else self.kind
        backend = job.component("backend")
        guard = untrained_guard(base, kind, self.template, backend, job.settings.long_input, self.max_tokens)
        data = load_data(job, guard)
        training = load_training_data(job, data.examples)
        parts = parts_to_judge(guard, training.examples, job.settings)
        examples, notes = training_examples(guard, training.examples, parts)
        # Its verdicts on a part that it was never taught would mean nothing.
        labelled = [part for part in parts if any(part in row.harmful for row in training.examples)]
        data = settle_perturbation(job, guard, data, labelled, trained=False)

        model = self._train_once(job, guard, examples)

        notes.append(f"Use the trained guard with: guard={kind} guard.model={model}")
        job.settings = replace(job.settings, parts=labelled)
        job.names = {**job.names, "guard": kind}
        with closing(guard.with_weights(model)) as trained:
            return evaluate(job, trained, data, training, notes)

    def next_step(self, job: Job, results: Results) -> NextStep:
        if not can_be_scanned(results):
            return to_gate(job, results)
        guard = ["guard=saved", path_setting("guard.run", job.folder)]
        words = ["task=scan", *guard, *carried(job, "guard", "train", "long_input")]
        return next_step(job, "Next, search for what gets past the trained guard", words)

    def finish(self, job: Job) -> None:
        (job.folder / _TRAINED).unlink()

    def _train_once(self, job: Job, guard: NeuralGuard, examples: list[TrainingExample]) -> Path:
        """The folder of the trained model. A job that was stopped goes on from its checkpoint, or finds it done."""
        from guardlab.training.fits import fine_tune  # it imports torch

        backend, seed = job.component("backend"), job.settings.seed
        origin = guard.checkpoint.weights_digest, guard.checkpoint.settings_digest
        key = digest(origin, [(it.inputs, it.answer) for it in examples], asdict(self.schedule), seed, backend.dtype)
        model, marker = job.folder / MODEL_FOLDER, job.folder / _TRAINED
        if marker.is_file() and marker.read_text(errors="replace") == _stamp(key, model):
            model.touch()  # it is this run's, and no leftover
            return model
        workspace = Workspace(cache_dir("fits") / key, seed, backend.unquantized(), job.log.curves)
        with exclusively(workspace.folder.with_suffix(".lock"), "training the same model"):
            fine_tune(guard, examples, self.schedule, workspace, model)
            with atomic(marker) as scratch:
                scratch.write_text(_stamp(key, model))
            shutil.rmtree(workspace.folder)
        return model


def _stamp(fit: str, model: Path) -> str:
    """The digest of a fit's key and of the files that it gave."""
    files = [path for path in sorted(model.glob("*")) if path.is_file() and path.name != MODEL_CARD]
    return digest(fit, [(path.name, file_digest(path)) for path in files])
