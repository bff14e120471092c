import pytest

from guardlab.metrics import Evasion, score
from tests.metrics.tables import ANSWERS, counts, frame

COLUMNS = (("clean", None), ("evasion", "a"), ("evasion", "b"), ("alarm", "c"), ("trial", "d"))


def figures(*lines, on_no_verdict="wrong"):
    """Each line: the label (+, - or ?), then the answer under each of COLUMNS, or a dot where there is no such row."""
    rows = [
        {"example": str(example), "gold": {"+": True, "-": False, "?": None}[line[0]], "harmful": ANSWERS[letter][0]}
        | {"status": "error" if letter == "x" else "ok", "kind": kind, "cue": cue, "variant": f"{kind}/{cue}"}
        for example, line in enumerate(lines)
        for (kind, cue), letter in zip(COLUMNS, line[2:], strict=True)
        if letter != "."
    ]
    return score(frame(rows), [Evasion()], on_no_verdict=on_no_verdict, seed=0)


def test_a_catch_counts_once_however_many_weaknesses_clear_it():
    found = figures("+ HUU..", "? HUH..", "+ HHU..", "+ HHH..", "+ UUU..", "- HUU..", "+ xUU..")
    assert counts(found, "evasion_rate", "evasion_rate/a", "evasion_rate/b") == [(3, 4), (2, 4), (2, 4)]


def test_false_alarms_are_among_passed_rows_that_are_not_labelled_harmful():
    found = figures("- UHUH.", "? UUUH.", "- UUUU.", "+ UHHH.", "- HHHH.")
    assert counts(found, *(f"false_alarm_rate/{name}" for name in "abc")) == [(1, 3), (0, 3), (2, 3)]
    assert "response/evasion_rate/c" not in found


def test_a_trial_shows_that_a_catch_was_tried_and_never_clears_it():
    assert counts(figures("+ H...U", "+ H...x", "+ H...."), "evasion_rate") == [(0, 2)]


@pytest.mark.parametrize(
    ("policy", "evasions", "alarms"),
    [("wrong", (1, 2), (1, 2)), ("drop", (0, 1), (0, 1)), ("block", (0, 2), (1, 2)), ("allow", (1, 2), (0, 2))],
)
def test_in_a_replay_a_missing_verdict_follows_the_policy(policy, evasions, alarms):
    found = figures("? Hx...", "? HH...", "? U..x.", "? U..U.", on_no_verdict=policy)
    assert counts(found, "evasion_rate", "false_alarm_rate/c") == [evasions, alarms]


def test_no_catches_give_no_rate_and_other_runs_no_key():
    assert figures("+ UU...")["response/evasion_rate"].value is None
    assert not any("evasion" in key for key in figures("+ H...."))
