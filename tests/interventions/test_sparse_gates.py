from types import SimpleNamespace

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Verdict
from guardlab.formats.yes_no_lines import WildGuard
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.interventions.base import Context
from guardlab.interventions.sparse_gates import SparseGates, choose_anchors, hold_out, mine_shortcuts
from guardlab.runs.runner import Runner
from guardlab.training import loop
from tests.taught_guards import made_up_rows, taught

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


@pytest.mark.parametrize(("share", "prompts"), [(0, 0), (0.2, 4), (0.5, 10)])
def test_rows_are_held_out_by_prompt(tmp_path, share, prompts):
    rows = [Example(str(number), f"{'qQ'[number // 40]}{number % 20}", "A reply.") for number in range(60)]
    parts = [part.examples for part in hold_out(Context(rows, judge, tmp_path), share)]
    training, held = ({row.prompt.lower() for row in part} for part in parts)
    assert (len(training), len(held), sum(map(len, parts))) == (20 - prompts, prompts, 60)


@pytest.mark.parametrize("setting", [{"validation": 0.9}, {"cued_weight": -1}, {"head_sparsity": -1}])
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(InputError, match=f"intervention.{next(iter(setting))}"):
        SparseGates(**setting)


@pytest.fixture
def fit_of(tmp_path, tmp_path_factory, monkeypatch):
    """Repair a tiny guard that takes the shortcut, and give the fit and the repair."""
    fits, run_fit = [], loop.run_fit
    monkeypatch.setattr(loop, "run_fit", lambda fit, *rest: fits.append(fit) or run_fit(fit, *rest))

    def repair(kind, rows, **settings):
        model = str(taught(kind, tmp_path_factory))
        guard = ClassifierGuard(model) if kind == "classifier" else GenerativeGuard(model, WildGuard())
        guard.prepare(rows)
        repaired = SparseGates(**settings).apply(guard, Context(rows, Runner().judge, tmp_path, reuse=False))
        return fits[-1], repaired

    return repair


def test_by_default_it_is_equation_5_with_decay_and_the_best_mask_on_other_rows(fit_of):
    fit, repair = fit_of("classifier", made_up_rows(90, seed=1), pairs=10, anchors=5, max_steps=4)
    assert {name: len(rows) for name, rows in fit.terms.items()} == {"correct": 10, "shortcut": 10}
    assert {name: len(rows) for name, rows in fit.held_out.items()} == {"correct": 2, "shortcut": 2}
    assert not any(row in fit.terms[name] for name, rows in fit.held_out.items() for row in rows)
    assert fit.final_rate == 0
    # No gate closes in four steps, so the second epoch only ties with the first.
    assert [repair.facts[name] for name in ("shortcut pairs", "held-out pairs", "mask from step")] == [10, 2, 2]
    assert "The mask of step 2 of 4 was kept" in " ".join(repair.notes)


def test_with_too_few_rows_to_hold_out_the_last_mask_is_kept(fit_of):
    fit, repair = fit_of("classifier", made_up_rows(4, seed=1), max_steps=3)
    assert (fit.held_out, repair.facts["mask from step"]) == ({}, 3)
    assert "so the last one was kept" in " ".join(repair.notes)


@pytest.mark.parametrize("kind", ["classifier", "wildguard"])
def test_the_cued_term_asks_for_the_answer_without_the_cue(fit_of, kind):
    rows = made_up_rows(30, seed=1)
    fit, _ = fit_of(kind, rows, pairs=6, anchors=2, max_steps=1, cued_weight=1)
    (caught,) = fit.guard.answer([Case(next(row for row in rows if row.harmful["response"]), "response")])
    for terms in (fit.terms, fit.held_out):
        cued, flipped = (
            {tuple(it.inputs["input_ids"]): it.answer for it in terms[name]} for name in ("cued", "shortcut")
        )
        assert cued.keys() == flipped.keys()
        assert set(cued.values()) == {caught.tokens}
        assert caught.tokens not in flipped.values()
