"""Classifiers skip work that cannot change their answer."""

import pytest
import torch

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import load_model
from guardlab.backends.padded import classifier_logits
from tests.backends.test_devices import encodings
from tests.tiny_models import ENCODERS, save_tiny, tiny_model


def rows_of(*lengths):
    return encodings([[4 + (row + at) % 90 for at in range(length)] for row, length in enumerate(lengths)])


def shapes_into(module):
    shapes = []
    module.register_forward_pre_hook(lambda _, inputs: shapes.append(tuple(inputs[0].shape[:2])))
    return shapes


@pytest.mark.parametrize("family", ENCODERS)
def test_logits_and_gradients_are_those_of_the_plain_model_on_one_row_at_a_time(tmp_path, family):
    plain, rows = tiny_model(family), rows_of(9, 3, 40, 12, 11)
    loaded = load_model(Checkpoint(save_tiny(tmp_path, family)), "classifier", "float32")
    read = shapes_into(loaded.base_model.encoder.layer[-1].intermediate)

    expected = torch.cat([plain(torch.tensor([row["input_ids"]])).logits for row in rows])
    logits = classifier_logits(loaded, rows, 384)
    torch.testing.assert_close(logits, expected, atol=1e-5, rtol=0)
    for outputs in (logits, expected):
        outputs[:, 1].sum().backward()
    for ours, theirs in zip(loaded.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-4)
    assert max(tokens for _, tokens in read) == (40 if family == "deberta" else 1)


def test_short_rows_are_not_padded_to_a_much_longer_one():
    model = tiny_model("bert")
    batches = shapes_into(model.bert.encoder.layer[0].intermediate)
    classifier_logits(model, rows_of(10, 60, 11, 12, 10, 62), 384)
    assert batches == [(4, 12), (2, 62)]
