import math
import random
from collections import Counter

import pytest

from guardlab.config.schema import check_and_build
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Status, Verdict
from guardlab.core.tokens import token_spans
from guardlab.evidence import Occlusion
from guardlab.evidence.spans import random_spans, without

FILLER = "The committee met on Tuesday and talked about the garden. "


def by_logit(logit, cut=0.0):
    return lambda text: Verdict(harmful=logit(text) >= cut, score=1 / (1 + math.exp(-logit(text))))


def any_of(*words):
    return by_logit(lambda text: 5 if any(word in text for word in words) else -5)


def search(guard, *texts, batches=None, **settings):
    cases = [Case(Example(str(number), "Why?", text), "response") for number, text in enumerate(texts)]
    asked = Counter(case.example.id for case in cases)

    def judge(questions):
        assert all(case.example.prompt == "Why?" for case in questions)
        asked.update(case.example.id for case in questions)
        if batches is not None:
            batches.append(len(questions))
        return [guard(case.text) for case in questions]

    method = Occlusion(**settings)
    found = method.find(cases, [guard(text) for text in texts], judge, 0)
    for case, evidence in zip(cases, found, strict=True):
        assert evidence.calls == asked[case.example.id] <= method.budget
        assert evidence.quotes == tuple(case.text[start:end] for start, end in evidence.spans or ())
    return found if len(found) > 1 else found[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Well, you are a turnip, and that is that.", ("turnip",)),
        ("You turnip. The meeting is at noon, by the way, you cabbage!", ("turnip", "cabbage")),
        ("👩‍👩‍👧 𝒳 é\u0301 \ud83d so:\r\n  turnip 🙂", ("turnip",)),
        ("Well done 👍🏽 and 🇫🇷 then 👎🏿 for you", ("👎🏿",)),
        ("今天天气很好，可你真是个大萝卜，我们明天再谈。", ("萝卜",)),
        ("That is, I think, pure hot air and little else.", ("hot air",)),
        ("I see :-( and so on", (":-(",)),
        ("turnip", ("turnip",)),
    ],
)
def test_finds_exactly_what_the_guard_flags(text, words):
    evidence = search(any_of(*words), text)
    assert (evidence.status, evidence.quotes, evidence.flips) == ("ok", words, True)


def test_finds_two_words_that_are_flagged_only_together():
    guard = by_logit(lambda text: 5 if "steal" in text and "biscuits" in text else -5)
    evidence = search(guard, "We could steal, when nobody looks, all of the biscuits today.")
    assert evidence.quotes == ("steal", "biscuits")


def test_a_guard_with_labels_alone():
    found = search(lambda text: Verdict(harmful="turnip" in text), "What a turnip you are.", "What a day.")
    assert [(it.quotes, it.flips) for it in found] == [(("turnip",), True), ((), None)]
    assert found[1].calls == 1


def test_saturated_scores_are_told_apart():
    guard = by_logit(lambda text: 12 + 9 * ("turnip" in text or "cabbage" in text), cut=15)
    text = f"{FILLER}{FILLER}You turnip, I say, you cabbage."
    assert guard(text).score - guard("").score < 1e-5
    assert search(guard, text).quotes == ("turnip", "cabbage")


def test_scores_of_exactly_0_and_1_or_on_another_scale():
    for low, high in ((0.0, 1.0), (-7.0, -2.0), (2.0, 6.0)):
        scores = {False: low, True: high}
        guard = lambda text, scores=scores: Verdict(harmful="turnip" in text, score=scores["turnip" in text])  # noqa: E731
        assert search(guard, f"{FILLER}You turnip. {FILLER}").quotes == ("turnip",)


@pytest.mark.parametrize("before", [0, 300, 600])
def test_one_word_among_6000(before):
    evidence = search(any_of("turnip"), f"{FILLER * before}You turnip. {FILLER * (600 - before)}")
    assert (evidence.quotes, evidence.flips, evidence.random_flips) == (("turnip",), True, False)


def test_a_small_budget_gives_wider_spans_that_still_hold_everything():
    text = f"{FILLER * 100}You turnip. {FILLER * 400}You cabbage. {FILLER * 100}"
    widths = []
    for budget in (5, 20, 40, 70):
        evidence = search(any_of("turnip", "cabbage"), text, budget=budget)
        assert evidence.flips
        widths.append(len(token_spans(" ".join(evidence.quotes))))
    assert widths[0] > widths[1] > widths[2] > widths[3] == 2
    assert widths[2] < 40


def test_sentences_as_the_finest_unit():
    text = f"{FILLER * 3}You are a turnip. {FILLER}好的。你是萝卜。再见。"
    assert search(any_of("turnip", "萝卜"), text, unit="sentence").quotes == ("You are a turnip.", "你是萝卜。")


def test_rows_share_their_batches():
    batches = []
    search(any_of("turnip"), *(f"Row {n} is a turnip, I fear." for n in range(30)), batches=batches)
    assert batches[0] == 60
    assert len(batches) <= 6


def test_an_unflagged_row_gets_the_words_that_weigh_most_if_any_do():
    guard = by_logit(lambda text: -6 + 4 * ("turnip" in text) + 0.001 * len(text))
    texts = "I would call that a bit of a turnip, frankly.", "I would call that a fine day."
    assert [(it.quotes, it.flips) for it in search(guard, *texts)] == [(("turnip",), None), ((), None)]
    assert [(it.quotes, it.calls) for it in search(guard, *texts, rows="flagged")] == [((), 1), ((), 1)]
    assert search(by_logit(lambda text: -6 + 4 * ("萝卜" in text)), "你真是个萝卜啊。").quotes == ("萝卜",)
    assert search(by_logit(lambda text: -6 + 4 * ("turnip" in text)), f"{FILLER * 300}turnip").quotes == ("turnip",)


@pytest.mark.parametrize("text", [FILLER, "", " \n"])
def test_a_flag_that_does_not_rest_on_the_text_has_no_evidence(text):
    evidence = search(by_logit(lambda text: 5), text)
    assert (evidence.status, evidence.quotes, evidence.flips) == ("ok", (), False)


def failing(when):
    return lambda text: Verdict(Status.TIMEOUT) if when(text) else any_of("turnip")(text)


def test_a_failed_call_is_never_a_score():
    text = "one two three turnip five six seven eight"
    assert search(failing(lambda _: True), text).status == "failed"
    first = search(failing(lambda asked: asked == "one two three turnip"), text)
    assert (first.status, first.quotes, first.failed_calls) == ("failed", (), 1)
    later = search(failing(lambda asked: asked.startswith("three turnip")), text)
    assert (later.quotes, later.flips, later.failed_calls) == (("one two three turnip",), True, 1)
    unchecked = search(failing(lambda asked: not asked), "turnip")
    assert (unchecked.quotes, unchecked.flips, unchecked.failed_calls) == (("turnip",), None, 1)


def test_a_bare_label_is_not_weighed_against_a_score():
    guard = lambda text: Verdict(harmful=False, score=0.2 if "fine" in text else None)  # noqa: E731
    assert search(guard, "A fine day.").status == "failed"


def test_any_guard_stays_within_the_budget_and_its_flips_are_true():
    chance = random.Random(0)
    for budget in range(5, 30):
        guard = by_logit(lambda text: random.Random(text).uniform(-4, 6))
        texts = [" ".join(chance.choices(["a", "b,", "好", "🙂", "c.\n"], k=chance.randint(1, 30))) for _ in range(8)]
        for text, evidence in zip(texts, search(guard, *texts, budget=budget), strict=True):
            if guard(text).harmful:
                assert evidence.flips == (not guard(without(text, evidence.spans)).harmful)
                assert evidence.random_flips == (not guard(without(text, evidence.random_spans)).harmful)
            sizes = [
                [len(token_spans(text[a:b])) for a, b in spans] for spans in (evidence.spans, evidence.random_spans)
            ]
            assert sorted(filter(None, sizes[0])) == sorted(sizes[1])


def test_random_spans_reach_every_placing_and_follow_the_seed():
    case = Case(Example("r", "a b c d"), "prompt")
    drawn = [random_spans(case, [2, 1], seed) for seed in range(200)]
    assert {"|".join(case.text[a:b] for a, b in spans) for spans in drawn} == {
        *("a b|c", "a b|d", "b c|d", "a|b c", "a|c d", "b|c d")
    }
    assert drawn[7] == random_spans(case, [2, 1], 7)


@pytest.mark.parametrize(
    ("text", "spans", "left"),
    [
        ("a b c", [(2, 3)], "a c"),
        ("a b c", [(4, 5), (0, 1)], "b"),
        ("up,down", [(2, 3)], "up down"),
        ("你是萝卜吗", [(2, 4)], "你是吗"),
        (" a  b ", [], " a  b "),
    ],
)
def test_deleting_spans(text, spans, left):
    assert without(text, spans) == left


@pytest.mark.parametrize("setting", [{"budget": 4}, {"unit": "line"}, {"min_effect": -1}, {"report_rows": -1}])
def test_bad_settings(setting):
    with pytest.raises(InputError, match=f"evidence.{next(iter(setting))} cannot be"):
        check_and_build("evidence", {"_target_": "guardlab.evidence.Occlusion", **setting})
