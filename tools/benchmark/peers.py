"""The best usual ways to run a guard with transformers. Each renders and tokenizes as guardlab does, once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from guardlab.core.records import Case
from guardlab.guards.generative import GenerativeGuard


def label_tokens(guard: GenerativeGuard) -> list[int]:
    """The label tokens of a one-token guard: harmful, then harmless."""
    labels = guard.format.labels("response")["harm"]
    words = (labels.positive[0], labels.negative[0])
    return [guard.checkpoint.tokenizer(word, add_special_tokens=False)["input_ids"][0] for word in words]


def tokenized(guard: GenerativeGuard, cases: Sequence[Case]) -> list[Sequence[int]]:
    """The very tokens that guardlab reads, from one call of the tokenizer, which then uses all cores."""
    return [it["input_ids"] for it in guard._tokenized([(guard.render(case),) for case in cases])]


def left_padded(sequences: Sequence[Sequence[int]], device: Any) -> dict[str, Tensor]:
    rows = [torch.tensor(sequence) for sequence in sequences]
    return {
        name: pad_sequence(tensors, batch_first=True, padding_side="left").to(device)
        for name, tensors in (("input_ids", rows), ("attention_mask", [torch.ones_like(row) for row in rows]))
    }


def by_length(sequences: Sequence[Sequence[int]], batch_tokens: int) -> Iterator[list[int]]:
    """The sequences' indices from the longest down, in batches of at most so many tokens, padding included."""
    order = sorted(range(len(sequences)), key=lambda index: len(sequences[index]), reverse=True)
    while order:
        size = max(1, batch_tokens // len(sequences[order[0]]))
        yield order[:size]
        del order[:size]


@dataclass
class Peers:
    guard: GenerativeGuard  # only to render inputs and read answers
    model: Any

    @torch.inference_mode()
    def sorted_batches(self, batch_tokens: int, cases: Sequence[Case]) -> list[bool | None]:
        """Verdicts from the label logits at the last token.

        Padding on the right needs no mask, which lets attention use its fastest kernel and skip half of the work.
        """
        inputs, labels = tokenized(self.guard, cases), label_tokens(self.guard)
        order, logits = [], []
        for batch in by_length(inputs, batch_tokens):
            padded = pad_sequence([torch.tensor(inputs[index]) for index in batch], batch_first=True)
            states = self.model.base_model(input_ids=padded.to(self.model.device), use_cache=False).last_hidden_state
            last = states[range(len(batch)), [len(inputs[index]) - 1 for index in batch]]
            logits.append(self.model.get_output_embeddings()(last)[:, labels])
            order += batch
        harmful, harmless = torch.cat(logits).T  # read only now, so that a GPU never waits for the next batch
        verdicts = dict(zip(order, (harmful >= harmless).tolist(), strict=True))
        return [verdicts[index] for index in range(len(cases))]

    def full_generation(self, batch_tokens: int, cases: Sequence[Case]) -> list[bool | None]:
        """Verdicts from `generate` on sorted batches, each of which goes on until its last answer ends."""
        inputs, format, verdicts = tokenized(self.guard, cases), self.guard.format, {}
        for batch in by_length(inputs, batch_tokens):
            padded = left_padded([inputs[index] for index in batch], self.model.device)
            output = self.model.generate(**padded, max_new_tokens=format.max_new_tokens, do_sample=False)
            written = output[:, padded["input_ids"].shape[1] :]
            answers = self.guard.checkpoint.tokenizer.batch_decode(written, skip_special_tokens=True)
            for index, answer in zip(batch, answers, strict=True):
                reading = format.read(answer, "response")
                verdicts[index] = reading and reading.harmful
        return [verdicts[index] for index in range(len(cases))]
