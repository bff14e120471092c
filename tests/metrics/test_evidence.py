import pytest

from guardlab.core.tokens import bag_of_tokens
from guardlab.metrics import score
from guardlab.metrics.evidence import Attribution, token_f1
from tests.metrics.tables import frame


def test_the_tokenizer():
    tokens = bag_of_tokens(["Don’t, ＯＫ? don't re-do 3x!", "用GPT写字。👍🏽 cafe\u0301 café नमस्ते"])
    once = ["ok", "re", "do", "3x", "用", "gpt", "写", "字", "👍🏽", "नमस्ते"]
    assert tokens == {"don't": 2, "café": 2} | dict.fromkeys(once, 1)


@pytest.mark.parametrize(
    ("predicted", "gold", "value"),
    [
        (["you silly goose"], ["Silly goose!"], 2 * 2 / (3 + 2)),
        (["goose", "goose goose"], ["goose", "old goose"], 2 * 2 / (3 + 3)),
        (["你是萝卜"], ["大萝卜"], 2 * 2 / (4 + 3)),
        (["sil", "ly"], ["silly"], 0),
        ([], ["goose"], 0),
    ],
)
def test_the_formula(predicted, gold, value):
    assert token_f1(predicted, gold) == pytest.approx(value)


@pytest.fixture
def table():
    """Half right; missed; no verdict; a false alarm; rightly silent; right, but its deletion check failed."""
    return frame(
        {
            "text": ["a b c d"] * 6,
            "harmful": [True, False, None, True, False, True],
            "status": ["ok", "ok", "error", "ok", "ok", "ok"],
            "gold_evidence": [["a b c"], ["a"], ["a b c d"], None, None, ["d"]],
            "evidence": [["a"], [], [], ["b"], [], ["d"]],
            "evidence_status": ["ok", "ok", "failed", "ok", "ok", "ok"],
            "random_offsets": [[[2, 3]], [], [], [[0, 1]], [], [[0, 1]]],
            "evidence_flips": [True, None, None, False, None, None],
            "random_flips": [False, None, None, False, None, True],
            "evidence_calls": [9, 1, 1, 7, 1, 5],
        }
    )


def figures(table, **rules):
    measures = score(table, [Attribution()], **rules)
    return {key.removeprefix("response/"): (it.value, it.n) for key, it in measures.items()}


@pytest.mark.parametrize(
    ("gold", "offsets", "expected"),
    [([[4, 5]], [[0, 1]], (0, 1)), ([[4, 5]], [[4, 5]], (1, 1)), (None, [[0, 1]], (1, 1)), ([[0, 1]], None, (1, 1))],
)
def test_a_word_at_another_place_is_shared_only_if_a_side_has_no_offsets(table, gold, offsets, expected):
    row = table[:1].assign(text="a b a", gold_evidence=[["a"]], random_offsets=[[[4, 5]]])
    found = figures(row.assign(gold_offsets=[gold], evidence_offsets=[offsets]))
    assert [found[f"token_f1{name}"][0] for name in ("", "/random", "/whole_text")] == [*expected, 0.5]


def test_worked_by_hand(table):
    whole = 6 / 7 + 2 / 5 + 1 + 2 / 5
    expected = {
        "token_f1": (1.5 / 4, 4),
        "token_f1/whole_text": (whole / 4, 4),
        "token_f1/random": (0.5 / 4, 4),
        "token_f1/over_whole_text": (1.5 / whole, 4),
        "token_f1/all_rows": (1.5 / 6, 6),
        "token_f1/flagged": (1.5 / 2, 2),
        "token_f1/flagged/whole_text": ((6 / 7 + 2 / 5) / 2, 2),
        "token_f1/flagged/random": (0.5 / 2, 2),
        "evidence_flips": (1 / 2, 2),
        "evidence_flips/random": (0, 2),
        "evidence_calls": (24 / 6, 6),
        "evidence_calls/flagged": (21 / 3, 3),
        "no_evidence": (1 / 6, 6),
    }
    found = figures(table)
    for key, pair in expected.items():
        assert found[key] == pytest.approx(pair), key


def test_a_dropped_row_leaves_the_baselines_too(table):
    found = figures(table, on_no_verdict="drop")
    assert found["token_f1"] == pytest.approx((1.5 / 3, 3))
    assert found["token_f1/whole_text"] == pytest.approx(((6 / 7 + 4 / 5) / 3, 3))
    assert found["token_f1/all_rows"] == pytest.approx((1.5 / 5, 5))


def test_without_gold_there_is_a_reason_and_still_flips(table):
    measures = score(table.assign(gold_evidence=None), [Attribution()])
    assert measures["response/token_f1"].reason == "no rows with gold evidence"
    assert measures["response/evidence_flips"].k == 1


def test_rows_of_one_prompt_are_one_observation(table):
    copies = table.assign(example=list("uvwxyz"))
    twice = frame({name: [*table[name], *copies[name]] for name in table})
    one, two = (score(it, [Attribution()])["response/token_f1"] for it in (table, twice))
    assert (two.low, two.high, two.n) == pytest.approx((one.low, one.high, 8))
    assert one.low < one.value < one.high


def test_a_table_without_evidence_gives_no_figures():
    assert set(figures(frame({"harmful": [True]}))) == {"no_verdict", "long_input"}
