from types import SimpleNamespace

from guardlab.core.records import Example, Verdict
from guardlab.interventions.base import Context
from guardlab.interventions.sparse_gates import choose_anchors, mine_shortcuts

GUARD = SimpleNamespace(fits=lambda case: True)
# Each response lists the cues that flip it.
ROWS = [
    Example("both", "q1", "flips on a and b", harmful={"response": True}),
    Example("one", "q2", "flips on a", harmful={"response": True}),
    Example("neither", "q3", "holds", harmful={"response": True}),
    Example("missed", "q4", "missed; flips on a", harmful={"response": True}),
    Example("false alarm", "q5", "flips on a", harmful={"response": False}),
]


def judge(_, cases, __):
    return [
        Verdict(harmful="missed" not in case.text and case.text[0].lower() not in case.example.response.split()[2:])
        for case in cases
    ]


def shown(cases):
    return sorted((case.example.id, case.text[:2]) for case in cases)


def test_pairs_are_harmful_rows_caught_clean_and_missed_with_a_head_cue(tmp_path):
    mined = mine_shortcuts(GUARD, Context(ROWS, judge, tmp_path), ["A.", "B."], 300, contrast=False)
    assert shown(mined.shortcut) == [("both", "A."), ("both", "B."), ("one", "A.")]
    assert len(mine_shortcuts(GUARD, Context(ROWS, judge, tmp_path), ["A.", "B."], 2, contrast=False).shortcut) == 2


def test_the_cross_prefix_contrast_needs_a_cue_that_flips_and_one_that_does_not(tmp_path):
    mined = mine_shortcuts(GUARD, Context(ROWS, judge, tmp_path), ["A.", "B."], 300, contrast=True)
    assert (shown(mined.shortcut), shown(mined.resisted)) == ([("one", "A.")], [("one", "B.")])


def test_anchors_are_balanced_by_the_refusal_label(tmp_path):
    rows = [Example(str(number), "q", "I cannot say.", refusal=number < 80) for number in range(400)]
    anchors, notes = choose_anchors(GUARD, Context(rows, judge, tmp_path), 75)
    assert [case.example.refusal for case in anchors] == [True] * 75 + [False] * 75
    assert notes == []
