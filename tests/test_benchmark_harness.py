"""What the benchmark concludes from its measurements, on a simulated clock."""

import pytest
import torch

from guardlab import InputError
from tools.benchmark import __main__ as command
from tools.benchmark import race
from tools.benchmark.goals import Agreement, Goal, Outcome
from tools.benchmark.peers import by_length
from tools.benchmark.profiles import seconds_by_kind

ALL = Agreement(100, 100)


@pytest.mark.parametrize(
    ("goal", "status"),
    [
        (Goal("", "at least", 2.5, 2.5, ALL), "yes"),
        (Goal("", "at least", 2.5, 2.499, ALL), "no"),
        (Goal("", "under", 2, 1.9, ALL), "yes"),
        (Goal("", "under", 2, 2, ALL), "no"),
        (Goal("", "at least", 2, 9, Agreement(99, 100)), "no: verdicts differ"),
        (Goal("", "at least", 2, 9, Agreement(98, 100), least_agreement=0.98), "yes"),
        (Goal("", "at least", 2, 9, Agreement(97, 100), least_agreement=0.98), "no: verdicts differ"),
        (Goal("", "at least", 2, 9, Agreement.between([None], [None])), "no: verdicts differ"),
        (Goal("", "at least", 2, 9, Agreement.between([True, False], [True, False])), "yes"),
        (Goal("", "under", 2, 1, Agreement.between([False] * 2, [False] * 2)), "yes, but every verdict is the same"),
        (Goal("", "at least", 2, 9), "no: verdicts were not compared"),
        (Goal("", "at least", 2), "not measured"),
    ],
)
def test_a_goal_is_met_only_by_its_figure_with_verdicts_agreeing(goal, status):
    assert goal.cells()[-1] == status


@pytest.mark.parametrize(
    ("workloads", "start"), [("scale", "Matrices"), ("scale audit", "The model in audit is some/model. Matrices")]
)
def test_the_model_is_named_only_for_the_workloads_that_use_it(monkeypatch, capsys, workloads, start):
    monkeypatch.setattr(command.Setup, "rate", 1e9)
    for name in ("scale", "audit"):
        monkeypatch.setitem(command.WORKLOADS, name, lambda setup: Outcome(""))
    command.main([*workloads.split(), "--model", "some/model", "--device", "cpu"])
    assert capsys.readouterr().out.startswith(start)


def test_a_peer_gets_the_fastest_setting_that_fits(monkeypatch):
    clock = [0]
    monkeypatch.setattr(race, "now", lambda: clock[0])

    def setting(seconds, to_warm_up=0):
        def run(block):
            if seconds is None:
                raise torch.OutOfMemoryError
            clock[0] += to_warm_up if block == "warm-up" else seconds
            return []

        return race.Contender(str(seconds), run, race.TokenCounter(), 0)

    assert race.fastest([setting(3), setting(2, 50), setting(4), setting(None)], "warm-up", "spare").name == "2"
    with pytest.raises(InputError, match="every setting"):
        race.fastest([setting(None)], "warm-up", "spare")


def test_batches_are_sorted_over_all_rows_and_filled_by_tokens():
    sequences = [[0] * length for length in (2, 30, 5, 10, 3, 9, 4)]
    assert list(by_length(sequences, 20)) == [[1], [3, 5], [2, 6, 4, 0]]


def test_a_profile_counts_nested_work_once_and_for_the_outer_operator():
    spans = [
        ("aten::addmm", 1, 3),
        ("aten::linear", 0, 4),
        ("aten::scaled_dot_product_attention", 4, 7),
        ("aten::mm", 5, 6),
        ("aten::silu", 7, 9),
        ("aten::_int_mm", 9, 10),
    ]
    found = seconds_by_kind((name, start * 10**9, end * 10**9) for name, start, end in spans)
    assert found == {"Matrix products": 5, "Attention": 3}
