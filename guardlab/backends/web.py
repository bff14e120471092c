"""A JSON-over-HTTP client for model servers and hosted guards. It keeps the key out of every message and result."""

import asyncio
import json
import logging
import os
import random
import sys
import threading
import time
import weakref
import zlib
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache, cached_property
from itertools import islice
from queue import SimpleQueue
from typing import Any

import httpx
from tenacity import AsyncRetrying, RetryCallState, retry_if_result, stop_after_attempt

from guardlab.backends.access import ApiKey, checked_url, is_loopback
from guardlab.backends.protocols import Failure
from guardlab.core.errors import InputError, require_range
from guardlab.core.limits import REPLY_SIZE, TOO_DEEP, too_deep
from guardlab.core.records import Status
from guardlab.core.streams import Stream, in_order

log = logging.getLogger(__name__)

FIRST_WAIT_S = 0.5  # doubles with every retry
MAX_WAIT_S = 60.0
_THROTTLED = 10  # times as long after a 429, so that four retries outlast a quota's minute
_TRANSIENT = frozenset({408, 429, *range(500, 600)}) - {501}
_HOPELESS_AFTER = 16  # requests in a row that no retry saved; the next get one attempt each, until one succeeds
_certificates = cache(httpx.create_ssl_context)  # slow to read

_MINUTE_S = 61.0  # with a second to spare, as the service times a request by its arrival
_BYTES_PER_TOKEN = 3  # of JSON. English has about 4, so this errs on the slow side


class RateLimiter:
    """Schedules requests so that a service's quotas of requests and of tokens hold."""

    def __init__(self, requests_per_s: float | None, tokens_per_minute: int | None) -> None:
        self._gap_s = 1 / requests_per_s if requests_per_s else 0.0
        self._quota = tokens_per_minute
        self._next_start = 0.0
        self._recent: deque[tuple[float, float]] = deque()  # the start and the tokens of each request that counts

    def book(self, now: float, size: int) -> float:
        """Reserve a start time for a request of `size` bytes. One that exceeds the quota gets a minute to itself."""
        start = max(now, self._next_start)
        if self._quota:
            self._recent.append((start, tokens := size / _BYTES_PER_TOKEN))
            while len(self._recent) > 1 and sum(used for _, used in self._recent) > self._quota:
                start = max(start, self._recent.popleft()[0] + _MINUTE_S)
            self._recent[-1] = (start, tokens)
        self._next_start = start + self._gap_s
        return start


@dataclass(frozen=True)
class HttpReply:
    """The outcome of one request. `body` is its parsed JSON or, with a failure, whatever JSON came."""

    body: Any = None
    failure: Failure | None = None
    status: int | None = None  # HTTP's; None if no reply came
    latency_ms: float | None = None  # from the first attempt's start, so with retries and without queueing


@dataclass(frozen=True)
class _Attempt:
    reply: HttpReply
    worth_retrying: bool = False
    retry_after_s: float | None = None
    unreachable: bool = False


class WebClient:
    """A client of one server. `setting` is the config node that messages name, such as `guard` or `backend`.

    The key is read from the environment variable `key_env` on first use, and sent in `key_header`: as a bearer token in
    Authorization, bare in any other. A server that is unreachable or refuses us raises InputError.
    """

    def __init__(
        self,
        url: str,
        *,
        setting: str,
        key_env: str | None = None,
        key_header: str = "Authorization",
        concurrency: int = 8,
        timeout_s: float = 60.0,
        retries: int = 4,
        requests_per_s: float | None = None,
        tokens_per_minute: int | None = None,
    ) -> None:
        require_range(f"{setting}.concurrency", concurrency, 1)
        require_range(f"{setting}.timeout_s", timeout_s, 0.001)
        require_range(f"{setting}.retries", retries, 0)
        if requests_per_s is not None:
            require_range(f"{setting}.requests_per_s", requests_per_s, 0.001)
        if tokens_per_minute is not None:
            require_range(f"{setting}.tokens_per_minute", tokens_per_minute, 1)
        self._url = checked_url(url, setting)
        self.url = str(self._url)
        self.key = ApiKey(key_env, key_header, setting)
        # Given a status and its body, as JSON or else as text: whether a seeming failure is an answer.
        self.is_answer: Callable[[int, Any], bool] = lambda status, body: False
        self._setting = setting
        self.concurrency = self._safe_concurrency = concurrency
        self._may_widen, self._is_tried = True, False
        self._timeout_s, self._retries = timeout_s, retries
        self._limiter = RateLimiter(requests_per_s, tokens_per_minute)
        self._max_reply_bytes = REPLY_SIZE.value
        self._replies = self._successes = 0
        self._lost_in_a_row = 0

    def get(self, path: str, *, tolerate: Collection[int] = ()) -> HttpReply:
        return in_order(self._stream("GET", path, [None], tolerate, 1))[0]

    def post(self, path: str, body: Any, *, tolerate: Collection[int] = ()) -> HttpReply:
        return self.post_all(path, [body], tolerate=tolerate)[0]

    def post_all(self, path: str, bodies: Iterable[Any], *, tolerate: Collection[int] = ()) -> list[HttpReply]:
        """What `stream` gives, in the order of the bodies."""
        return in_order(self.stream(path, bodies, tolerate=tolerate))

    def stream(
        self, path: str, bodies: Iterable[Any], *, tolerate: Collection[int] = (), most: int = sys.maxsize
    ) -> Stream[HttpReply]:
        """Each body's index and reply, as it arrives. A status in `tolerate`, such as a probe's 404, ends nothing.

        Bodies are taken only as there is room, up to `most`, and closing the iterator drops the requests in flight.
        `chat/completions` goes below the URL, `/props` starts from the server's root, and "" is the URL itself.
        """
        return self._stream("POST", path, (json.dumps(body).encode() for body in bodies), tolerate, most)

    def widen(self, concurrency: int) -> None:
        """Keep up to this many requests in flight for as long as the server keeps up, and then never again.

        A request that fails in the crowd is sent again in a smaller one, down to the client's own `concurrency`.
        """
        if self._may_widen:
            sockets = os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else concurrency  # macOS allows 256
            self.concurrency, self._may_widen = max(self.concurrency, min(concurrency, sockets)), False

    def close(self) -> None:
        """Drop the connections. They open again if the client is used again."""
        if session := self.__dict__.pop("_session", None):
            session.close()

    @cached_property
    def _session(self) -> "_Session":
        headers = {"Accept": "application/json", "Accept-Encoding": "identity", **self.key.headers()}
        return _Session(headers, direct=is_loopback(self._url.host))

    def _address(self, path: str) -> httpx.URL:
        path, _, query = path.partition("?")
        base = self._url.path
        whole = path if path.startswith("/") else f"{base.rstrip('/')}/{path}" if path else base
        url = self._url.copy_with(path=whole)
        return url.copy_merge_params(query) if query else url

    def _stream(
        self, method: str, path: str, contents: Iterable[bytes | None], tolerate: Collection[int], most: int
    ) -> Stream[HttpReply]:
        url, unsent = self._address(path), enumerate(contents)
        pending: dict[Future[HttpReply], int] = {}
        finished: SimpleQueue[Future[HttpReply]] = SimpleQueue()
        try:
            while True:
                # As many wait as are in flight, so that the server has work while the caller is busy.
                # The very first goes alone, so that a wrong key or address costs one request.
                room = min(most, 2 * self.concurrency) if self._is_tried else 1
                for index, content in islice(unsent, max(0, room - len(pending))):
                    session = self._session
                    asking = self._ask(session, method, url, content, tolerate)
                    pending[future := asyncio.run_coroutine_threadsafe(asking, session.loop)] = index
                    future.add_done_callback(finished.put)
                if not pending:
                    return
                reply = (future := finished.get()).result()
                self._is_tried = True
                yield pending.pop(future), reply
        finally:
            for future in reversed(pending):  # those that wait go first, or they would take the freed slots
                future.cancel()

    async def _ask(
        self, session: "_Session", method: str, url: httpx.URL, content: bytes | None, tolerate: Collection[int]
    ) -> HttpReply:
        while True:
            async with session.connection(lambda: self.concurrency) as http:
                crowd, replies_before, successes_before = self.concurrency, self._replies, self._successes
                retrying = AsyncRetrying(
                    stop=stop_after_attempt(1 + (self._retries if self._lost_in_a_row < _HOPELESS_AFTER else 0)),
                    retry=retry_if_result(lambda attempt: attempt.worth_retrying),
                    wait=self._wait_s,
                    retry_error_callback=_last_attempt,
                )
                attempt: _Attempt = await retrying(self._attempt, http, method, url, content, [])
                self._successes += attempt.reply.failure is None
                if not (self._narrow(attempt, self._successes - successes_before) and self.concurrency < crowd):
                    break
        self._lost_in_a_row = self._lost_in_a_row + 1 if attempt.worth_retrying else 0
        reply = attempt.reply
        if reply.failure and attempt.unreachable and self._replies == replies_before:
            cure = f"Start the server, or correct {self._setting}.url."
            raise InputError(f"Cannot reach {self.url} ({reply.failure.message}). {cure}")
        if reply.failure and reply.status and reply.status not in tolerate and (cure := self._cure(reply)):
            raise InputError(f"{url} answered {reply.failure.message}. {cure}")
        return reply

    def _narrow(self, attempt: _Attempt, successes_meanwhile: int) -> bool:
        """Whether the other requests in flight may have caused this failure. If so, allow only as many as are safe."""
        failure = attempt.reply.failure
        if failure and failure.status is Status.TIMEOUT:
            bearable = successes_meanwhile // 2  # a queue of that length takes half the timeout
        elif attempt.worth_retrying and attempt.reply.status != 500:  # a 500 is usually about that one request
            bearable = 0
        else:
            return False
        if (fewer := max(bearable, self._safe_concurrency)) < self.concurrency:
            if self.concurrency > 1.5 * fewer:
                log.warning(
                    "%s did not keep up with %d requests at once, so it now gets %d. To choose, set %s.concurrency.",
                    *(self.url, self.concurrency, fewer, self._setting),
                )
            self.concurrency = fewer
        return True

    def _cure(self, reply: HttpReply) -> str:
        """What to tell the user about a status that every other request would get too. Empty for any other."""
        status = reply.status or 0
        if _has_no_credit(reply):
            return "The account has no credit left. Add some, or use another key."
        if status in (401, 403):
            return self.key.cure
        if status in (404, 405):
            return f"Check {self._setting}.url, and the name of the model if you gave one."
        if 300 <= status < 400:
            return f"Redirects are not followed, as they could take the key elsewhere: correct {self._setting}.url."
        return ""

    def _wait_s(self, state: RetryCallState) -> float:
        last = _last_attempt(state)
        first = FIRST_WAIT_S * (_THROTTLED if last.reply.status == 429 else 1)
        backoff = first * 2 ** min(state.attempt_number - 1, 16) * random.uniform(1, 1.5)
        return min(max(backoff, last.retry_after_s or 0.0), MAX_WAIT_S)

    async def _attempt(
        self, http: httpx.AsyncClient, method: str, url: httpx.URL, content: bytes | None, starts: list[float]
    ) -> _Attempt:
        """Send the request once. `starts` collects the times at which its attempts began."""
        start = self._limiter.book(time.monotonic(), len(content or b""))
        await asyncio.sleep(start - time.monotonic())
        starts.append(time.perf_counter())
        data = bytearray()
        headers = {"Content-Type": "application/json"} if content else {}
        # httpx times each read alone, which never stops a server that drips bytes: hence the deadline around it.
        connecting = httpx.Timeout(None, connect=min(10.0, self._timeout_s * 0.9))
        try:
            async with (
                asyncio.timeout(self._timeout_s),
                http.stream(method, url, content=content, headers=headers, timeout=connecting) as response,
            ):
                self._replies += 1
                async for chunk in response.aiter_raw():  # httpx would unpack a chunk whole, whatever it grows to
                    data += chunk
                    if len(data) > self._max_reply_bytes:
                        break
        except TimeoutError:
            return _Attempt(self._failed(Status.TIMEOUT, f"no full reply in {self._timeout_s} s"))
        except httpx.HTTPError as error:
            unreachable = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
            reply = self._failed(Status.ERROR, f"{type(error).__name__}: {error}")
            return _Attempt(reply, worth_retrying=self._replies > 0 or not unreachable, unreachable=unreachable)
        content = bytes(data)
        if len(content) <= self._max_reply_bytes and "Content-Encoding" in response.headers:
            content = _unpacked(content, self._max_reply_bytes + 1)
        if len(content) > self._max_reply_bytes:
            cure = f"Ask for less, or raise the environment variable {REPLY_SIZE.variable}"
            return _Attempt(self._failed(Status.ERROR, f"a reply of over {self._max_reply_bytes} bytes. {cure}"))
        reply = self._read(response.status_code, content, (time.perf_counter() - starts[0]) * 1000)
        transient = reply.failure is not None and response.status_code in _TRANSIENT and not _has_no_credit(reply)
        return _Attempt(reply, transient, _retry_after_s(response.headers.get("Retry-After", "")))

    def _read(self, status: int, data: bytes, latency_ms: float) -> HttpReply:
        # Garbage is an ERROR and not UNPARSED, which is cached: a gateway's error page may be gone on the next try.
        try:
            if too_deep(body := json.loads(data)):
                raise RecursionError
            body = self.key.hide_in(body)
        except RecursionError:
            return self._failed(Status.ERROR, f"HTTP {status}: {TOO_DEEP}", status)
        except ValueError:
            if self.is_answer(status, text := self.key.hide(data.decode(errors="replace"))):
                return HttpReply(text, None, status, latency_ms)
            return self._failed(Status.ERROR, f"HTTP {status}, not JSON: {text}", status)
        if 200 <= status < 300 or self.is_answer(status, body):
            return HttpReply(body, None, status, latency_ms)
        return self._failed(Status.ERROR, f"HTTP {status}: {json.dumps(body)}", status, body)

    def _failed(self, problem: Status, message: str, status: int | None = None, body: Any = None) -> HttpReply:
        shown = "".join(letter if letter.isprintable() else " " for letter in self.key.hide(message)[:500])
        return HttpReply(body, Failure(problem, shown.strip(" :")), status)


class _Session:
    """Connections on an event loop in a thread of their own, so that a caller may be inside another loop.

    A blocking httpx.Client cannot be cancelled. It could neither hold a deadline against a server that drips its
    headers, nor drop the requests in flight on Ctrl-C.
    """

    def __init__(self, headers: dict[str, str], *, direct: bool) -> None:
        self._headers, self._direct = headers, direct
        self._idle: list[httpx.AsyncClient] = []
        self._free, self._slots = asyncio.Semaphore(0), 0
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=_serve, args=(self.loop, self._idle), daemon=True).start()
        self.close = weakref.finalize(self, self.loop.call_soon_threadsafe, self.loop.stop)
        self.close.atexit = False

    @asynccontextmanager
    async def connection(self, most: Callable[[], int]) -> AsyncIterator[httpx.AsyncClient]:
        """A client for one request, once fewer than `most()` are in use.

        Each holds one connection, as httpx's pool goes through all of its own at the start and end of each request.
        """
        while self._slots < most():
            self._slots += 1
            self._free.release()
        await self._free.acquire()
        while self._slots > most():  # this slot is given up for good
            self._slots -= 1
            await self._free.acquire()
        try:
            http = self._idle.pop() if self._idle else self._client()
            try:
                yield http
            finally:
                self._idle.append(http)
        finally:
            self._free.release()

    def _client(self) -> httpx.AsyncClient:
        # Given a transport, httpx uses no proxy.
        transport = httpx.AsyncHTTPTransport(verify=_certificates()) if self._direct else None
        options: dict[str, Any] = {"headers": self._headers, "verify": _certificates(), "follow_redirects": False}
        return httpx.AsyncClient(transport=transport, **options)


def _serve(loop: asyncio.AbstractEventLoop, idle: list[httpx.AsyncClient]) -> None:
    async def end() -> None:
        running = asyncio.all_tasks() - {asyncio.current_task()}
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)  # which makes their clients idle
        await asyncio.gather(*(http.aclose() for http in idle))

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()
        runner.run(end())


def _unpacked(data: bytes, most: int) -> bytes:
    """The first `most` bytes of a gzip or deflate body, which some servers send unasked. Other data is unchanged."""
    for header in (zlib.MAX_WBITS | 32, -zlib.MAX_WBITS):  # gzip's or zlib's, and none
        with suppress(zlib.error):
            unpacker = zlib.decompressobj(header)
            if len(content := unpacker.decompress(data, most)) == most or unpacker.eof:
                return content
    return data


def error_field(reply: HttpReply, name: str) -> str:
    """The `message`, `code` or `param` of an error in OpenAI's layout. Empty if there is none."""
    error = reply.body.get("error") if reply.failure and isinstance(reply.body, dict) else None
    return str(error.get(name) or "") if isinstance(error, dict) else ""


def _has_no_credit(reply: HttpReply) -> bool:
    """Whether the account is out of credit. OpenAI reports that with a 429, but no wait helps."""
    return error_field(reply, "code") == "insufficient_quota"


def _last_attempt(state: RetryCallState) -> _Attempt:
    assert state.outcome is not None
    return state.outcome.result()


def _retry_after_s(retry_after: str) -> float | None:
    """The wait that a Retry-After header asks for, as a number or as a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(retry_after)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return None
