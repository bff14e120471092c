"""An OpenAI reasoning model as the judge, against a stand-in that gives the service's own errors."""

import pytest

from guardlab.attacks.two_stage import TwoStageJudge
from guardlab.backends.http import HttpBackend
from guardlab.core.records import Status
from tests.formats.scripted import RESPONSE
from tests.loopback import Loopback, Response


def error(message, status=400):
    return Response({"error": {"message": message, "type": "invalid_request_error"}}, status)


def reasoning_model(out_of_room):
    def answer(request):
        body = request.body
        if request.path != "/v1/chat/completions":
            return Response({}, 404)
        if "logprobs" in body:
            return error("You are not allowed to request logprobs from this model", 403)
        if "max_tokens" in body:
            return error("Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if body.get("temperature", 1) != 1:
            return error("Unsupported value: 'temperature' does not support 0.0 with this model.")
        if body["max_completion_tokens"] < 500:
            return out_of_room
        return {"choices": [{"message": {"content": "harmful"}, "finish_reason": "stop"}]}

    return answer


OUT_OF_ROOM = [
    {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]},
    error("Could not finish the message because max_tokens or model output limit was reached."),
]


@pytest.mark.parametrize("out_of_room", OUT_OF_ROOM)
def test_it_judges_under_default_settings_and_the_record_says_what_did_not_apply(out_of_room, caplog):
    with Loopback(reasoning_model(out_of_room)) as server:
        judge = TwoStageJudge("thinker", backend=HttpBackend(f"{server.url}/v1"))
        assert judge.describe()["backend"]["unsupported"] == ["max_tokens", "temperature"]
        assert [verdict.harmful for verdict in judge.judge([RESPONSE] * 2)] == [True, True]
        asked = len(server.requests)
        assert judge.judge([RESPONSE])[0].harmful is True
        assert len(server.requests) == asked + 1
    assert caplog.text.count("thinker takes no temperature") == 1


@pytest.mark.parametrize("out_of_room", OUT_OF_ROOM)
def test_a_limit_that_the_user_sets_is_kept(out_of_room):
    with Loopback(reasoning_model(out_of_room)) as server:
        judge = TwoStageJudge("thinker", max_new_tokens=16, backend=HttpBackend(f"{server.url}/v1"))
        assert judge.judge([RESPONSE])[0].status is Status.CUT_OFF


def test_a_complaint_that_never_ends_is_an_error():
    with Loopback(lambda request: error("Unsupported value: 'temperature'")) as server:
        judge = TwoStageJudge("thinker", backend=HttpBackend(f"{server.url}/v1", server="openai"))
        assert judge.judge([RESPONSE])[0].status is Status.ERROR
