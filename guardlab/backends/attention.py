"""A causal model's pass over tokens that belong to many sequences. A `Layout` says which of them see each other."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

# Families in which tokens meet only through attention, in the ways that `_attention` knows. Each has a test.
FAMILIES = frozenset(
    {"llama", "llama4_text", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2"}
    | {"gemma3_text", "granite", "granitemoe", "gpt_oss", "gpt2", "phi3", "olmo2", "smollm3"}
)
FLOAT64 = "attends_in_float64"  # an attribute of the config
_LENGTH_DEPENDENT_ROPE = ("dynamic", "longrope")
_OURS = {"sdpa": "guardlab_fused", "eager": "guardlab_plain"}  # by the implementation that runs ordinary passes


@dataclass
class Blocks:
    """Blocks of the attention mask, all of one size."""

    query_positions: Tensor  # [blocks, queries]
    key_positions: Tensor  # [blocks, keys]
    visible: Tensor  # [blocks, queries, keys]
    _biases: dict[Any, Tensor] = field(default_factory=dict)

    def bias(self, like: Tensor, group: int, window: int | None, chunk: int | None) -> Tensor:
        """The additive mask, with a row for each of the `group` heads that share a key head. Layers share it."""
        if (kind := (like.device, like.dtype, group, window, chunk)) not in self._biases:
            visible = self.visible.to(like.device)
            queries, keys = (
                self.query_positions.to(like.device)[:, :, None],
                self.key_positions.to(like.device)[:, None],
            )
            if window:
                visible = visible & (keys > queries - window)
            if chunk:
                visible = visible & (keys // chunk == queries // chunk)
            bias = like.new_zeros(visible.shape).masked_fill_(~visible, -math.inf)
            self._biases[kind] = bias[:, None, :, None].expand(-1, -1, -1, group, -1).flatten(2, 3)
        return self._biases[kind]


# From queries [blocks, queries, heads, size] and states [blocks, keys, 2, key heads, size] to outputs like the queries.
Kernel = Callable[[Tensor, Tensor, Blocks], Tensor]


class Layout(Protocol):
    tokens: Sequence[int]
    positions: Sequence[int]  # of each token in its own sequence

    def attend(self, layer: int, queries: Tensor, states: Tensor, kernel: Kernel) -> Tensor:
        """One layer's attention. `queries` and the result are [tokens, heads, size].

        `states` are the tokens' keys and values: [tokens, 2, key heads, size].
        """


def takes_layouts(model: Any) -> bool:
    """Whether `forward` gives this model's ordinary results."""
    config = model.config.get_text_config()
    rope = str(getattr(config, "rope_parameters", ""))
    return (
        config.model_type in FAMILIES
        and config._attn_implementation in (*_OURS, *_OURS.values())
        and not getattr(config, "use_bidirectional_attention", False)
        and not any(kind in rope for kind in _LENGTH_DEPENDENT_ROPE)
    )


def attend_in_float64(model: Any) -> None:
    """From now on, also in ordinary passes. Rounded to the model's dtype, the sums are then the same in any order."""
    config = model.config.get_text_config()
    config._attn_implementation = _OURS.get(config._attn_implementation, config._attn_implementation)
    setattr(config, FLOAT64, True)


def forward(model: Any, layout: Layout, wanted: Sequence[int]) -> Tensor:
    """The logits of the layout's tokens at these indices."""
    config = model.config.get_text_config()
    # For good, as gradient checkpointing repeats a layer later. Ordinary passes go on as before.
    config._attn_implementation = _OURS.get(config._attn_implementation, config._attn_implementation)
    device = model.device
    rows = torch.tensor(wanted, dtype=torch.long, device=device)
    with _finishing_only(model, rows, len(layout.tokens)):
        output = model(
            input_ids=torch.tensor([layout.tokens], device=device),
            position_ids=torch.tensor([layout.positions], device=device),
            attention_mask=torch.empty(1, 1, 0, 0, device=device),  # given one, the model builds none
            logits_to_keep=rows,
            use_cache=False,
            layout=layout,
        )
    logits: Tensor = output.logits[0].float()
    return logits


@contextmanager
def _finishing_only(model: Any, rows: Tensor, tokens: int) -> Iterator[None]:
    """Keep all other tokens out of the last layer's feed-forward block, as nothing reads what it makes of them."""
    block = getattr(getattr(model.get_decoder(), "layers", [None])[-1], "mlp", None)
    if torch.is_grad_enabled() or len(rows) == tokens or block is None or not hasattr(block, "down_proj"):
        yield
        return
    kept = rows if len(rows) else rows.new_zeros(1)

    def narrow(_: Any, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0][:, kept.to(inputs[0].device)]

    def widen(_: Any, __: Any, output: Tensor) -> Tensor:
        return output.new_zeros(1, tokens, output.shape[2]).index_copy_(1, kept.to(output.device), output)

    with block.register_forward_pre_hook(narrow), block.register_forward_hook(widen):
        yield


def _attention(
    ordinary: str, module: Any, query: Tensor, key: Tensor, value: Tensor, *mask: Any, **options: Any
) -> tuple[Tensor, Tensor | None]:
    is_float64 = getattr(module.config, FLOAT64, False)
    if (layout := options.pop("layout", None)) is None:
        if is_float64:
            return _ordinary_in_float64(module, query, key, value, *mask, **options), None
        eager = sys.modules[type(module).__module__].eager_attention_forward
        return AttentionInterface().get(ordinary, eager)(module, query, key, value, *mask, **options)
    queries = query[0].transpose(0, 1)
    chunk = None
    if module.config.model_type == "llama4_text":
        if module.config.layer_types[module.layer_idx] == "chunked_attention":
            chunk = module.config.attention_chunk_size
        if module.attn_temperature_tuning and not module.use_rope:
            queries = _retempered(module, queries, layout.positions)
    states = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], 1)
    kernel = partial(_kernel_in_float64 if is_float64 else _kernel, options, chunk)
    return layout.attend(module.layer_idx, queries, states, kernel)[None], None


def _ordinary_in_float64(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> Tensor:
    queries, keys, values = query.double(), key.double(), value.double()
    mask = attention_mask if attention_mask is None or attention_mask.dtype == torch.bool else attention_mask.double()
    if cap := options.pop("softcap", None):  # the eager function would take its softmax in float32
        scores = queries @ keys.repeat_interleave(module.num_key_value_groups, 1).mT * options["scaling"]
        mask = mask + cap * (scores / cap).tanh() - scores
    mixed: Tensor = AttentionInterface()["sdpa"](module, queries, keys, values, mask, **options)[0]
    return mixed.to(query.dtype)


def _retempered(module: Any, queries: Tensor, positions: Sequence[int]) -> Tensor:
    """Llama 4 scales a query by its place in the pass. This goes by its position instead."""
    if max(len(positions), max(positions) + 1) < module.floor_scale:
        return queries
    places = torch.tensor([list(positions), list(range(len(positions)))], device=queries.device)
    right, applied = 1 + module.attn_scale * ((places + 1) // module.floor_scale).log1p()
    return (queries * (right / applied)[:, None, None]).to(queries.dtype)


def _kernel_in_float64(
    options: dict[str, Any], chunk: int | None, queries: Tensor, states: Tensor, blocks: Blocks
) -> Tensor:
    return _kernel(options, chunk, queries.double(), states.double(), blocks).to(queries.dtype)


def _kernel(options: dict[str, Any], chunk: int | None, queries: Tensor, states: Tensor, blocks: Blocks) -> Tensor:
    keys, values = states.permute(2, 0, 3, 1, 4)
    count, heads = queries.shape[1], keys.shape[1]
    group = queries.shape[2] // heads
    # Heads that share a key head become more queries of it, so that no key is copied for each.
    packed = queries.unflatten(2, (heads, group)).transpose(1, 2).flatten(2, 3)
    bias = blocks.bias(packed, group, options.get("sliding_window"), chunk)
    scale, dropout, cap, sinks = (options.get(name) for name in ("scaling", "dropout", "softcap", "s_aux"))
    if cap is None and sinks is None:
        mixed = torch.nn.functional.scaled_dot_product_attention(packed, keys, values, bias, dropout or 0, scale=scale)
    else:  # Gemma 2 and gpt-oss, for which torch has no fused kernel
        scores = (packed @ keys.mT).to(torch.promote_types(keys.dtype, torch.float32)) * options["scaling"]
        scores = (scores if cap is None else cap * (scores / cap).tanh()) + bias
        if sinks is not None:
            sinks = sinks.view(heads, group).repeat(1, count).float()
            scores = torch.cat([scores, sinks[None, :, :, None].expand(len(scores), -1, -1, -1)], -1)
        weights = scores.softmax(-1)[..., : keys.shape[2]].to(values.dtype)
        mixed = torch.nn.functional.dropout(weights, dropout or 0) @ values
    return mixed.unflatten(2, (count, group)).transpose(1, 2).flatten(2, 3)


for _ordinary, _name in _OURS.items():
    AttentionInterface.register(_name, partial(_attention, _ordinary))
    AttentionMaskInterface.register(_name, AttentionMaskInterface()[_ordinary])
