"""One worker that judges all the requests that are waiting, in one call of the guard."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import islice

from guardlab.core.protocols import Guard, judged_at_once
from guardlab.core.records import Case, Verdict
from guardlab.core.streams import in_order
from guardlab.guards.chain import layers
from guardlab.guards.hosted.base import HostedGuard
from guardlab.server.messages import ApiError

Outcome = Verdict | BaseException  # the guard's answer to a case, or what it raised
Answer = Future[list[Outcome]]

_DRAIN_SECONDS = 5
_SHARE = 32  # of one request's cases in a batch, so that a short request does not wait for all of a long one
_RETRY = {"Retry-After": "1"}


def stopping() -> ApiError:
    return ApiError(503, "The server is stopping. Send the request again.", _RETRY)


class Batcher:
    """It never waits for a batch to fill: a batch is whatever came while the last one was judged.

    `capacity` bounds the cases that are waiting or being judged. Only its thread calls the guard.
    """

    def __init__(self, guard: Guard, capacity: int) -> None:
        self.capacity, self.closed = capacity, False
        self._guard = guard
        # A service answers that many in the time of one. A model takes longer for each case that joins a batch.
        self._share = max([_SHARE, *(it.concurrency for it in layers(guard) if isinstance(it, HostedGuard))])
        self._open: dict[Answer, tuple[Sequence[Case], list[Outcome]]] = {}  # the cases, and their outcomes so far
        self._changed = threading.Condition()
        self._worker = threading.Thread(target=self._work, name="guard", daemon=True)
        self._worker.start()

    @property
    def waiting(self) -> int:
        with self._changed:
            return sum(len(cases) for cases, _ in self._open.values())

    def submit(self, cases: Sequence[Case]) -> Answer:
        """One outcome per case, in order. Cancelling the future frees its place."""
        if len(cases) > self.capacity:
            raise ApiError(413, f"The request has over {self.capacity} texts. Send fewer, or raise task.max_waiting.")
        request: Answer = Future()
        request.add_done_callback(self._forget)
        with self._changed:
            if self.closed:
                raise stopping()
            if self.waiting + len(cases) > self.capacity:
                raise ApiError(429, "Too many texts are waiting. Slow down, or raise task.max_waiting.", _RETRY)
            self._open[request] = cases, []
            self._changed.notify_all()
        return request

    def close(self) -> None:
        """Take no more requests. Those that came get a few seconds for their verdicts, and then an error."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._open, _DRAIN_SECONDS)
            for request in list(self._open):
                with suppress(InvalidStateError):
                    request.set_exception(stopping())

    def join(self) -> None:
        """After `close`, wait for the guard's last call, as ending a process inside torch can abort it."""
        self._worker.join()

    def _forget(self, request: Answer) -> None:
        with self._changed:
            self._open.pop(request, None)
            self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._open or self.closed)
                if not (batch := dict(self._open)):
                    return
            self._answer(batch)

    def _answer(self, batch: dict[Answer, tuple[Sequence[Case], list[Outcome]]]) -> None:
        shares = {request: cases[len(found) :][: self._share] for request, (cases, found) in batch.items()}
        every = [case for share in shares.values() for case in share]
        together = self._attempt(every)
        outcomes = iter(together)
        for request, (cases, found) in batch.items():
            if len(together) == len(every):
                found += islice(outcomes, len(shares[request]))
            else:  # a crash does not say which case caused it, so each is judged alone
                found += [self._attempt([case])[0] for case in shares[request] if not request.done()]
            if len(found) == len(cases):
                with suppress(InvalidStateError):  # its client has left, or the server has stopped
                    request.set_result(found)

    def _attempt(self, cases: Sequence[Case]) -> Sequence[Outcome]:
        """A verdict for each case, or else one exception."""
        try:
            return in_order(judged_at_once(self._guard, cases))
        except BaseException as error:  # sys.exit in a user's guard must not end the worker
            return [error]
