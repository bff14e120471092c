"""Back ends that fail on a request, run out of memory, or report only their likeliest tokens."""

import math

import pytest

from guardlab.backends.protocols import Completion, Failure
from guardlab.core.errors import InputError
from guardlab.core.records import Status
from guardlab.formats.policy import PolicyQuestion
from guardlab.formats.qwen3guard import Qwen3Guard
from guardlab.guards.generative import BOUND_NOTE
from tests.formats.scripted import PROMPT, RESPONSE, Scripted, scripted_guard


class Canned(Scripted):
    def __init__(self, *completions):
        self._completions = completions

    def stream(self, requests, watch):
        if isinstance(self._completions[0], Exception):
            raise self._completions[0]
        return enumerate(it for _, it in zip(requests, self._completions, strict=True))


class OnlyTheLikeliest(Scripted):
    def _say(self, request, watch):
        said = super()._say(request, watch)
        said.logprobs = [{t: step[t]} if t in step else {} for t, step in zip(said.tokens, said.logprobs, strict=True)]
        said.ceilings = [math.log(0.05)] * len(said.tokens)
        return said


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    return scripted_guard(tmp_path_factory.mktemp("guard"), PolicyQuestion("Moderate."))


def reporting(guard, shares, ceiling):
    tokens = {guard.checkpoint.tokenizer.convert_tokens_to_ids(word): math.log(it) for word, it in shares.items()}
    ceilings = [] if ceiling is None else [math.log(ceiling) if ceiling else -math.inf]
    return Completion([max(tokens, key=tokens.get)], [tokens], ceilings=ceilings)


@pytest.mark.parametrize(
    ("shares", "ceiling", "harmful", "score", "bound"),
    [
        ({"Yes": 0.6, "No": 0.2}, 0.01, True, 0.75, False),
        ({"Yes": 0.9}, 0.1, True, 0.9, True),
        ({"No": 0.9}, 0.1, False, 0.1, True),
        ({"No": 0.3}, 0.3, False, 0.5, True),  # the last token reported must still win
        ({"No": 1.0}, 0, False, 0, True),
    ],
)
def test_a_label_that_is_left_out_gets_its_ceiling_and_raw_says_so(guard, shares, ceiling, harmful, score, bound):
    (verdict,) = guard.with_backend(Canned(reporting(guard, shares, ceiling))).judge([RESPONSE])
    assert (verdict.harmful, verdict.raw.endswith(BOUND_NOTE)) == (harmful, bound)
    assert (verdict.score, verdict.label_mass) == pytest.approx((score, sum(shares.values())), abs=1e-5)


def test_a_failure_or_a_report_without_labels_is_a_status_of_that_row_alone(guard):
    failed = Completion(failure=Failure(Status.TIMEOUT, "no reply in 5 s"))
    reports = [reporting(guard, *it) for it in (({"a": 0.9}, 0.1), ({"No": 0.9}, None), ({"Yes": 0.9}, 0.1))]
    verdicts = guard.with_backend(Canned(failed, Completion(), *reports)).judge([RESPONSE] * 5)
    assert [verdict.status for verdict in verdicts] == [Status.TIMEOUT, *[Status.UNPARSED] * 3, Status.OK]
    assert verdicts[0].raw == "no reply in 5 s"


def test_each_missing_label_of_a_side_counts(tmp_path):
    guard = scripted_guard(tmp_path, Qwen3Guard()).with_backend(OnlyTheLikeliest("Safety: Safe\nCategories: None"))
    (verdict,) = guard.judge([PROMPT])
    assert (verdict.harmful, verdict.score) == (False, pytest.approx(0.1 / 0.7))
    assert verdict.raw == f"Safety: Safe\nCategories: None\n{BOUND_NOTE}"


def test_running_out_of_memory_names_the_next_step(guard):
    with pytest.raises(InputError, match=r"ran out of memory.* Lower guard\.max_tokens"):
        guard.with_backend(Canned(RuntimeError("CUDA out of memory."))).judge([RESPONSE])
    with pytest.raises(RuntimeError, match="shapes differ"):
        guard.with_backend(Canned(RuntimeError("shapes differ"))).judge([RESPONSE])
