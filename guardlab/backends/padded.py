"""Running a sequence classifier on batches of similar length: packed where its family allows, and else padded."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from guardlab.backends.memory import TokenBudget
from guardlab.backends.packed import can_pack, packed_logits
from guardlab.backends.protocols import Encoding

_MOST_PADDING = 0.1  # of a full batch: more would cost more than another pass does


def classifier_logits(model: Any, encodings: Sequence[Encoding], batch_tokens: int) -> Tensor:
    """One row of logits per encoding, in order, with gradients."""
    lengths = [len(encoding["input_ids"]) for encoding in encodings]
    is_packed = can_pack(model) and all(lengths) and not any(0 in it.get("attention_mask", ()) for it in encodings)
    if not is_packed and model.config.get_text_config().pad_token_id is None:
        batch_tokens = 0  # a decoder with no padding token cannot find the end of a padded row
    batches = list(length_batches(lengths, batch_tokens, is_packed))
    run = packed_logits if is_packed else _padded_logits
    logits = torch.cat([run(model, [encodings[index] for index in batch]).float() for batch in batches])
    return logits[torch.tensor([index for batch in batches for index in batch]).argsort()]


def _padded_logits(model: Any, encodings: Sequence[Encoding]) -> Tensor:
    pad_token = model.config.get_text_config().pad_token_id or 0
    inputs = {
        name: pad_sequence(
            [torch.tensor(encoding[name]) for encoding in encodings],
            batch_first=True,
            padding_value=pad_token if name == "input_ids" else 0,
        ).to(model.device)
        for name in encodings[0]
    }
    return model(**inputs).logits


def length_batches(lengths: Sequence[int], batch_tokens: int, is_packed: bool = False) -> Iterator[list[int]]:
    """The indices of each pass, shortest texts first. A pass computes at most `batch_tokens`, or one longer text."""
    # Packed texts are padded only in a GPU's attention, where it costs little.
    most_padding = batch_tokens * (1 if is_packed else _MOST_PADDING)
    batch: list[int] = []
    text = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padding = len(batch) * lengths[index] - text
        if batch and (text + lengths[index] + (0 if is_packed else padding) > batch_tokens or padding > most_padding):
            yield batch
            batch, text = [], 0
        batch.append(index)
        text += lengths[index]
    yield batch


class PaddedClassifier:
    def __init__(self, model: Any, batch_tokens: int) -> None:
        self._model = model
        self._budget = TokenBudget(batch_tokens)

    @torch.inference_mode()
    def classify(self, encodings: Sequence[Encoding]) -> list[list[float]]:
        return self._budget.run(partial(classifier_logits, self._model, encodings)).tolist() if encodings else []
