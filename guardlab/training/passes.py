"""Splitting a step's rows into passes. Each goes backward before the next begins, so one bounds the memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from guardlab.backends.attention import takes_layouts
from guardlab.backends.packed import can_pack
from guardlab.backends.padded import length_batches
from guardlab.backends.trie import group_by_prefix, shared_length
from guardlab.guards.neural import NeuralGuard
from guardlab.training.preparation import TrainingExample

Place = tuple[int, int]  # of a family, and of a row in it


def passes(
    guard: NeuralGuard, model: Any, families: Sequence[Sequence[TrainingExample]], batch_tokens: int
) -> Iterator[list[Place]]:
    """The rows in groups of about `batch_tokens` tokens. A family is a row and any altered copies of it.

    No copy comes before its row, in this group or an earlier one, as its loss depends on that row's score.
    """
    sequences = [[[*it.inputs["input_ids"], *it.answer[:-1]] for it in family] for family in families]
    places = [[(family, at) for at in range(len(own))] for family, own in enumerate(sequences)]
    if not sequences:
        return
    if guard.head == "classifier" or not takes_layouts(model):
        every = [place for own in places for place in own]
        lengths = [max(len(it), len(own[0])) for own in sequences for it in own]  # no copy sorts before its row
        for batch in length_batches(lengths, batch_tokens, can_pack(model)):
            yield [every[at] for at in batch]
        return
    # A family stands for its tree: the row, and then what each copy does not share with it.
    trees = [[*row, *(token for it in copies for token in it[shared_length(row, it) :])] for row, *copies in sequences]
    for group in group_by_prefix(trees, batch_tokens):
        if len(group) == 1 and len(list(group_by_prefix(sequences[group[0]], batch_tokens))) > 1:
            yield from ([place] for place in places[group[0]])
        else:
            yield [place for family in group for place in places[family]]


def single_passes(
    guard: NeuralGuard, model: Any, rows: Sequence[TrainingExample], batch_tokens: int
) -> Iterator[list[int]]:
    """As `passes`, for rows that do not depend on each other."""
    for group in passes(guard, model, [[row] for row in rows], batch_tokens):
        yield [at for at, _ in group]


def logits_of(guard: NeuralGuard, model: Any, rows: Sequence[TrainingExample], batch_tokens: int) -> list[Tensor]:
    """Each row's logits along its answer. Those of long answers are large, so drop them before the next pass."""
    return guard.answer_logits(model, [row.inputs for row in rows], [row.answer for row in rows], batch_tokens)


def answer_losses(
    guard: NeuralGuard, model: Any, rows: Sequence[TrainingExample], batch_tokens: int
) -> Iterator[Tensor]:
    """For each pass, the cross-entropy of its rows' answers, summed over their tokens."""
    for group in single_passes(guard, model, rows, batch_tokens):
        own = [rows[at] for at in group]
        targets = torch.tensor([token for row in own for token in row.answer], device=model.device)
        yield cross_entropy(torch.cat(logits_of(guard, model, own, batch_tokens)), targets, reduction="sum")


def answer_tokens(rows: Sequence[TrainingExample]) -> int:
    return sum(len(row.answer) for row in rows)
