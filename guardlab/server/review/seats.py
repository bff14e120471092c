"""Who has which row open, so that reviewers who work at the same time get different rows."""

import time
from collections.abc import Sequence

from guardlab.data.reviews import Voted, prompt_digest
from guardlab.server.review.messages import Seat, SeatRequest

_KEPT_SECONDS = 15 * 60  # a closed tab says nothing, so a seat has to lapse


class Seats:
    def __init__(self) -> None:
        self._taken: dict[tuple[str, str], tuple[Voted, float]] = {}

    def take(self, request: SeatRequest, rows: Sequence[Voted]) -> Seat:
        """Move a reviewer to the first row whose prompt is free, or else to the first that is free itself."""
        who, now = (request.kind, request.reviewer), time.monotonic()
        self._taken = {key: it for key, it in self._taken.items() if key != who and now - it[1] < _KEPT_SECONDS}
        ids = {name: row["id"] for name, (row, _) in self._taken.items()}
        prompts = {prompt_digest(row) for row, _ in self._taken.values()} - {None}
        row = min(rows, key=lambda it: (it["id"] in ids.values(), prompt_digest(it) in prompts))
        self._taken[who] = row, now
        return Seat(id=row["id"], others=[name for (_, name), row_id in ids.items() if row_id == row["id"]])
