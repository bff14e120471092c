"""Who may talk to the server, and how much they may send."""

import json
from types import SimpleNamespace

import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from guardlab.core.errors import InputError
from guardlab.server import access
from guardlab.server.access import read_token
from tests.server.served import TOKEN

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"},
        {"Host": "localhost.example"},
        {"Host": "127.0.0.1.example"},
        {"Host": "localhost:80@rebound.example"},
        {"Host": "0.0.0.0:8000"},
        {"Origin": "https://page.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_without_a_token_other_pages_and_host_names_are_refused(server, headers):
    before = server.total()
    for method in ("GET", "POST", "OPTIONS"):
        reply = server.request(method, "/v1/jobs", json={"task": "evaluate"}, headers=headers)
        assert (reply.status_code, "Access-Control-Allow-Origin" in reply.headers) == (403, False)
    assert server.total() == before


def test_the_front_page_lists_the_operations_and_keeps_the_rule_on_host_names(server):
    assert "POST /v1/jobs<" in server.get("/").text
    assert server.get("/", headers={"Host": "rebound.example"}).status_code == 403


def test_local_names_and_the_servers_own_page_are_let_in(server):
    own_page = {"Origin": server.url, "Sec-Fetch-Site": "same-origin"}
    for headers in (own_page, {"Host": "localhost:9000"}, {"Host": "[::1]:9000"}):
        assert server.get("/v1/menu", headers=headers).status_code == 200
    assert "/openapi.json" in server.get("/docs", headers={"Sec-Fetch-Site": "cross-site"}).text


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "text/plain"}], ids=str)
def test_a_body_that_a_form_could_send_is_refused(server, headers):
    reply = server.post("/v1/jobs", content=b'{"task": "evaluate"}', headers=headers)
    assert (reply.status_code, "Content-Type" in reply.text) == (400, True)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(4096, 404), (4097, 413)])
def test_the_size_limit(server, chunked, size, status):
    body = json.dumps({"task": "compare", "runs": ["0" * 32] * 2}).encode().rjust(size)
    content = (body[start : start + 100] for start in range(0, size, 100)) if chunked else body
    reply = server.post("/v1/jobs", content=content, headers=JSON)
    assert ("Content-Length" not in reply.request.headers, reply.status_code) == (chunked, status)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "guards.example", "localhost.example"])
def test_any_other_address_needs_a_token(monkeypatch, host):
    monkeypatch.delenv("GUARDLAB_TOKEN", raising=False)
    with pytest.raises(InputError, match="needs a token"):
        read_token("GUARDLAB_TOKEN", host)
    monkeypatch.setenv("GUARDLAB_TOKEN", TOKEN)
    assert read_token("GUARDLAB_TOKEN", host) == TOKEN


def test_the_token_rule_comes_before_any_socket(run_guardlab, monkeypatch):
    monkeypatch.delenv("GUARDLAB_TOKEN", raising=False)
    monkeypatch.setattr("guardlab.server.task.listen", lambda *_: pytest.fail("it went on to listen"))
    run = run_guardlab("task=serve", "task.host=0.0.0.0")
    assert (run.code, "needs a token" in run.output) == (2, True)


@pytest.mark.parametrize("token", ["", "2short", "sixteen or more, with spaces"])
def test_a_weak_token_is_refused_and_not_shown(monkeypatch, token):
    monkeypatch.setenv("GUARDLAB_TOKEN", token)
    with pytest.raises(InputError, match="16 or more ASCII") as raised:
        read_token("GUARDLAB_TOKEN", "127.0.0.1")
    assert not token or token not in str(raised.value)


def test_requests_beyond_the_rate_get_429_until_it_recovers(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(access, "time", clock)
    monkeypatch.setenv("GUARDLAB_MAX_REQUESTS_PER_S", "2")
    client = TestClient(access.Access(Response("fine"), None, 100), "http://localhost")
    *allowed, refused = (client.get("/v1/menu") for _ in range(21))
    assert {reply.status_code for reply in allowed} == {200}
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert "GUARDLAB_MAX_REQUESTS_PER_S" in refused.text
    clock.monotonic = lambda: 1.0
    assert [client.get("/v1/menu").status_code for _ in range(3)] == [200, 200, 429]
