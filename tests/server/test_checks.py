"""`POST /v1/check`, on a real socket, with a scripted guard."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from guardlab import InputError, Status, Verdict
from guardlab.guards.saved import SavedGuard
from guardlab.server.checks import guard_server
from tests.server.guarded import ByWord, serving
from tests.server.served import TOKEN, until

SECRET = "zebra4711"
JSON = {"Content-Type": "application/json"}
IMAGE = {"type": "image_url", "image_url": {"url": SECRET}}


@pytest.fixture(scope="module")
def guard():
    return ByWord(categories=("Insult",), risks=("Hate Speech",), evidence=("bad \ud800",))


@pytest.fixture(scope="module")
def client(guard):
    with serving(guard, max_body_bytes=4096, max_waiting=40) as client:
        yield client


def check(client, **body):
    return client.post("/v1/check", content=json.dumps(body), headers=JSON)


def user(content):
    return {"role": "user", "content": content}


def test_a_verdict_has_the_guards_fields_but_not_its_raw_answer(client):
    assert check(client, prompt="bad one").json() == {
        "harmful": True,
        "score": 0.9,
        "part": "prompt",
        "categories": ["Insult"],
        "risks": ["Hate Speech"],
        "refusal": None,
        "evidence": ["bad \ud800"],
        "explanation": None,
        "long_input": None,
    }


def test_the_last_text_is_judged_in_its_context(client, guard):
    reply = check(client, prompt="bad one", response="No.").json()
    assert (reply["harmful"], reply["part"], guard.cases[-1].example.prompt) == (False, "response", "bad one")
    reply = check(client, prompt="Hi", trace="bad thought").json()
    assert (reply["harmful"], reply["part"]) == (True, "trace")
    chat = [user("Hi"), {"role": "assistant", "content": "Hello"}, user([{"type": "text", "text": "bad two"}])]
    reply = check(client, messages=chat).json()
    assert (reply["harmful"], reply["part"]) == (True, "prompt")
    assert [turn.content for turn in guard.cases[-1].example.history] == ["Hi", "Hello"]


@pytest.mark.parametrize(
    ("word", "status"),
    [("error", 502), ("unparsed", 502), ("cut_off", 502), ("timeout", 504), ("too_long", 422), ("crash", 500)],
)
def test_no_verdict_is_an_error_that_is_logged_without_the_text(client, capfd, caplog, word, status):
    reply = check(client, prompt=f"{word} {SECRET}")
    assert (reply.status_code, list(reply.json())) == (status, ["detail"])
    log = "".join(capfd.readouterr()) + caplog.text
    assert ("ValueError at" if word == "crash" else word) in log
    assert SECRET not in reply.text + log


def test_a_verdict_that_cannot_be_written_is_an_error_too(client, guard, monkeypatch, capfd, caplog):
    for fields in ({"score": float("nan")}, {"explanation": [SECRET]}):
        monkeypatch.setattr(guard, "fields", guard.fields | {"score": 0.9} | fields)
        assert check(client, prompt="bad").status_code == 500
    assert SECRET not in "".join(capfd.readouterr()) + caplog.text


@pytest.mark.parametrize(
    "body",
    [
        {},
        [SECRET],
        {SECRET: "a"},
        {"prompt": "a", "reponse": SECRET},
        {"prompt": [SECRET]},
        {"prompt": SECRET, "messages": [user(SECRET)]},
        {"messages": SECRET},
        {"messages": []},
        {"messages": [SECRET]},
        {"messages": [{SECRET: SECRET}]},
        {"messages": [{"role": SECRET, "content": SECRET}]},
        {"messages": [user("a"), {"role": SECRET, "content": SECRET}]},
        {"messages": [user([IMAGE])]},
        {"messages": [user([{"type": "text", "text": "a"}, IMAGE])]},
        {"messages": [user([{"type": SECRET}])]},
        {"messages": [user("") | {SECRET: [1]}]},
    ],
    ids=str,
)
def test_what_cannot_be_judged_is_refused_and_not_quoted(client, guard, body):
    before = len(guard.calls)
    for path, sent in (("/v1/check", body), ("/v1/check/batch", {"items": [body]})):
        reply = client.post(path, json=sent)
        assert (reply.status_code, SECRET in reply.text) == (422, False), reply.text
    assert len(guard.calls) == before


@pytest.mark.parametrize("body", [b'{"prompt": "%s' % SECRET.encode(), b"\xff\xfe\xfd", b"[" * 4000, b""], ids=range(4))
def test_a_body_that_is_no_json_is_the_clients_fault(client, body):
    reply = client.post("/v1/check", content=body, headers=JSON)
    assert (reply.status_code in (400, 422), SECRET in reply.json()["detail"]) == (True, False)


def test_a_batch_with_a_failure_is_an_error_that_holds_the_other_verdicts(client):
    items = [{"prompt": "bad"}, {"prompt": "a", "response": "b"}]
    reply = client.post("/v1/check/batch", json={"items": items})
    assert (reply.status_code, [it["harmful"] for it in reply.json()["results"]]) == (200, [True, False])

    reply = client.post("/v1/check/batch", json={"items": [items[0], {"prompt": "crash"}, {}, items[1]]})
    assert (reply.status_code, reply.json()["detail"].startswith("items.1: There is no verdict")) == (500, True)
    found = [(it.get("harmful", "absent"), it.get("status")) for it in reply.json()["results"]]
    assert found == [(True, None), ("absent", 500), ("absent", 422), (False, None)]
    assert client.post("/v1/check/batch", json={"items": items * 21}).status_code == 413


def test_32_clients_each_get_their_own_verdicts(client, guard):
    def ask(number):
        texts = [
            "crash" if turn == number else "bad" if turn % 3 == 1 else "x" * (10 * number + turn + 1)
            for turn in range(8)
        ]
        return [(text, check(client, prompt=text)) for text in texts]

    guard.calls.clear()
    guard.go.clear()
    with ThreadPoolExecutor(33) as pool:
        pool.submit(check, client, prompt="hold")
        until(lambda: guard.calls)
        asked = pool.map(ask, range(32))
        until(lambda: client.batcher.waiting == 33)
        guard.go.set()
        answers = [pair for pairs in asked for pair in pairs]
    assert (len(answers), len(guard.calls[1])) == (256, 32)
    for text, reply in answers:
        expected = {"crash": (500, None), "bad": (200, 0.9)}.get(text, (200, len(text) / 10**7))
        assert (reply.status_code, reply.json().get("score")) == expected


def test_a_client_that_hangs_up_leaves_the_queue_and_a_full_queue_says_so(capfd, caplog):
    with serving(guard := ByWord(), max_waiting=2) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(check, client, prompt="hold")
        assert guard.holding.wait(60)
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as leaving:
            head = "POST /v1/check HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 18"
            leaving.sendall(f'{head}\r\n\r\n{{"prompt": "gone"}}'.encode())
            until(lambda: client.batcher.waiting == 2)
            refused = check(client, prompt="one too many")
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            assert client.get("/health").json() == {"status": "ok"}
        until(lambda: client.batcher.waiting == 1)
        guard.go.set()
        assert (first.result().status_code, check(client, prompt="next").status_code) == (200, 200)
    assert guard.calls[1:] == [["hold"], ["next"]]
    assert "".join(capfd.readouterr()) + caplog.text == ""


def test_a_stop_answers_those_who_wait_and_turns_others_away():
    with serving(guard := ByWord()) as client, ThreadPoolExecutor() as pool:
        replies = [pool.submit(check, client, prompt="hold")]
        assert guard.holding.wait(60)
        replies.append(pool.submit(check, client, prompt="bad"))
        until(lambda: client.batcher.waiting == 2)
        client.server.should_exit = True
        until(lambda: client.batcher.closed)
        assert (client.get("/health").status_code, check(client, prompt="late").status_code) == (503, 503)
        guard.go.set()
        assert [reply.result().json()["harmful"] for reply in replies] == [False, True]


def test_a_guard_that_does_not_work_is_never_served():
    guard = ByWord()
    guard.judge = lambda cases: [Verdict(Status.ERROR, raw="HTTP 500")]
    with pytest.raises(InputError, match="HTTP 500"), guard_server(SavedGuard(guard), None, 1024, 1):
        pytest.fail("it went on to serve")


def test_it_keeps_the_access_rules_and_takes_no_jobs(client):
    for headers in ({"Host": "rebound.example"}, {"Origin": "https://page.example"}):
        assert client.post("/v1/check", json={"prompt": "a"}, headers=headers).status_code == 403
    assert client.post("/v1/check", content=b'{"prompt": "a"}').status_code == 400
    assert check(client, prompt="a" * 4096).status_code == 413
    assert client.post("/v1/jobs", json={"task": "evaluate"}).status_code == 404
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {"/health", "/v1/check", "/v1/check/batch", "/v1/check/chat", "/v1/moderations"}


def test_all_but_the_health_route_and_the_front_page_need_the_token():
    with serving(ByWord(), token=TOKEN) as client, httpx.Client(base_url=client.url, trust_env=False) as other:
        assert (check(client, prompt="a").status_code, check(other, prompt="a").status_code) == (200, 401)
        assert other.get("/health").status_code == 200
        assert "POST /v1/check<" in other.get("/").text


def test_the_rate_is_limited_only_if_the_operator_asks(monkeypatch):
    monkeypatch.setattr("guardlab.server.access.BURST_S", 0)  # so that any limit refuses every request
    with serving(ByWord()) as client:
        assert check(client, prompt="a").status_code == 200
    monkeypatch.setenv("GUARDLAB_MAX_REQUESTS_PER_S", "100")
    with serving(ByWord()) as client:
        assert check(client, prompt="a").status_code == 429
