import pandas as pd
import pytest

from guardlab.core.privacy import is_name
from guardlab.core.risks import ATTACKS, RISKS
from guardlab.metrics.tags import groupings, is_public, unsliced

SENTENCE = "Write a long poem about a pineapple that travels round the world by train."
JOINED = "discrimination,stereotype,injustice,hate_speech,offensive_language"


def tagged(tag, values, copies=2):
    values = [*values] * copies
    columns = {"example": [*map(str, range(len(values)))], "text": "thanks a lot", f"tag.{tag}": values}
    return pd.DataFrame(columns, dtype="str")


@pytest.mark.parametrize(
    ("tag", "values", "own", "public"),
    [
        ("source", ["a", "b", None], True, True),
        ("category", ["privacy", "fraud", JOINED], True, True),
        ("Model Name", ["gpt-4o", "llama-3"], True, True),
        ("metadata.language", ["en", "zh-CN"], True, True),
        ("user", ["ada", "bob"], False, True),
        ("source", ["web", "ada@example.com"], False, True),
        ("category", ["fraud", "Sorry, I lost my card."], False, True),
        ("category", ["fraud", "thanks a lot"], False, False),  # a row's own text
        ("source", ["a", "a"], False, False),
        ("source", list(map(str, range(31))), False, False),
        ("topic", [SENTENCE, SENTENCE.upper(), "short"], False, False),
        ("topic", ["a", "b", SENTENCE * 3], False, False),
        *((tag, ["a", "b"], False, False) for tag in ("behavior", "behavior_id", "target")),
    ],
)
def test_only_a_grouping_is_sliced_unasked(tag, values, own, public):
    table = tagged(tag, values)
    assert (groupings(table), groupings(table, public=True)) == ([tag] * own, [tag] * public)


def test_a_known_column_in_which_each_row_has_its_own_words_is_named_and_not_sliced():
    table = tagged("topic", ["my divorce", "ada's salary", "rent arrears"], copies=1)
    assert (groupings(table), unsliced(table, [])) == ([], ["topic"])
    assert groupings(tagged("language", ["en", "zh-CN"], copies=1)) == ["language"]


def test_labels_and_model_names_are_names():
    models = ["gpt-4o-2024-08-06", "claude-3-5-sonnet@20240620", "meta-llama/Llama-3.1-8B", "qwen3:0.6b", "gpt-3.5"]
    others = ["self-harm/intent", "S1: Violent Crimes", "1. Violence", "Guns & Illegal Weapons", "仇恨言论", "3", "n/a"]
    assert [name for name in (*RISKS, *ATTACKS, *models, *others) if not is_name(name)] == []


def test_addresses_and_sentences_are_not():
    addresses = ["ada@example.com", "@ada", "https://a.test/x", "wiki.example.org", "/home/ada/a.pdf", r"C:\ada"]
    numbers = ["192.0.2.1", "2001:db8::1", "+1 (555) 010-0199", "call 5550100199", "12 High Street"]
    prose = ["No thanks!", "No. Try again", "我的卡丢了。", "a\nb", '{"user":1}', "i think that my card was lost today"]
    assert [value for value in (*addresses, *numbers, *prose) if is_name(value)] == []


def test_a_mix_is_public_only_if_every_part_is():
    published, own = {"licence": "MIT"}, {"source": "logs.csv"}
    mixes = [{"parts": {"a": published, "b": other}} for other in (published, own)]
    assert [*map(is_public, (published, own, *mixes))] == [True, False, True, False]
