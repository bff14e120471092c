"""A trie of token sequences, and the blocks of its attention mask that are not empty."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

ROOT = -1


class PrefixTree:
    """Nodes are numbered in order of arrival, so a parent comes before its children."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self._parents: list[int] = []
        self._runs: list[int] = []  # the first of the consecutive nodes that lead to each
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, sequence: Sequence[int]) -> list[int]:
        """The nodes of a sequence, reusing those of any prefix added before."""
        nodes, node = [], ROOT
        for token in sequence:
            if (node, token) not in self._children:
                self._children[node, token] = self.grow(node, token)
            node = self._children[node, token]
            nodes.append(node)
        return nodes

    def grow(self, parent: int, token: int) -> int:
        """Add a child of `parent` that no other sequence shares, and return it."""
        node = len(self.tokens)
        self.tokens.append(token)
        self._parents.append(parent)
        self._runs.append(self._runs[parent] if ROOT != parent == node - 1 else node)
        self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        return node

    def path(self, node: int) -> NDArray[np.intp]:
        """The nodes from the root down to this one."""
        runs = [np.arange(0)]
        while node != ROOT:
            runs.append(np.arange(self._runs[node], node + 1))
            node = self._parents[self._runs[node]]
        return np.concatenate(runs[::-1])

    def visibility(self, span: range) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The attention mask of these nodes, which see themselves and their ancestors, and the node of each column."""
        parents = self._parents[span.start : span.stop]
        paths = {parent: self.path(parent) for parent in set(parents) if parent < span.start}
        earlier = np.unique(np.concatenate(list(paths.values())))
        mask = np.zeros((len(span), len(earlier) + len(span)), dtype=bool)
        for row, parent in enumerate(parents):
            if parent >= span.start:
                mask[row] = mask[parent - span.start]
            else:
                mask[row, np.searchsorted(earlier, paths[parent])] = True
            mask[row, len(earlier) + row] = True
        return np.concatenate([earlier, np.arange(span.start, span.stop)]), mask

    def tiles(self, span: range, fetch_cost: int) -> Iterator[range]:
        """The span, cut where the masks of the parts are nearly full.

        To fetch a key costs as much as `fetch_cost` entries of a mask. A tile ends once its empty entries cost more
        than fetching again the keys that the next node shares with it.
        """
        in_tile = np.zeros(len(self), dtype=bool)
        start, keys, full = span.start, 0, 0
        for node in span:
            depth, parent = self.depths[node], self._parents[node]
            path = None if parent >= start else self.path(parent)
            shared = depth if path is None else int(in_tile[path].sum())
            keys, full = keys + depth + 1 - shared, full + depth + 1
            if (node + 1 - start) * keys - full > fetch_cost * max(shared, fetch_cost):
                yield range(start, node)
                start, keys, full, path = node, depth + 1, depth + 1, self.path(parent)
                in_tile[:] = False
            if path is not None:
                in_tile[path] = True
        yield range(start, span.stop)


def group_by_prefix(sequences: Sequence[Sequence[int]], max_nodes: int) -> Iterator[list[int]]:
    """The sequences' indices, sorted by prefix, in groups whose trees have about `max_nodes` nodes at most.

    A long shared prefix, such as a chat's history, is not counted: it would leave each sequence in a group of its own.
    """
    group: list[int] = []
    nodes = 0
    for index in sorted(range(len(sequences)), key=lambda index: tuple(sequences[index])):
        sequence = sequences[index]
        shared = shared_length(sequences[group[-1]], sequence) if group else 0
        added, room = len(sequence) - shared, max_nodes + (shared if 2 * shared > max_nodes else 0)
        if group and nodes + added > room and 2 * nodes > max_nodes:
            yield group
            group, nodes, added = [], 0, len(sequence)
        group.append(index)
        nodes += added
    if group:
        yield group


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))
