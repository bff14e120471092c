"""The rows that a fit may learn from: the training data, less any prompt that the evaluation has."""

from collections.abc import Sequence

from guardlab.core.dataset_keys import load_under
from guardlab.core.errors import InputError
from guardlab.core.narration import narrate
from guardlab.core.protocols import Dataset
from guardlab.core.records import Data, Example
from guardlab.data import Sample
from guardlab.tasks.job import Job


def _training_set(job: Job) -> Dataset:
    if job.train is not None:
        return job.train
    if isinstance(job.dataset, Sample):
        return Sample(split="train")
    raise InputError("This needs training data. Add it with: dataset@train=file train.path=FILE")


def load_training_data(job: Job, evaluation: Sequence[Example]) -> Data:
    data = load_under("train", _training_set(job).load)
    held_out = {example.subject for example in evaluation}
    kept = [example for example in data.examples if example.subject not in held_out]
    removed = len(data.examples) - len(kept)
    if not kept:
        raise InputError(
            f"All {removed:,} training rows share a prompt with the evaluation data. Train on other rows, or split one "
            "file with dataset.prompt_range=[0,0.3] train.prompt_range=[0.3,1]."
        )
    overlap = f"{removed:,} of {len(data.examples):,} rows share a prompt with the evaluation data, and were removed."
    notes = [f"Training data: {note}" for note in (*data.notes, overlap)]
    narrate("\n".join(notes))
    provenance = {"name": job.names.get("train", "sample"), **data.provenance, "used": len(kept), "overlap": removed}
    return Data(kept, notes, provenance)
