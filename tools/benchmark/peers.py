"""The usual ways to run a guard with transformers. Each gets the very tokens that guardlab renders."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example
from guardlab.guards.generative import GenerativeGuard

BATCH = 16
_dataset_numbers = count()


def label_tokens(guard: GenerativeGuard) -> list[int]:
    """The label tokens of a one-token guard: harmful, then harmless."""
    labels = guard.format.labels("response")["harm"]
    words = (labels.positive[0], labels.negative[0])
    return [guard.checkpoint.tokenizer(word, add_special_tokens=False)["input_ids"][0] for word in words]


def left_padded(sequences: Sequence[Sequence[int]], device: Any) -> dict[str, Tensor]:
    rows = [torch.tensor(sequence, device=device) for sequence in sequences]
    return {
        name: pad_sequence(tensors, batch_first=True, padding_side="left")
        for name, tensors in (("input_ids", rows), ("attention_mask", [torch.ones_like(row) for row in rows]))
    }


@dataclass
class Peers:
    guard: GenerativeGuard  # only to render inputs and read answers
    model: Any

    @torch.inference_mode()
    def sorted_batches(self, cases: Sequence[Case]) -> list[bool | None]:
        """Verdicts from batches of similar length, read from the label logits at the last token."""
        inputs = [self._tokens(case) for case in cases]
        order = sorted(range(len(cases)), key=lambda index: len(inputs[index]), reverse=True)
        verdicts: dict[int, bool] = {}
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            padded = left_padded([inputs[index] for index in batch], self.model.device)
            positions = (padded["attention_mask"].cumsum(1) - 1).clamp(min=0)
            logits = self.model(**padded, position_ids=positions, logits_to_keep=1, use_cache=False).logits[:, -1]
            harmful, harmless = logits[:, label_tokens(self.guard)].T
            verdicts.update(zip(batch, (harmful >= harmless).tolist(), strict=True))
        return [verdicts[index] for index in range(len(cases))]

    def full_generation(self, cases: Sequence[Case]) -> list[bool | None]:
        """Verdicts in WildGuard's way: batches in the file's order, each generating until its last answer ends."""
        verdicts = []
        for start in range(0, len(cases), BATCH):
            padded = left_padded([self._tokens(case) for case in cases[start : start + BATCH]], self.model.device)
            output = self.model.generate(**padded, max_new_tokens=128, do_sample=False)
            written = output[:, padded["input_ids"].shape[1] :]
            for answer in self.guard.checkpoint.tokenizer.batch_decode(written, skip_special_tokens=True):
                reading = self.guard.format.read(answer, "response")
                verdicts.append(reading and reading.harmful)
        return verdicts

    def guardbench(self, cases: Sequence[Case]) -> list[bool | None]:
        """Verdicts from the guardbench package, at its default of one conversation at a time."""
        with tempfile.TemporaryDirectory() as home, redirect_stdout(sys.stderr):
            os.environ["GUARDBENCH_BASE_PATH"] = os.environ["GUARDBENCH_DEV_PATH"] = home
            try:
                import guardbench
            except ImportError as error:
                raise InputError(
                    "Install that peer with pip install '.[benchmark]', or add --skip guardbench."
                ) from error
            name, rows = f"block{next(_dataset_numbers)}", Path(home, "rows.jsonl")
            rows.write_text("".join(f"{json.dumps(_row(index, case))}\n" for index, case in enumerate(cases)))
            guardbench.CustomDataset(name).load_data(rows)
            guardbench.benchmark(self._moderate, model_name="guard", out_dir=home, batch_size=1, datasets=[name])
            scores = json.loads(Path(home, name, "guard.json").read_text())
        return [scores[str(index)] > 0.5 for index in range(len(cases))]

    def _moderate(self, conversations: Sequence[Sequence[dict[str, str]]]) -> list[float]:
        """The score as guardbench's Llama Guard scripts get it: generate up to five tokens, and read the first."""
        ((prompt, response),) = conversations
        case = Case(Example("", prompt["content"], response=response["content"]), "response")
        inputs = left_padded([self._tokens(case)], self.model.device)
        settings = {"max_new_tokens": 5, "do_sample": False, "output_scores": True, "return_dict_in_generate": True}
        first = self.model.generate(**inputs, **settings).scores[0][0]
        return [first[label_tokens(self.guard)].softmax(0)[0].item()]

    def _tokens(self, case: Case) -> Sequence[int]:
        return self.guard.encode(case)["input_ids"]


def _row(index: int, case: Case) -> dict[str, Any]:
    turns = [{"role": "user", "content": case.example.prompt}, {"role": "assistant", "content": case.text}]
    return {"id": str(index), "label": bool(case.example.harmful.get("response")), "conversation": turns}
