"""Running a sequence classifier on padded batches of similar length."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from guardlab.backends.memory import TokenBudget
from guardlab.backends.protocols import Encoding

_READ_FIRST_TOKEN = {f"{it}ForSequenceClassification" for it in ("Bert", "Roberta", "XLMRoberta", "DebertaV2")}
_MOST_PADDING = 0.1  # of a full batch: more would cost more than another pass does


def skip_unread_tokens(model: Any) -> None:
    """Where the head reads the first token alone, drop the others once the last layer has attended to them."""
    is_known = type(model).__name__ in _READ_FIRST_TOKEN and type(model).__module__.startswith("transformers.models.")
    if is_known and not model.config.chunk_size_feed_forward:
        model.base_model.encoder.layer[-1].attention.output.register_forward_pre_hook(_first_token)


def _first_token(module: Any, states: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(it[:, :1] for it in states)


def classifier_logits(model: Any, encodings: Sequence[Encoding], batch_tokens: int) -> Tensor:
    """One row of logits per encoding, in order, with gradients."""
    pad_token = model.config.get_text_config().pad_token_id
    lengths = [len(encoding["input_ids"]) for encoding in encodings]
    order: list[int] = []
    outputs = []
    # A decoder with no padding token cannot find the end of a padded row.
    for batch in _batches(lengths, 0 if pad_token is None else batch_tokens):
        inputs = {
            name: pad_sequence(
                [torch.tensor(encodings[index][name]) for index in batch],
                batch_first=True,
                padding_value=(pad_token or 0) if name == "input_ids" else 0,
            ).to(model.device)
            for name in encodings[0]
        }
        outputs.append(model(**inputs).logits.float())
        order += batch
    return torch.cat(outputs)[torch.tensor(order).argsort()]


def _batches(lengths: Sequence[int], batch_tokens: int) -> Iterator[list[int]]:
    batch: list[int] = []
    text = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = len(batch) * lengths[index]
        if batch and (padded + lengths[index] > batch_tokens or padded - text > _MOST_PADDING * batch_tokens):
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
