"""The edits that every codec yields, in order and without overlap."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str
    otherwise: str | None = None  # a second reading, where the first may garble what was never encoded


def clusters(places: Iterable[int], reach: int) -> Iterator[list[int]]:
    """Ascending numbers in groups, split wherever two lie more than `reach` apart."""
    cluster: list[int] = []
    for place in places:
        if cluster and place - cluster[-1] > reach:
            yield cluster
            cluster = []
        cluster.append(place)
    if cluster:
        yield cluster
