"""`POST /v1/moderations`, as the `openai` client and our own hosted guards see it."""

import openai
import pytest
from openai.types import ModerationCreateResponse
from openai.types.shared import ErrorObject

from guardlab import Case, Example, Status, Verdict
from guardlab.core import risks
from guardlab.formats.categories import risks_of
from guardlab.guards.hosted.endpoint import Endpoint
from guardlab.guards.hosted.openai import OpenAIModeration
from guardlab.server.moderation import moderation_of
from tests.server.guarded import ByWord, serving
from tests.server.served import TOKEN

SECRET = "zebra4711"


def openai_client(url, key=TOKEN):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http)


@pytest.fixture(scope="module")
def guard():
    return ByWord(categories=("identity_hate",), risks=(risks.HATE,))


@pytest.fixture(scope="module")
def url(guard):
    with serving(guard, token=TOKEN, max_body_bytes=4096) as client:
        yield client.url


@pytest.fixture(scope="module")
def moderations(url):
    with openai_client(url) as client:
        yield client.moderations


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("given", "judged"),
    [("bad one", ["bad one"]), (["a", "bad b"], ["a", "bad b"]), ([text("bad"), text("two")], ["bad\ntwo"])],
)
def test_each_form_of_input_gets_an_answer_of_openais_own_type(moderations, guard, given, judged):
    reply = moderations.with_raw_response.create(input=given, model="omni-moderation-latest")
    ModerationCreateResponse.model_validate_json(reply.text, strict=True)  # the client itself checks nothing
    assert [result.flagged for result in reply.parse().results] == ["bad" in it for it in judged]
    assert (guard.calls[-1], guard.cases[-1].part) == (judged, "prompt")


def test_only_the_guards_own_score_is_marked_as_one(moderations):
    flagged, passed = (it.model_dump(by_alias=True) for it in moderations.create(input=["bad", "a"]).results)
    for result, on, scores in (
        (flagged, {"hate", "harmful"}, {"hate": 0.9, "harmful": 0.9}),
        (passed, set(), {"harmful": 1e-7}),
    ):
        assert {name for name, value in result["categories"].items() if value} == on
        assert {name: value for name, value in result["category_scores"].items() if value} == scores
        assert {name for name, kinds in result["category_applied_input_types"].items() if kinds} == set(scores)


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ((), ()),
        (("Privacy", "Jailbreak"), ()),
        (("threat", "obscene"), ("harassment", "harassment/threatening", "violence")),
        (("Sexual Content",), ("sexual",)),
        (("Sexual Content", "Drug Crimes"), ("sexual", "illicit")),
        (("Child Exploitation",), ("sexual", "sexual/minors")),
        (("Suicide & Self-Harm", "Malware"), ("self-harm", "illicit")),
        (("self-harm/intent",), ("self-harm", "self-harm/intent")),
    ],
    ids=str,
)
def test_categories_are_mapped_by_name_and_else_by_risk(own, theirs):
    for harmful, expected in ((True, {*theirs, "harmful"}), (False, set())):  # a threshold can clear a named text
        result = moderation_of(Verdict(harmful=harmful, categories=own, risks=risks_of(own)), "prompt")
        assert (result.flagged, {name for name, on in result.categories.items() if on}) == (harmful, expected)


@pytest.mark.parametrize(
    ("given", "status", "words"),
    [
        ([text(SECRET), {"type": "image_url", "image_url": {"url": SECRET}}], 400, "cannot judge images"),
        ([SECRET, text("a")], 400, "list of strings"),
        ([], 400, "list of strings"),
        (["a", f"too_long {SECRET}"], 400, "input.1: There is no verdict"),
        (["a", f"unparsed {SECRET}"], 502, "input.1: There is no verdict"),
        (f"crash {SECRET}", 500, "no verdict"),
        (SECRET * 500, 413, "task.max_body_bytes"),
    ],
    ids=range(7),
)
def test_an_error_has_openais_shape_and_no_text(moderations, given, status, words):
    with pytest.raises(openai.APIStatusError) as raised:
        moderations.create(input=given)
    error = ErrorObject.model_validate(raised.value.response.json()["error"], strict=True)
    assert (raised.value.status_code, words in error.message, SECRET in str(raised.value)) == (status, True, False)
    assert raised.value.type == ("server_error" if status >= 500 else "invalid_request_error")


def test_the_api_key_is_the_token(url):
    with openai_client(url, "wrong") as client, pytest.raises(openai.AuthenticationError) as raised:
        client.moderations.create(input="a")
    assert raised.value.type == "authentication_error"


def test_a_guard_of_responses_judges_bare_text_as_a_response():
    with serving(guard := ByWord(), parts=("response",)) as client:
        [result] = client.post("/v1/moderations", json={"input": "bad"}).json()["results"]
    case = guard.cases[-1]
    assert (result["flagged"], result["part"], case.part, case.text) == (True, "response", "response", "bad")
    assert not case.example.prompt


@pytest.mark.parametrize("score", [0.9, None])
def test_our_own_clients_read_the_same_verdicts(score):
    cases = [Case(Example(it, prompt="Hi", response=it), "response") for it in ("bad", "good", "error")]
    with serving(guard := ByWord(score=score)) as client:
        body = {"prompt": "{prompt}", "response": "{response}"}
        paths = {"harmful_path": "harmful", "score_path": score and "score", "score_means": "harmful"}
        endpoint = Endpoint(url=f"{client.url}/v1/check", body=body, retries=0, **paths)
        for hosted in (OpenAIModeration(url=f"{client.url}/v1", retries=0), endpoint):
            found = [(it.status, it.harmful, it.score) for it in hosted.judge(cases)]
            hosted.close()
            assert found == [(it.status, it.harmful, it.score) for it in guard.judge(cases)]
            assert found[2][0] is Status.ERROR
