"""How far several masks agree on the units to remove, against masks drawn at random."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DRAWS = 4999


@dataclass(frozen=True)
class Overlap:
    jaccard: float  # over all pairs of masks: the units that both remove, of those that either does
    chance: float  # its mean when each mask is shuffled within each layer
    p: float  # how often shuffled masks agree as much


def overlap(layers: Sequence[NDArray[np.bool_]], seed: int) -> Overlap | None:
    """Each layer is an array of masks by units, true for removed. None if no unit was.

    Shuffling within layers keeps each mask's size and its choice of layers, so neither can pass for agreement.
    """
    masks, removed = len(layers[0]), sum(int(it.sum()) for it in layers)
    if not removed:
        return None
    votes = np.concatenate([it.sum(axis=0) for it in layers])
    shared, chance = int((votes * (votes - 1) // 2).sum()), np.random.default_rng(seed % 2**64)
    drawn = np.sum([_shared_by_chance(it.shape[1], it.sum(axis=1), chance) for it in layers], axis=0)
    sizes = (masks - 1) * removed  # of both masks, summed over the pairs
    p = (1 + int((drawn >= shared).sum())) / (1 + DRAWS)
    return Overlap(shared / (sizes - shared), float(np.mean(drawn / (sizes - drawn))), p)


def _shared_by_chance(units: int, sizes: NDArray[np.int64], chance: np.random.Generator) -> NDArray[np.int64]:
    """For each draw, the units that two random masks share, summed over the pairs.

    Only the number of units that each count of earlier masks removed is tracked, so wide layers cost no more.
    """
    by_votes, shared = np.zeros((len(sizes) + 1, DRAWS), dtype=np.int64), np.zeros(DRAWS, dtype=np.int64)
    by_votes[0] = units
    for earlier, size in enumerate(sizes):
        wanted, others = np.full(DRAWS, size), np.full(DRAWS, units)
        for votes in range(earlier, -1, -1):  # downwards, so that no unit is taken twice
            others = others - by_votes[votes]
            taken = chance.hypergeometric(by_votes[votes], others, wanted)
            by_votes[votes] -= taken
            by_votes[votes + 1] += taken
            wanted, shared = wanted - taken, shared + votes * taken
    return shared
