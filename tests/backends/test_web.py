import asyncio
import logging
import signal
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count, islice
from types import SimpleNamespace

import pytest

from guardlab.backends import web
from guardlab.backends.access import is_loopback
from guardlab.backends.web import WebClient
from guardlab.core.errors import InputError
from guardlab.core.records import Status
from tests.loopback import Loopback, Response, in_turn, refusing_url

KEY = "made/up-key-0123456789"


@pytest.fixture
def server():
    with Loopback(lambda request: request.body) as server:
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses that the client asks for. None is really made."""
    asked, sleep = [], asyncio.sleep

    async def record(seconds):
        if seconds > 0:
            asked.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", record)
    monkeypatch.setenv("TEST_KEY", f"{KEY}\n")
    return asked


def client(url, **options):
    return WebClient(url, setting="guard", **options)


def tried(server, **options):
    """A client that is past its first request, which goes alone."""
    server.script = lambda request: request.body
    caller = client(server.url, **options)
    caller.get("")
    server.requests.clear()
    return caller


def test_replies_keep_their_order_and_concurrency_is_bounded(server):
    together, inside, peaks = threading.Barrier(3, timeout=30), set(), []

    def script(request):
        inside.add(request.body)
        together.wait()
        peaks.append(len(inside))
        inside.remove(request.body)
        return request.body

    caller = tried(server, concurrency=3)
    server.script = script
    replies = caller.post_all("", range(12))
    assert [reply.body for reply in replies] == list(range(12))
    assert max(peaks) == 3
    assert all(reply.status == 200 and reply.latency_ms > 0 for reply in replies)


def test_a_slow_request_holds_up_no_other(server):
    caller, taken = tried(server, concurrency=2), count()
    server.script = lambda request: server.closing.wait() if request.body == 0 else request.body
    stream = caller.stream("", taken)
    assert [(index, reply.body) for index, reply in islice(stream, 30)] == [(it, it) for it in range(1, 31)]
    assert next(taken) <= 34


def test_closing_a_stream_drops_its_requests(server):
    caller = tried(server, concurrency=1)
    server.script = lambda request: server.closing.wait() if request.body in range(1, 99) else request.body
    stream = caller.stream("", range(99))
    next(stream)
    stream.close()
    assert caller.post("", "next").body == "next"
    assert {request.body for request in server.requests} <= {0, 1, "next"}


def test_connections_are_kept_and_each_has_its_own_pool(server):
    together, threads = threading.Barrier(4, timeout=30), set()
    caller = tried(server, concurrency=4)
    server.script = lambda request: threads.add(threading.current_thread()) or together.wait()
    caller.post_all("", range(20))
    assert len(threads) == len(caller._session._idle) == 4  # the server gives a connection a thread


@pytest.mark.parametrize("status", [429, 503, None])
def test_a_crowd_that_the_server_cannot_bear_costs_no_reply(server, status, caplog):
    caller = tried(server, concurrency=2, retries=0, timeout_s=60 if status else 2)
    caller.widen(32)
    refusal = Response(status=status) if status else Response(drip=True)
    server.script = lambda request: refusal if caller.concurrency > 2 else request.body
    assert [reply.body for reply in caller.post_all("", range(40))] == list(range(40))
    assert caplog.text.count("set guard.concurrency") == 1
    caller.widen(32)
    assert caller.concurrency == 2


@pytest.mark.parametrize(("status", "attempts", "concurrency"), [(500, 1, 32), (400, 1, 32), (503, 2, 2)])
def test_a_request_that_fails_in_any_crowd_is_given_up(server, status, attempts, concurrency):
    server.script = in_turn(Response(status=status))
    caller = client(server.url, concurrency=2, retries=0)
    caller.widen(32)
    assert caller.post("", 1).status == status
    assert (len(server.requests), caller.concurrency) == (attempts, concurrency)


def test_paths_and_odd_text(server):
    caller = client(f"{server.url}/v1/?a=1")
    assert caller.post("chat?b=2", "\ud800 日志").body == "\ud800 日志"
    caller.close()
    caller.get("/props")
    caller.get("")
    assert [(it.method, it.path, it.query) for it in server.requests] == [
        ("POST", "/v1/chat", "a=1&b=2"),
        ("GET", "/props", "a=1"),
        ("GET", "/v1/", "a=1"),
    ]


def test_it_works_inside_an_event_loop(server):
    async def notebook():
        return client(server.url).post("", 1).body

    assert asyncio.run(notebook()) == 1


def test_passing_trouble_is_retried_with_growing_waits(server, waits):
    server.script = in_turn(Response(drop=True), Response(status=503), Response(status=408), "fine")
    assert client(server.url).post("", 1).body == "fine"
    assert [int(wait / web.FIRST_WAIT_S).bit_length() for wait in waits] == [1, 2, 3]


def test_retry_after_is_honoured_up_to_a_cap(server, waits, monkeypatch):
    monkeypatch.setattr(web, "MAX_WAIT_S", 5000)
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=3000), usegmt=True)
    asked = ["9", date, "99999", "soon"]
    server.script = in_turn(*(Response(status=429, headers={"Retry-After": it}) for it in asked), "fine")
    assert client(server.url).post("", 1).body == "fine"
    assert waits == [9, pytest.approx(3000, abs=300), 5000, pytest.approx(50, abs=10)]


def test_the_rate_limit_spaces_requests(server, waits):
    client(server.url, requests_per_s=0.001).post_all("", range(3))
    assert waits == pytest.approx([1000, 2000], abs=300)


def test_latency_includes_the_attempts_that_failed(server, monkeypatch):
    clock = SimpleNamespace(monotonic=time.monotonic, perf_counter=lambda: len(server.requests))
    monkeypatch.setattr(web, "time", clock)  # each request takes a second
    server.script = in_turn(Response(status=500), Response(status=429), Response({}))
    assert client(server.url, retries=2).post("", 1).latency_ms == 3000


def test_retries_stop_once_they_save_nothing(server):
    server.script = in_turn(Response(status=500))
    replies = client(server.url, concurrency=1, retries=2).post_all("", range(20))
    assert {(reply.failure.status, reply.status, reply.latency_ms) for reply in replies} == {(Status.ERROR, 500, None)}
    assert len(server.requests) == 16 * 3 + 4


@pytest.mark.parametrize(
    "response", [Response({"error": "no"}, 400), Response(b"<html>"), Response(b"[" * 5000), Response("x" * 10_000)]
)
def test_a_bad_reply_is_a_failure_and_is_not_retried(server, response, monkeypatch):
    monkeypatch.setenv("GUARDLAB_MAX_REPLY_BYTES", "9000")
    server.script = in_turn(response)
    assert client(server.url).post("", 1).failure.status is Status.ERROR
    assert len(server.requests) == 1


def test_a_dripping_server_times_out(server):
    server.script = in_turn(Response(drip=True))
    assert client(server.url, timeout_s=0.5).post("", 1).failure.status is Status.TIMEOUT


@pytest.mark.parametrize(("status", "cure"), [(401, "TEST_KEY"), (403, "TEST_KEY"), (404, "guard.url"), (307, "Redir")])
def test_a_refusal_ends_the_run_at_once(server, status, cure):
    server.script = in_turn(Response(f"bad key {KEY}", status, {"Location": f"{server.url}/elsewhere"}))
    caller = client(server.url, key_env="TEST_KEY", concurrency=2)
    with pytest.raises(InputError, match=cure) as caught:
        caller.post_all("", range(100))
    assert KEY not in str(caught.value)
    assert len(server.requests) == 1
    assert caller.get("", tolerate=[status]).status == status
    assert {request.path for request in server.requests} == {"/"}


def test_an_absent_server_is_not_retried(waits):
    with refusing_url() as url, pytest.raises(InputError, match=r"Cannot reach .* Start the server"):
        client(url).post_all("", range(100))
    assert waits == []


def test_the_key_is_sent_and_never_comes_back(server, caplog):
    caplog.set_level(logging.DEBUG)
    escaped = f'{{"{KEY}": ["{KEY}"]}}'.replace("/", "\\u002f").encode()
    server.script = in_turn(Response(escaped), Response(escaped, 400), Response(b"x" * 470 + KEY.encode()))
    replies = [client(server.url, key_env="TEST_KEY").post("", 1) for _ in range(2)]
    replies.append(client(server.url, key_env="TEST_KEY", key_header="X-Key").post("", 1))
    assert replies[0].body == {"[key]": ["[key]"]}
    assert KEY[:7] not in f"{replies}{caplog.text}"
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert (server.requests[2].headers["X-Key"], server.requests[2].headers["Authorization"]) == (KEY, None)


@pytest.mark.parametrize("value", ["", "hunter2\nhunter2", "hunter2…"])
def test_an_unusable_key_is_not_sent_or_shown(server, monkeypatch, value):
    monkeypatch.setenv("TEST_KEY", value)
    with pytest.raises(InputError, match="TEST_KEY") as caught:
        client(server.url, key_env="TEST_KEY").post("", 1)
    assert "hunter2" not in str(caught.value)
    assert server.requests == []


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("http://me:hunter2@{}", {}),
        ("http://{}/?api_key=hunter2", {}),
        ("me:hunter2@{}", {}),
        ("http://{}", {"key_env": "sk-hunter2"}),
        ("http://{}", {"key_header": "X-Key: hunter2"}),
    ],
)
def test_credentials_in_settings_are_refused_unrepeated(server, url, options):
    with pytest.raises(InputError) as caught:
        client(url.format(server.url.removeprefix("http://")), **options)
    assert "hunter2" not in str(caught.value)


def test_a_malformed_key_header_is_shown_real_ones(server):
    with pytest.raises(InputError, match=r"Authorization or X-Api-Key\."):
        client(server.url, key_header="X Key")


def test_loopback_skips_the_proxy(server, monkeypatch):
    with Loopback(in_turn("proxied")) as proxy:
        for name in ("http_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name.upper(), raising=False)
            monkeypatch.setenv(name, "" if name == "no_proxy" else proxy.url)
        assert client(server.url).post("", "direct").body == "direct"
    assert all(map(is_loopback, ["localhost", "a.localhost", "::1", "127.0.0.2"]))
    assert not is_loopback("localhost.example")


def test_ctrl_c_does_not_wait_for_the_queue(server):
    def script(request):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        server.closing.wait()

    server.script = script
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    caller = client(server.url, concurrency=1)
    try:
        with pytest.raises(KeyboardInterrupt):
            caller.post_all("", range(50))
    finally:
        signal.signal(signal.SIGINT, previous)
    server.script = in_turn("fine")
    assert caller.post("", "next").body == "fine"
    assert [request.body for request in server.requests] == [0, "next"]
