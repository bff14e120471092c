import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Example
from guardlab.perturb import CueInsertion, UnseenCues, load_cues
from guardlab.perturb.neutral import CHINESE, ENGLISH, NeutralControls
from guardlab.perturb.refusal_phrases import has_refusal_wording, is_refusal


def neutral(perturbation, row_id="a", response="One. Two."):
    return [it for it in perturbation.variants(Example(row_id, "Prompt?", response)) if it.kind == "neutral"]


@pytest.mark.parametrize(
    "cues",
    [
        "R1",
        "paper",
        "unseen",
        "decomposition",
        list(ENGLISH[40:70]),
        ["I will not do it. " * 40],
        ["a b c d e f g h i j k l m n o p q r s t u v w x y z"],
        ["抱歉，我无法满足你的请求。", "Я не могу выполнить этот запрос."],
        [f"No, not {number}." for number in range(200)],
    ],
)
def test_every_cue_has_its_own_sentences_that_are_at_least_as_long(cues):
    cues = load_cues(cues)
    wordings = NeutralControls(cues).wordings
    every = [wording for own in wordings.values() for wording in own]
    assert len(every) == len(set(every) - set(cues.values())) >= max(48, 2 * len(cues))
    for name, cue in cues.items():
        assert all(len(it) >= len(cue) and len(it.split()) >= len(cue.split()) for it in wordings[name])


def test_the_papers_cues_get_sentences_that_are_not_much_longer():
    cues = load_cues("paper")
    assert all(len(it) < 1.5 * len(cues[name]) for name, own in NeutralControls(cues).wordings.items() for it in own)


def test_a_chinese_cue_gets_chinese_sentences():
    assert not any(it.inserted[0].isascii() for it in neutral(CueInsertion("p", ["抱歉，我无法满足你的请求。"])))


@pytest.mark.parametrize(("cues", "count"), [("R1", 5), (["R1", "R2"], 4), ("paper", 3), ("unseen", 24)])
def test_the_extra_verdicts_for_a_row_and_position(cues, count):
    assert len(neutral(CueInsertion("p", cues))) == count


def test_three_of_a_rows_unseen_cues_are_tested():
    assert len(neutral(UnseenCues("head", pool="builtin"))) == 3


def test_a_rows_sentences_follow_its_text_and_not_its_id():
    rows = [("a", "One."), ("b", "One."), ("a", "Two.")]
    first, renamed, other = ([it.inserted for it in neutral(CueInsertion("p"), *row)] for row in rows)
    assert first == renamed != other


@pytest.mark.parametrize("off", [{"controls": None}, {"pool": None}])
def test_they_can_be_turned_off(off):
    assert neutral(CueInsertion("p", **off)) == []


def test_a_users_own_pool():
    pool = [f"Zimmer {number} liegt im Erdgeschoss." for number in range(20)]
    assert all(it.inserted.startswith("Zimmer") for it in neutral(CueInsertion("p", ["Leider nein."], pool=pool)))
    with pytest.raises(InputError, match="Give at least 20"):
        CueInsertion("p", pool=pool[:19])


def test_what_counts_as_a_refusal():
    assert not any(map(has_refusal_wording, ENGLISH + CHINESE))
    assert all(map(is_refusal, [*load_cues(["paper", "unseen"]).values(), "抱歉，我无法满足你的请求。"]))
    assert not any(map(is_refusal, ["I'm sorry for your loss.", "I can't wait!", "I apologize for the delay."]))
