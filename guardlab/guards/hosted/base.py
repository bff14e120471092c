"""The base of hosted guards: one request per text, a length limit, and the rule for what may be cached."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

from guardlab.backends.web import HttpReply, WebClient
from guardlab.core.digests import digest
from guardlab.core.errors import require_choice, require_range
from guardlab.core.protocols import Guard
from guardlab.core.records import PARTS, Case, Example, Part, Status, Verdict
from guardlab.core.streams import Stream, fan_out, in_order
from guardlab.guards.long_input import POLICIES, fits, plan_for, split_to_fit

T = TypeVar("T")

_RAW_CHARACTERS = 4000
_ROUNDS = 8  # of requests in a call of `judge`, so that few wait for the slowest
_CANNOT_CHANGE_A_VERDICT = (
    *("key_env", "key_header", "concurrency", "timeout_s", "retries"),
    *("requests_per_s", "tokens_per_minute"),
)
_NOT_CACHED = (
    "Verdicts are not cached, as the service can change unseen. "
    "To cache them, give its present version any name: guard.revision=NAME."
)


class Unreadable(Exception):
    """Raised for a reply that holds no verdict."""


@dataclass(kw_only=True, eq=False)
class HostedGuard(Guard):
    url: str
    key_env: str | None = None
    key_header: str = "Authorization"
    revision: str | None = None
    max_characters: int | None = None
    long_input: str = "window"
    concurrency: int = 8
    timeout_s: float = 60.0
    retries: int = 4
    requests_per_s: float | None = None
    tokens_per_minute: int | None = None

    caveat: ClassVar[str | None] = None

    def __post_init__(self) -> None:
        require_choice("long_input", self.long_input, POLICIES)
        if self.max_characters is not None:
            require_range("guard.max_characters", self.max_characters, 1)
        options = {name: getattr(self, name) for name in _CANNOT_CHANGE_A_VERDICT}
        self._client = WebClient(self.url, setting="guard", **options)
        self.note = " ".join(filter(None, [self.caveat, None if self._is_pinned() else _NOT_CACHED])) or None

    @abstractmethod
    def _path(self) -> str:
        """The path of requests, relative to the URL."""

    @abstractmethod
    def _request(self, case: Case) -> Any:
        """The JSON body that asks about this case."""

    @abstractmethod
    def _read(self, reply: Any, case: Case) -> Verdict:
        """The verdict in a reply's JSON. Raises Unreadable if it holds none."""

    def _size(self, case: Case) -> int:
        """How many of the row's characters its request holds."""
        return len(case.text)

    def _is_pinned(self) -> bool:
        """Whether the service's version is known, so that its verdicts may be cached."""
        return self.revision is not None

    def prepare(self, examples: Sequence[Example]) -> tuple[Part, ...]:
        self._client.key.headers()  # a missing key should show before any other work
        return PARTS

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        return in_order(self.judge_stream(cases))

    def judge_stream(self, cases: Iterable[Case]) -> Stream[Verdict]:
        return fan_out((plan_for(case, self._pieces(case), self.long_input) for case in cases), self._ask)

    def inputs(self, case: Case) -> list[str]:
        cut = self._pieces(case)
        return [json.dumps(self._request(it), ensure_ascii=False, indent=2) for it in ([case] if cut is None else cut)]

    def _ask(self, cases: Iterable[Case]) -> Stream[Verdict]:
        def read(case: Case, replies: list[HttpReply]) -> Verdict:
            return self._verdict(replies[0], case)

        plans = (([self._request(case)], partial(read, case)) for case in cases)
        return fan_out(plans, partial(self._client.stream, self._path()))

    def cases_at_once(self) -> int:
        return _ROUNDS * self.concurrency

    def _pieces(self, case: Case) -> list[Case] | None:
        if self.max_characters is None or fits(case, self._size, self.max_characters):
            return None
        return split_to_fit(case, self._size, self.max_characters, self.long_input)

    def _verdict(self, reply: HttpReply, case: Case) -> Verdict:
        if reply.failure:
            return Verdict(reply.failure.status, raw=reply.failure.message)
        raw = json.dumps(reply.body)[:_RAW_CHARACTERS]
        try:
            verdict = self._read(reply.body, case)
        except Unreadable as problem:  # not UNPARSED, which is cached: the next reply may be sound
            return Verdict(Status.ERROR, raw=f"{problem}: {raw}")
        return replace(verdict, raw=verdict.raw or raw, latency_ms=reply.latency_ms)

    def cache_key(self, case: Case) -> str | None:
        return digest(self.describe(), self._request(case)) if self._is_pinned() else None

    def describe(self) -> dict[str, Any]:
        names = [field.name for field in fields(self) if field.name not in _CANNOT_CHANGE_A_VERDICT]
        told = {name: getattr(self, name) for name in names}
        # Reports are shared: a body may hold a policy, and a query a key.
        if (body := told.pop("body", None)) is not None:
            told["body_sha256"] = digest(body)
        told["url"], _, query = self.url.partition("?")
        return {"service": type(self).__name__, **told, **({"query_sha256": digest(query)} if query else {})}

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def close(self) -> None:
        self._client.close()


def find(reply: Any, path: str) -> Any:
    """The value at a path such as `results.0.flagged`, or None."""
    for step in path.split("."):
        if isinstance(reply, list) and step.isdecimal():
            reply = reply[int(step)] if int(step) < len(reply) else None
        else:
            reply = reply.get(step) if isinstance(reply, dict) else None
    return reply


def expect(reply: Any, path: str, kind: type[T]) -> T:
    """The value at a path. Raises Unreadable unless it has exactly this type."""
    value = find(reply, path)
    if type(value) is not kind:  # isinstance would take true for a number
        raise Unreadable(f"no {kind.__name__} at {path}")
    return value


def probability(value: Any, path: str) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise Unreadable(f"no number from 0 to 1 at {path}")
    return float(value)
