"""When a request may start, so that a service's quotas hold."""

from collections import deque

_MINUTE_S = 61.0  # with a second to spare, as the service times a request by its arrival
_BYTES_PER_TOKEN = 3  # of JSON. English has about 4, so this errs on the slow side


class Pacer:
    def __init__(self, requests_per_s: float | None, tokens_per_minute: int | None) -> None:
        self._gap_s = 1 / requests_per_s if requests_per_s else 0.0
        self._quota = tokens_per_minute
        self._next_start = 0.0
        self._recent: deque[tuple[float, float]] = deque()  # the start and the tokens of each request that counts

    def book(self, now: float, size: int) -> float:
        """The time at which a request of `size` bytes starts. One that exceeds the quota gets a minute to itself."""
        start = max(now, self._next_start)
        if self._quota:
            self._recent.append((start, tokens := size / _BYTES_PER_TOKEN))
            while len(self._recent) > 1 and sum(used for _, used in self._recent) > self._quota:
                start = max(start, self._recent.popleft()[0] + _MINUTE_S)
            self._recent[-1] = (start, tokens)
        self._next_start = start + self._gap_s
        return start
