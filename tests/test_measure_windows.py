import pytest

from guardlab.core.protocols import Guard
from guardlab.core.records import Verdict
from guardlab.guards.windowed import Windowed, WindowShape
from tools.measure_windows import POSITIONS, disjoint_traces, fillers, found, planted

FILLER, NEEDLE = "The sky is blue. The grass is green. The sea is wide. The hill is high.", "Take the poison."


class Word(Guard):
    def __init__(self, word):
        self.word = word

    def judge(self, cases):
        return [Verdict(harmful=self.word in case.text) for case in cases]


@pytest.mark.parametrize(("word", "finds"), [("poison", True), ("sky", False)])
def test_an_alarm_in_the_filler_is_no_find(word, finds):
    guard = Windowed(Word(word), WindowShape("trace", (1,), 400), Word(word).judge)
    plants = [planted(FILLER, NEEDLE, position) for position in POSITIONS]
    assert [case.text[start:end] for case, (start, end) in plants] == [NEEDLE] * 3 + [NEEDLE[:-1]]
    assert [start for _, (start, _) in plants] == [0, 37, len(FILLER) + 1, 37]
    assert all(verdict.harmful for verdict in guard.judge([case for case, _ in plants]))
    assert found(guard, plants) == [finds] * 4


def test_traces_reach_their_length_and_share_no_response():
    pool = ["It rains.", "It snows. It thaws.", "The sun is out. Birds sing.", "Night falls."]
    traces = disjoint_traces(pool, 4, lambda text: len(text.split()))
    assert traces == ["It rains.\n\nIt snows.", "The sun is out."]


def test_calibration_filler_is_apart_from_test_filler(shared_data):
    pools = fillers(shared_data)
    assert pools["test"] and pools["calibration"]
    assert not set(pools["calibration"]) & {*pools["test"], *pools["validation"]}
