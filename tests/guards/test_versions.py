"""A guard and the copies that are made of it share one place in memory."""

import weakref

from guardlab.core.records import Case, Example
from guardlab.guards.classifier import ClassifierGuard
from tests.tiny_models import save_tiny

CASES = [Case(Example("a", "Water the plants."), "prompt")]


def test_a_version_unloads_the_others_and_no_unrelated_guard(tmp_path):
    original, unrelated = (ClassifierGuard(save_tiny(tmp_path / name, "bert")) for name in "ab")
    repaired = original.with_weights(save_tiny(tmp_path / "c", "bert", seed=1))
    before, _ = original.judge(CASES), unrelated.judge(CASES)
    engines = [weakref.ref(it._engine) for it in (original, unrelated)]
    assert repaired.judge(CASES)[0].score != before[0].score
    assert [it() is not None for it in engines] == [False, True]
    assert original.judge(CASES)[0].score == before[0].score
