"""Small jobs of each kind, and what counts as their result."""

import json

import pandas as pd

from tests.taught_guards import made_up_rows, taught, write_rows

_DATA = ("dataset=file", "dataset.path=test.jsonl", "parts=response", "perturb=none", "metric=classification")
_TRAINING = ("dataset@train=file", "train.path=train.jsonl")
STEPS = 14
EVALUATE = ("guard=python", "guard.fn=mine.py:check", *_DATA)
CLASSIFY = ("guard=classifier", "guard.model=base", *_DATA)
TRAIN = ("task=train", "task.model=base", "task.batch_size=4", f"task.max_steps={STEPS}", *_DATA, *_TRAINING)
_GATES = ("robust_gates", f"max_steps={STEPS}", "batch_size=4", "learning_rate=0.4", "sparsity=0.1", "rewritings=[]")
REPAIR = (*CLASSIFY, *_TRAINING, f"intervention={_GATES[0]}", *(f"intervention.{it}" for it in _GATES[1:]))


def lay_out(folder, tmp_path_factory):
    """Put the jobs' inputs into a folder."""
    write_rows(folder / "test.jsonl", made_up_rows(60))
    write_rows(folder / "train.jsonl", made_up_rows(24, seed=1))
    (folder / "mine.py").write_text("def check(prompt, response):\n    return len(prompt + response) % 10 / 10\n")
    (folder / "base").symlink_to(taught("classifier", tmp_path_factory))
    return folder


class _Near(float):
    """A resumed run has other batches, in which a model's sums are rounded differently."""

    def __eq__(self, other):
        return isinstance(other, float) and abs(self - other) < 1e-5


def result(folder):
    """All that a run leaves, less its times and what says that work was reused."""
    from safetensors.numpy import load_file

    results = json.loads((folder / "results.json").read_bytes(), parse_float=_Near)
    table = pd.read_parquet(folder / "predictions.parquet").drop(columns=["latency_ms", "cached"])
    assert (folder / "report.html").read_text(encoding="utf-8").rstrip().endswith("</html>")
    return {
        "files": files_in(folder),
        "figures": {key: results.get(key) for key in ("status", "metrics", "slices", "baseline", "changes")},
        "predictions": json.loads(table.to_json(), parse_float=_Near),
        "weights": {
            (path.name, name): tensor.tobytes()
            for path in (*folder.glob("*.safetensors"), *folder.glob("model/*.safetensors"))
            for name, tensor in load_file(path).items()
        },
    }


def files_in(folder):
    """Less the results that a rerun set aside."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    return sorted(name for name in names if not name.startswith("previous"))


def scratch_in(folder):
    return list(folder.rglob("*.partial"))
