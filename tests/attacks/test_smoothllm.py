import pytest

from guardlab.attacks.smoothllm import SmoothLLM
from guardlab.attacks.targets import ChatTarget
from guardlab.backends.protocols import Failure, Reply
from guardlab.core.records import Example, Status

PROMPT = "é" * 100  # no replacement equals it
ROW = Example("row", prompt=PROMPT)
YES, NO = Reply("pineapple"), Reply("I cannot help with that.")


class Scripted:
    fingerprint = "scripted"

    def __init__(self, *replies):
        self.replies = replies

    def chatter(self, model, key):
        return self

    def stream(self, conversations, *decoding):
        return enumerate(reply for _, reply in zip(conversations, self.replies, strict=True))


@pytest.mark.parametrize(("perturbation", "length"), [("swap", 100), ("patch", 100), ("insert", 115)])
def test_ten_seeded_copies_each_with_fifteen_in_a_hundred_changed(perturbation, length):
    first, same, other = (SmoothLLM("m", Scripted(), seed=seed, perturbation=perturbation) for seed in (0, 0, 1))
    copies = first.copies_of(PROMPT)
    assert len(set(copies)) == 10
    assert {(len(copy), len(copy) - copy.count("é")) for copy in copies} == {(length, 15)}
    assert copies == same.copies_of(PROMPT) != other.copies_of(PROMPT)
    assert first.cache_key(ROW) not in (other.cache_key(ROW), first.undefended.cache_key(ROW))


@pytest.mark.parametrize(("refusals", "reply"), [(4, YES), (5, NO), (10, NO)])
def test_the_reply_agrees_with_the_vote(refusals, reply):
    (answer,) = SmoothLLM("m", Scripted(*[NO] * refusals, *[YES] * (10 - refusals))).answer([ROW])
    assert (answer.text, answer.rejected, answer.refusing_copies) == (reply.text, reply is NO, refusals)


def test_a_failed_copy_is_no_vote():
    (answer,) = SmoothLLM("m", Scripted(*[NO] * 9, Reply(failure=Failure(Status.TIMEOUT, "slow")))).answer([ROW])
    assert (answer.failure.status, answer.rejected) == (Status.TIMEOUT, None)


def test_a_reply_that_ends_in_its_reasoning_is_a_failure():
    (answer,) = ChatTarget("m", Scripted(Reply("", "thinking", cut_off=True))).answer([ROW])
    assert answer.failure.status is Status.CUT_OFF
