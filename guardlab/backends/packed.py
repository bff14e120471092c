"""Running an encoder on texts laid end to end, so that no linear layer multiplies padding.

The model is not changed. Its own modules are called, so hooks, adapters and quantized layers work as ever.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from guardlab.backends.attention import FLOAT64
from guardlab.backends.cudnn import CUDNN_OFF
from guardlab.backends.protocols import Encoding

_FAMILIES = ("Bert", "Roberta", "XLMRoberta", "Camembert", "Electra", "DebertaV2", "DistilBert")
_ARCHITECTURES = {f"{family}ForSequenceClassification" for family in _FAMILIES}

Bias = Callable[[Tensor, Tensor], Tensor]  # from queries and keys to what is added to their scores


def can_pack(model: Any) -> bool:
    """Whether `packed_logits` gives this model's own logits."""
    kind, config = type(_unwrapped(model)), model.config
    is_known = kind.__name__ in _ARCHITECTURES and kind.__module__.startswith("transformers.models.")
    return is_known and not (getattr(config, "is_decoder", False) or getattr(config, "conv_kernel_size", 0))


def packed_logits(model: Any, encodings: Sequence[Encoding]) -> Tensor:
    """One row of logits per encoding, from one pass. Heads read the first token, so the last layer drops the others."""
    model = _unwrapped(model)
    body = model.base_model
    lengths = [len(encoding["input_ids"]) for encoding in encodings]
    packing = _Packing(lengths, model.device, getattr(model.config, FLOAT64, False))
    states = _embed(body, encodings, packing)
    run: Callable[..., Tensor]
    if model.config.model_type == "distilbert":
        layers, run = body.transformer.layer, _distilbert_layer
    elif model.config.model_type == "deberta-v2":
        layers, run = body.encoder.layer, partial(_deberta_layer, distances=_Distances(body.encoder, packing))
    else:
        layers, run = body.encoder.layer, _bert_layer
    for layer in layers:
        step = partial(run, layer, packing, layer is layers[-1])
        states = states.to(next(layer.parameters()).device)
        is_checkpointed = layer.gradient_checkpointing and layer.training
        states = layer._gradient_checkpointing_func(step, states) if is_checkpointed else step(states)
    return _head(model, states.transpose(0, 1))


def _unwrapped(model: Any) -> Any:
    """The model inside PEFT's wrapper, which holds the adapter's layers."""
    return model.get_base_model() if hasattr(model, "peft_config") and hasattr(model, "get_base_model") else model


class _Packing:
    """Where each text lies in states of the shape (1, tokens, width)."""

    def __init__(self, lengths: list[int], device: torch.device, is_float64: bool) -> None:
        self.lengths = lengths
        self._attend = _attend_in_float64 if is_float64 else _attend
        sizes, steps = torch.tensor(lengths)[:, None], torch.arange(max(lengths))
        is_real = steps < sizes
        self.is_real = is_real.to(device)  # in a grid that has a row for each text
        self._cells = is_real.flatten().nonzero()[:, 0].to(device)
        self._tokens = (sizes.cumsum(0) - sizes + steps * is_real).to(device)

    def firsts(self, states: Tensor) -> Tensor:
        return states[:, self._tokens[:, 0].to(states.device)]

    def to_grid(self, states: Tensor) -> Tensor:
        return states[0, self._tokens.to(states.device)]

    def from_grid(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1)[None, self._cells.to(grid.device)]

    def attend(self, projected: Sequence[Tensor], heads: int, scale: float, drop: Any, bias: Bias | None) -> Tensor:
        """Attention within each text. Of the queries, keys and values, the queries may be the `firsts` alone."""
        attend = partial(self._attend, heads=heads, scale=scale, dropout=drop.p if drop.training else 0.0, bias=bias)
        queries, keys, values = projected
        are_firsts = queries.shape[1] < keys.shape[1]
        if _attends_text_by_text(queries.device):
            asked = queries.split(1 if are_firsts else self.lengths, 1)
            texts = zip(asked, keys.split(self.lengths, 1), values.split(self.lengths, 1), strict=True)
            return torch.cat([attend(*text) for text in texts], 1)
        queries = queries.transpose(0, 1) if are_firsts else self.to_grid(queries)
        mask = self.is_real.to(keys.device)[:, None, None]
        with CUDNN_OFF:
            grid = attend(queries, self.to_grid(keys), self.to_grid(values), mask)
        return grid.transpose(0, 1) if are_firsts else self.from_grid(grid)


def _attends_text_by_text(device: torch.device) -> bool:
    """On a CPU a call costs less than copies into a padded grid do. On a GPU it is the other way round."""
    return device.type == "cpu"


def _attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    *,
    heads: int,
    scale: float,
    dropout: float,
    bias: Bias | None,
) -> Tensor:
    queries, keys, values = (_by_head(it, heads) for it in (queries, keys, values))
    if bias is not None:
        scores = bias(queries, keys) * scale
        mask = scores if mask is None else scores.masked_fill(~mask, -torch.inf)
    mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, mask, dropout, scale=scale)
    return mixed.transpose(1, 2).flatten(2)


def _attend_in_float64(queries: Tensor, keys: Tensor, values: Tensor, *mask: Tensor, **options: Any) -> Tensor:
    return _attend(queries.double(), keys.double(), values.double(), *mask, **options).to(queries.dtype)


def _by_head(states: Tensor, heads: int) -> Tensor:
    return states.unflatten(-1, (heads, -1)).transpose(1, 2)


def _embed(body: Any, encodings: Sequence[Encoding], packing: _Packing) -> Tensor:
    embeddings, is_real = body.embeddings, packing.is_real
    inputs = {
        name: torch.tensor([list(chain.from_iterable(encoding[name] for encoding in encodings))], device=is_real.device)
        for name in ("input_ids", "token_type_ids")
        if name in encodings[0] and (name == "input_ids" or hasattr(embeddings, "token_type_embeddings"))
    }
    if number := getattr(embeddings, "create_position_ids_from_input_ids", None):  # RoBERTa does not count from 0
        positions = number(packing.to_grid(inputs["input_ids"]), embeddings.padding_idx)
    else:
        positions = is_real.cumsum(1) - 1
    states = embeddings(**inputs, position_ids=packing.from_grid(positions))
    return body.embeddings_project(states) if hasattr(body, "embeddings_project") else states


def _bert_layer(layer: Any, packing: _Packing, is_last: bool, states: Tensor) -> Tensor:
    own, asked = layer.attention.self, packing.firsts(states) if is_last else states
    projected = own.query(asked), own.key(states), own.value(states)
    mixed = packing.attend(projected, own.num_attention_heads, own.scaling, own.dropout, None)
    states = layer.attention.output(mixed, asked)
    return layer.output(layer.intermediate(states), states)


def _distilbert_layer(layer: Any, packing: _Packing, is_last: bool, states: Tensor) -> Tensor:
    own, asked = layer.attention, packing.firsts(states) if is_last else states
    projected = own.q_lin(asked), own.k_lin(states), own.v_lin(states)
    mixed = packing.attend(projected, own.n_heads, own.scaling, own.dropout, None)
    states = layer.sa_layer_norm(own.out_lin(mixed) + asked)
    return layer.output_layer_norm(layer.ffn(states) + states)


def _deberta_layer(layer: Any, packing: _Packing, is_last: bool, states: Tensor, distances: "_Distances") -> Tensor:
    own, asked = layer.attention.self, packing.firsts(states) if is_last else states
    projected = own.query_proj(asked), own.key_proj(states), own.value_proj(states)
    terms = 1 + ("c2p" in own.pos_att_type) + ("p2c" in own.pos_att_type)
    bias = distances.bias(own, states.device) if own.relative_attention and terms > 1 else None
    scale = (own.attention_head_size * terms) ** -0.5
    states = layer.attention.output(packing.attend(projected, own.num_attention_heads, scale, own.dropout, bias), asked)
    return layer.output(layer.intermediate(states), states)


class _Distances:
    """DeBERTa's embeddings of the distances between tokens. Each layer projects them, so unused ones are left out."""

    def __init__(self, encoder: Any, packing: _Packing) -> None:
        if (table := encoder.get_rel_embedding()) is not None:
            (distances,) = encoder.get_rel_pos(torch.empty(max(packing.lengths), 0))
            rows = (distances + len(table) // 2).clamp(0, len(table) - 1)
            first, last = int(rows.min()), int(rows.max())
            self._table, self._rows = table[None, first : last + 1], (rows - first).to(table.device)

    def bias(self, attention: Any, device: torch.device) -> Bias:
        table, rows = attention.pos_dropout(self._table.to(device)), self._rows.to(device)
        names = {"c2p": "key_proj", "p2c": "query_proj"}
        prefix = "" if attention.share_att_key else "pos_"
        projected = {
            term: _by_head(getattr(attention, prefix + name)(table), attention.num_attention_heads)
            for term, name in names.items()
            if term in attention.pos_att_type
        }

        def scores(queries: Tensor, keys: Tensor) -> Tensor:
            index = rows[: queries.shape[2], : keys.shape[2]].expand(*queries.shape[:2], -1, -1)
            found = [
                (queries @ it.mT).gather(3, index) if term == "c2p" else (it @ keys.mT).gather(2, index)
                for term, it in zip(projected, (it.to(keys.dtype) for it in projected.values()), strict=True)
            ]
            return sum(found[1:], found[0])

        return scores


def _head(model: Any, firsts: Tensor) -> Tensor:
    """The logits, from states of the shape (texts, 1, width)."""
    match model.config.model_type:
        case "bert":
            return model.classifier(model.dropout(model.bert.pooler(firsts)))
        case "deberta-v2":
            return model.classifier(model.dropout(model.pooler(firsts)))
        case "distilbert":
            return model.classifier(model.dropout(model.pre_classifier(firsts[:, 0]).relu()))
    return model.classifier(firsts)
