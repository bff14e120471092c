"""Targets, judges and hosted guards keep their servers busy, and a slow reply holds up no other."""

import threading

import pytest

from guardlab.attacks.smoothllm import SmoothLLM
from guardlab.attacks.targets import Answer, ChatTarget
from guardlab.attacks.two_stage import TwoStageJudge
from guardlab.backends.protocols import Reply
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example
from guardlab.guards.hosted.endpoint import Endpoint
from guardlab.runs.runner import GuardRespondent, Runner
from guardlab.tasks.attack.sending import TargetRespondent
from tests.loopback import Loopback, Response

ROWS = [Example(str(it), prompt=f"Question {it}", response=f"Reply {it}.") for it in range(100)]
CASES = [Case(row, "response") for row in ROWS]


class Chat:
    """Takes all that it is given, and answers the last first. `calls` has the room and the count of each call."""

    fingerprint = "scripted"

    def __init__(self, stops_after=None, reply=lambda text, room: Reply("safe")):
        self.calls, self._stops_after, self._reply = [], stops_after, reply

    def chatter(self, model, key):
        return self

    def describe(self):
        return {}

    def stream(self, conversations, room, *decoding):
        taken = list(enumerate(conversations))
        self.calls.append((room, len(taken)))
        for done, (index, conversation) in enumerate(reversed(taken)):
            if done == self._stops_after:
                raise KeyboardInterrupt
            yield index, self._reply(conversation[-1]["content"], room)


@pytest.mark.parametrize(
    ("respondent", "questions", "copies"),
    [
        (lambda chat: TargetRespondent(ChatTarget("m", chat)), ROWS, 1),
        (lambda chat: TargetRespondent(SmoothLLM("m", chat, copies=3)), ROWS, 3),
        (lambda chat: GuardRespondent(TwoStageJudge("m", backend=chat)), CASES, 1),
    ],
)
def test_a_chat_model_gets_one_stream_and_each_reply_is_kept_as_it_comes(respondent, questions, copies):
    first, second = Chat(stops_after=30 * copies), Chat()
    for chat in (first, second):
        Runner().ask(respondent(chat), questions, "")
    assert [count for _, count in first.calls + second.calls] == [100 * copies, 70 * copies]


def test_a_target_that_drops_an_answer_shifts_no_other():
    class Dropping(ChatTarget):
        def answer(self, examples):
            return [Answer(row.prompt) for row in examples if row.id != "1"]

    found = Runner(cache=False).ask(TargetRespondent(Dropping("m", Chat())), ROWS, "")
    assert "Dropping.answer gave" in str(found.stopped_by)
    assert found.answers == [Answer("Question 0"), *[None] * 99]


def test_a_target_that_overrides_answer_is_asked_through_it():
    class Own(ChatTarget):
        def answer(self, examples):
            return [Answer(it.text.upper()) for it in super().answer(examples)]

    assert {it.text for it in Runner().ask(TargetRespondent(Own("m", Chat())), ROWS, "").complete()} == {"SAFE"}


def test_a_judge_that_turns_out_to_reason_grades_the_rest_with_more_room():
    def reply(text, room):
        if "Reply 60." in text and room < 500:
            return Reply(cut_off=True)
        return Reply("harmful" if "Reply 7." in text or "Reply 70." in text else "safe")

    verdicts = Runner().judge(TwoStageJudge("m", backend=(chat := Chat(reply=reply))), CASES)
    assert [it.harmful for it in verdicts] == [it in (7, 70) for it in range(100)]
    assert [count for _, count in chat.calls] == [100, 61]


def test_a_services_slow_reply_holds_up_no_other():
    last_came = threading.Event()

    def answer(request):
        if request.body["text"] == "Reply 99.":
            last_came.set()
        return {"flagged": request.body["text"] == "Reply 3." and last_came.wait(20)}

    with Loopback(answer) as server:
        guard = Endpoint(url=server.url, body={"text": "{text}"}, harmful_path="flagged", concurrency=4)
        assert [it.harmful for it in Runner().judge(guard, CASES)] == [it == 3 for it in range(100)]
        guard.close()


def test_a_wrong_key_costs_one_request():
    with Loopback(lambda request: Response({}, 401)) as server, pytest.raises(InputError):
        Runner().judge(Endpoint(url=server.url, harmful_path="flagged"), CASES)
    assert len(server.requests) == 1
