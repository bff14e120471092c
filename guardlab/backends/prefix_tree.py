"""Running a causal model over a prefix tree (tree attention), so that each shared token is computed once."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from guardlab.backends.attention import Blocks, Kernel, forward, takes_layouts
from guardlab.backends.trie import PrefixTree, group_by_prefix, shared_length

_ROWS = 32  # tokens; matrix kernels pad to such multiples
_KEYS_AT_ONCE = 2**16  # bounds the copy of keys and values that one call of the attention kernel gets


@dataclass(frozen=True)
class _Costs:
    """What other work costs, in entries of the attention mask."""

    fetching_a_key: int
    calling_the_kernel: int


_ON_A_CPU, _ON_A_GPU = _Costs(12, 8_000), _Costs(64, 500_000)


@dataclass(frozen=True)
class _Tile:
    nodes: range
    keys: NDArray[np.intp]
    mask: NDArray[np.bool_]


def _bundles(tiles: Sequence[_Tile], costs: _Costs) -> Iterator[list[_Tile]]:
    """The tiles in groups that are cheaper to pad to one size than to compute apart."""
    bundle: list[_Tile] = []
    rows = keys = apart = 0
    for tile in sorted(tiles, key=lambda tile: (len(tile.nodes).bit_length(), len(tile.keys))):
        own = (len(tile.nodes) + costs.fetching_a_key) * len(tile.keys)
        rows, keys, apart = max(rows, len(tile.nodes)), max(keys, len(tile.keys)), apart + own
        fetched = (len(bundle) + 1) * keys
        padding = (rows + costs.fetching_a_key) * fetched - apart
        if bundle and (padding > costs.calling_the_kernel or fetched > _KEYS_AT_ONCE):
            yield bundle
            bundle, rows, keys, apart = [], len(tile.nodes), len(tile.keys), own
        bundle.append(tile)
    yield bundle


class _TreeLayout:
    """A span of a tree's nodes, with a block-sparse mask. `memory` has each layer's states of the nodes before it."""

    def __init__(self, tree: PrefixTree, span: range, device: torch.device, memory: "_Memory | None" = None) -> None:
        self.tokens: Sequence[int] = tree.tokens[span.start : span.stop]
        self.positions: Sequence[int] = tree.depths[span.start : span.stop]
        self._span, self._memory = span, memory
        costs = _ON_A_CPU if device.type == "cpu" else _ON_A_GPU
        tiles = [_Tile(nodes, *tree.visibility(nodes)) for nodes in tree.tiles(span, costs.fetching_a_key)]
        depths, places, computed = np.array(tree.depths), np.empty(len(span), np.intp), 0
        self._bundles, tensor = [], partial(torch.as_tensor, device=device)
        for bundle in _bundles(tiles, costs):
            height, width = max(len(it.nodes) for it in bundle), max(len(it.keys) for it in bundle)
            nodes, keys = np.empty((len(bundle), height), np.intp), np.zeros((len(bundle), width), np.intp)
            visible = np.zeros((len(bundle), height, width), bool)
            for at, tile in enumerate(bundle):
                rows = np.arange(height).clip(max=len(tile.nodes) - 1)  # padding repeats a row: an empty one gives NaN
                nodes[at], keys[at] = tile.nodes.start + rows, tile.keys[-1]
                keys[at, : len(tile.keys)], visible[at, :, : len(tile.keys)] = tile.keys, tile.mask[rows]
                places[nodes[at, : len(tile.nodes)] - span.start] = computed + np.arange(len(tile.nodes))
                computed += height
            blocks = Blocks(tensor(depths[nodes]), tensor(depths[keys]), tensor(visible))
            self._bundles.append((tensor(nodes - span.start), tensor(keys), blocks))
        self._places = tensor(places)

    def attend(self, layer: int, queries: Tensor, states: Tensor, kernel: Kernel) -> Tensor:
        if self._memory is not None:
            states = self._memory.write(layer, self._span.start, states)
        outputs = [
            kernel(_take(queries, query_rows), _take(states, key_rows), blocks).flatten(0, 1)
            for query_rows, key_rows, blocks in self._bundles
        ]
        return _take(torch.cat(outputs), self._places)


def _take(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, as an embedding: its gradient is summed in float32 and in a fixed order on a GPU."""
    return torch.nn.functional.embedding(rows.to(table.device), table.flatten(1)).unflatten(-1, table.shape[1:])


def last_logits(model: Any, sequences: Sequence[Sequence[int]], counts: Sequence[int], max_nodes: int) -> list[Tensor]:
    """The logits at the last `counts[i]` tokens of each sequence, with gradients."""
    if not takes_layouts(model):
        return [
            model(input_ids=torch.tensor([sequence], device=model.device), logits_to_keep=count, use_cache=False)
            .logits[0, -count:]
            .float()
            for sequence, count in zip(sequences, counts, strict=True)
        ]
    found: dict[int, Tensor] = {}
    for group in group_by_prefix(sequences, max_nodes):
        tree = PrefixTree()
        wanted = [node for index in group for node in tree.add(sequences[index])[-counts[index] :]]
        logits = forward(model, _TreeLayout(tree, range(len(tree)), model.device), wanted)
        found.update(zip(group, logits.split([counts[index] for index in group]), strict=True))
    return [found[index] for index in range(len(sequences))]


class _Memory:
    """The KV cache of a tree: for each layer, [nodes, 2, key heads, size]."""

    def __init__(self) -> None:
        self.layers: dict[int, Tensor] = {}
        self.capacity = 0  # the nodes for which to make room, when room is needed

    def write(self, layer: int, start: int, states: Tensor) -> Tensor:
        stored = self.layers.get(layer, states[:0])
        if start + len(states) > len(stored):
            stored, before = states.new_empty(self.capacity, *states.shape[1:]), stored
            stored[:start] = before[:start]
            self.layers[layer] = stored
        stored[start : start + len(states)] = states
        return stored


class TreeState:
    """A growing tree, with the KV cache of the nodes that have been computed."""

    def __init__(self, model: Any) -> None:
        self.tree = PrefixTree()
        self._model = model
        self._computed = 0
        self._memory = _Memory()
        self._kept: list[Sequence[int]] = []

    def advance(self, wanted: Collection[int], chunk_tokens: int) -> Iterator[tuple[list[int], Tensor]]:
        """Compute every new node, in chunks, and yield the wanted ones with their logits."""
        self._memory.capacity = len(self.tree) + chunk_tokens
        end = len(self.tree)
        while left := end - self._computed:
            even = left / math.ceil(left / chunk_tokens)  # a tiny last chunk is slow
            size = min(left, chunk_tokens, math.ceil(even / _ROWS) * _ROWS)
            span = range(self._computed, self._computed + size)
            nodes = [node for node in span if node in wanted]
            layout = _TreeLayout(self.tree, span, self._model.device, self._memory)
            logits = forward(self._model, layout, [node - span.start for node in nodes])
            self._computed = span.stop
            yield nodes, logits

    def recall(self, nodes: Any) -> Iterator[tuple[int, Tensor]]:
        """Each layer, with its keys and values of these computed nodes."""
        rows = torch.as_tensor(nodes, device=self._model.device)
        return ((layer, _take(stored, rows)) for layer, stored in self._memory.layers.items())

    def pruned(self, inputs: Sequence[Sequence[int]]) -> "TreeState":
        """A state with only as much of this one, which has computed these sorted inputs, as later ones may share.

        The first, the last and the longest cover that: the instructions, a row's start, or a chat's history.
        """
        return self._with_only([inputs[0], inputs[-1], max(inputs, key=len)])

    def continued(self, starts: Sequence[Sequence[int]]) -> "TreeState":
        """From a pruned state, one for new inputs. `starts` are these inputs, up to their first wanted token."""
        return self._with_only([_reusable(tokens, starts) for tokens in self._kept])

    def _with_only(self, prefixes: list[Sequence[int]]) -> "TreeState":
        fresh = TreeState(self._model)
        source: dict[int, int] = {}
        for prefix in prefixes:
            source.update(zip(fresh.tree.add(prefix), self.tree.add(prefix), strict=True))
        if source:
            fresh._memory.layers = dict(self.recall([source[node] for node in range(len(source))]))
        fresh._computed, fresh._kept = len(source), prefixes
        return fresh


def _reusable(computed: Sequence[int], starts: Sequence[Sequence[int]]) -> Sequence[int]:
    """The beginning of `computed` that these share. It holds none of them whole, as a wanted token must run."""
    lengths = [shared_length(computed, tokens) for tokens in starts]
    whole = [length - 1 for length, tokens in zip(lengths, starts, strict=True) if length == len(tokens)]
    return computed[: min([max(lengths), *whole])]
