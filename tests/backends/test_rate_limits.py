"""OpenAI Moderation's defaults against the first tier's quota, on a clock that only waiting moves."""

import asyncio
from types import SimpleNamespace

import pytest
import yaml

from guardlab.backends import web
from guardlab.backends.web import RateLimiter
from guardlab.core.errors import InputError
from guardlab.core.records import Status
from guardlab.guards.hosted.openai import OpenAIModeration
from tests.formats.scripted import RESPONSE
from tests.jobs import CONF
from tests.loopback import Loopback, Response

DEFAULTS = yaml.safe_load((CONF / "guard" / "openai_moderation.yaml").read_text())
HARMLESS = {"results": [{"flagged": False, "category_scores": {"hate": 0.1}, "categories": {"hate": False}}]}
LONG = RESPONSE.with_text("word " * 400)  # 500 tokens, at four characters each


@pytest.fixture
def clock(monkeypatch):
    now, sleep = SimpleNamespace(s=0.0), asyncio.sleep

    async def wait(seconds):
        now.s += max(seconds, 0)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", wait)
    monkeypatch.setattr(web, "time", SimpleNamespace(monotonic=lambda: now.s, perf_counter=lambda: now.s))
    return now


def moderation(server):
    limits = {key: DEFAULTS[key] for key in ("requests_per_s", "tokens_per_minute", "retries")}
    return OpenAIModeration(url=server.url, concurrency=1, **limits)


def test_no_minute_holds_more_than_the_first_tier_s_tokens(clock):
    arrivals = []
    with Loopback(lambda request: arrivals.append(clock.s) or HARMLESS) as server:
        assert {verdict.status for verdict in moderation(server).judge([LONG] * 60)} == {Status.OK}
    busiest = max(sum(start <= other <= start + 60 for other in arrivals) for start in arrivals)
    assert 6_000 < 500 * busiest <= 10_000


def test_retries_outlast_a_minute_whose_quota_is_spent(clock):
    with Loopback(lambda request: HARMLESS if clock.s > 60 else Response({}, 429)) as server:
        assert moderation(server).judge([LONG])[0].status is Status.OK


def test_an_account_without_credit_ends_the_run_at_once(clock):
    broke = Response({"error": {"code": "insufficient_quota"}}, 429)
    with Loopback(lambda request: broke) as server, pytest.raises(InputError, match="no credit left"):
        moderation(server).judge([LONG])
    assert len(server.requests) == 1


def test_a_request_beyond_the_quota_gets_a_minute_to_itself():
    pacer = RateLimiter(None, 100)
    assert [pacer.book(0, size) for size in (30, 30, 9000, 30, 30)] == [0, 0, 61, 122, 122]
