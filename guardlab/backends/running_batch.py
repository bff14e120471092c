"""Continuous batching: long answers are written side by side, and one that ends makes room for the next."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from guardlab.backends.attention import Blocks, Kernel, forward
from guardlab.backends.memory import free_memory
from guardlab.backends.placement import cache_bytes
from guardlab.core.limits import GPU_MEMORY

Owner = TypeVar("Owner")

_ALIGNED = 64  # tokens; a GPU's attention kernel copies a mask whose rows are not aligned
_HEADROOM = 256  # tokens. Few answers reach their limit, so a row gets its room as it grows
_FEWEST_ROWS = 8
_LEAST_BYTES_ON_A_CPU = 2 * 10**9


def cache_tokens(model: Any) -> int:
    """The tokens that a batch's KV cache may hold. Unless memory is short, it is the same in every run here."""
    weights = [*model.parameters(), *model.buffers()]
    if cards := {it.device for it in weights if it.is_cuda}:
        total = sum(GPU_MEMORY.value or torch.cuda.get_device_properties(card).total_memory for card in cards)
        held = sum(map(torch.cuda.memory_allocated, cards))  # packed weights may be no parameters
        room = max(0, total - held) // 3  # a tree's cache and a pass take the rest
    else:
        room, free = max(_LEAST_BYTES_ON_A_CPU, sum(it.nbytes for it in weights) // 2), free_memory()
        while room > free // 2:  # a process that takes too much main memory is killed, with no error to catch
            room //= 2
    return int(room // cache_bytes(model.config, model.dtype.itemsize))


@dataclass
class _Row(Generic[Owner]):
    owner: Owner
    length: int  # the tokens that it has computed
    most: int  # the length that it may reach


class RunningBatch(Generic[Owner]):
    """Each sequence has a row of the KV cache to itself, so that a step copies none of it."""

    def __init__(self, model: Any, most_rows: int, most_tokens: int) -> None:
        self._model = model
        self._most_rows, self._most_tokens = most_rows, most_tokens
        self._rows: list[_Row[Owner]] = []
        self._cache: dict[int, Tensor] = {}  # for each layer, [rows, tokens, 2, key heads, size]

    @property
    def owners(self) -> list[Owner]:
        return [row.owner for row in self._rows]

    def has_room(self, length: int, most: int) -> bool:
        """Whether it can take a sequence of this length, which may reach `most`. An empty batch takes any."""
        return len(self._rows) < self._shape([*self._rows, _Row(None, length, most)])[0]

    def _shape(self, rows: Sequence[_Row[Any]]) -> tuple[int, int]:
        """How many rows fit in the memory, if each is as wide as these will soon need, and that width."""
        width = max(min(row.most, row.length + _HEADROOM) for row in rows)
        width += -width % _ALIGNED
        return max(1, min(self._most_rows, self._most_tokens // width)), width

    def add(self, owner: Owner, length: int, most: int, states: Iterable[tuple[int, Tensor]]) -> None:
        """Take a sequence, with each layer's keys and values of the tokens that it has computed."""
        at, row = len(self._rows), _Row(owner, length, most)
        height, width = self._shape([*self._rows, row])
        for layer, own in states:
            stored = self._cache.setdefault(layer, own.new_empty(0, 0, *own.shape[1:]))
            if at == len(stored) or width > stored.shape[1]:
                stored = self._resize(layer, height, width)
            stored[at, :length] = own
            stored[at, length:] = 0  # no mask would hide a NaN that was left here
        self._rows.append(row)

    def make_room(self) -> list[Owner]:
        """Make room for a step. If the memory is too small for that, the shortest rows give way, and are returned."""
        if max(row.length for row in self._rows) < self._cache[0].shape[1]:
            return []
        (height, width), dropped = self._shape(self._rows), []
        while len(self._rows) > height:
            at = min(range(len(self._rows)), key=lambda at: self._rows[at].length)
            dropped.append(self._rows[at].owner)
            self.remove(at)
        for layer in self._cache:
            self._resize(layer, height, width)
        return dropped

    def _resize(self, layer: int, most_rows: int, width: int) -> Tensor:
        before, count = self._cache[layer], len(self._rows)
        *_, heads, size = before.shape
        # A head's keys lie together, as a step reads them.
        stored = before.new_zeros(min(most_rows, max(_FEWEST_ROWS, 2 * count)), 2, heads, width, size).movedim(3, 1)
        stored[:count, : before.shape[1]] = before[:count, :width]
        self._cache[layer] = stored
        return stored

    def remove(self, at: int) -> None:
        """Drop this row. The last one takes its place."""
        last = self._rows.pop()
        if at < len(self._rows):
            self._rows[at] = last
            for stored in self._cache.values():
                stored[at] = stored[len(self._rows)]

    def step(self, tokens: Sequence[int]) -> Tensor:
        """The logits after one more token in each row."""
        layout = _StepLayout(tokens, [row.length for row in self._rows], self._cache, self._model.device)
        logits = forward(self._model, layout, range(len(tokens)))
        for row in self._rows:
            row.length += 1
        return logits


class _StepLayout:
    def __init__(
        self, tokens: Sequence[int], positions: Sequence[int], cache: dict[int, Tensor], device: torch.device
    ) -> None:
        self.tokens, self.positions = tokens, positions
        self._cache = cache
        self._rows, self._ends = torch.arange(len(tokens), device=device), torch.tensor(positions, device=device)
        width = max(positions) + 1
        self._width = width if device.type == "cpu" else width + -width % _ALIGNED
        keys = torch.arange(self._width, device=device).expand(len(tokens), -1)
        self._blocks = Blocks(self._ends[:, None], keys, (keys <= self._ends[:, None])[:, None])

    def attend(self, layer: int, queries: Tensor, states: Tensor, kernel: Kernel) -> Tensor:
        stored = self._cache[layer]
        stored[self._rows.to(stored.device), self._ends.to(stored.device)] = states
        return kernel(queries[:, None], stored[: len(queries), : self._width], self._blocks)[:, 0]
