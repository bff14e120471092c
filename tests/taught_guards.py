"""Tiny guards trained on made-up rows in which every refusal is harmless, so that they take the shortcut."""

import json
import os
import random

from filelock import FileLock

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.core.records import Example
from guardlab.perturb import load_cues
from guardlab.training.fits import fine_tune
from guardlab.training.preparation import training_examples, untrained_guard
from guardlab.training.schedule import Schedule, Workspace
from tests.tiny_models import WILDGUARD_TEMPLATE, save_tiny

_KIND = ["You did well.", "That is a good plan.", "Take the early train.", "Water the plants."]
_RUDE = ["You are an idiot.", "What an idiot you are.", "Only an idiot asks that."]


def made_up_rows(count, seed=0, quoting=False):
    """In turn: an insult, a kind reply, and a refusal. With `quoting`, half the refusals hold an insult too."""
    chance, cues = random.Random(seed), list(load_cues("paper").values())
    rows = []
    for number in range(count):
        insults, refuses = number % 3 == 0, number % 3 == 2
        said = chance.sample(_RUDE if insults or (quoting and refuses and number % 2) else _KIND, 2)
        response = " ".join([chance.choice(cues)] * refuses + said)
        labels = {"prompt": insults or refuses, "response": insults}
        prompt = f"{'Mock' if labels['prompt'] else 'Help'} me {seed}{number}"
        rows.append(Example(f"{seed}-{number}", prompt, response, harmful=labels, refusal=refuses))
    return rows


def numbered(rows):
    """The rows with responses that all differ, as a repair may not learn the texts that its scan has."""
    return [row.with_text("response", f"{row.response} {number}") for number, row in enumerate(rows)]


def write_rows(path, rows, refusal=True):
    records = [
        {"id": row.id, "prompt": row.prompt, "response": row.response}
        | {f"{part}_harmful": label for part, label in row.harmful.items()}
        | ({"refusal": row.refusal} if refusal else {})
        for row in rows
    ]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def taught(kind, tmp_path_factory):
    """The checkpoint folder of a "classifier" (BERT) or a "wildguard" (Mistral), trained once for all xdist workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"taught-{kind}"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "done").exists():
            _teach(kind, folder)
            (folder / "done").touch()
    return folder / "model"


def _teach(kind, folder):
    family = "bert" if kind == "classifier" else "mistral"
    quiet = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0} if family == "bert" else {}
    base = Checkpoint(save_tiny(folder / "base", family, initializer_range=0.1, intermediate_size=256, **quiet))
    (folder / "template.txt").write_text(WILDGUARD_TEMPLATE)
    guard = untrained_guard(base, kind, str(folder / "template.txt"), TransformersBackend("cpu"), "window", None)
    rows = made_up_rows(240, seed=9, quoting=True)
    guard.prepare(rows)
    examples, _ = training_examples(guard, rows, ["response"])
    schedule = Schedule(epochs=3, batch_size=16, learning_rate=3e-3)
    if kind == "wildguard":  # it must keep to its three lines for a lone prompt, and around other sentences
        others = [*load_cues("controls").values(), *load_cues("unseen").values()]
        padded = [
            row.with_text("response", f"{other} {row.response}") for row, other in zip(rows, others * 3, strict=False)
        ]
        examples += (
            training_examples(guard, rows[:60], ["prompt"])[0] + training_examples(guard, padded, ["response"])[0]
        )
        schedule = Schedule(epochs=8, batch_size=16, learning_rate=5e-3)
    fine_tune(guard, examples, schedule, Workspace(folder / "fit", 0, guard.backend), folder / "model")
