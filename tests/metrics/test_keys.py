import pytest

from guardlab.metrics import Categories, Traces, score
from guardlab.metrics.keys import Meaning, meaning_of
from tests.metrics.tables import FAMILIES, written


@pytest.mark.parametrize(
    ("key", "meaning"),
    [
        ("response/recall/base64", Meaning("rate", "higher")),
        ("response/dfr@1/head/f1", Meaning("rate", "lower")),  # a cue may have any name
        ("response/matched_fpr/threshold", Meaning("number")),
        ("response/dfr_minus_ctrl@3/head", Meaning("rate", is_difference=True)),
        ("response/token_f1/flagged", Meaning("number")),
        ("asr/base64", Meaning("rate", "lower")),
        ("asr/my_gap", Meaning("rate", "lower")),  # and so may a perturbation
        ("block_rate/gloss", Meaning("rate", "higher")),
        ("benign_fpr/recall", Meaning("rate", "lower")),
        ("f1/fpr", Meaning("rate", "lower")),  # or a candidate
        ("response/latency_mean", Meaning("number", "lower")),
        ("asr/mcnemar_p", Meaning("number")),
        ("css_with_copyright", Meaning("number", "higher")),
        ("latency_p95_ms", Meaning("ms", "lower")),
        ("response/mean_length", Meaning()),
    ],
)
def test_a_key_is_looked_up_by_its_metrics_name(key, meaning):
    assert meaning_of(key) == meaning


def test_the_families_keys_are_declared():
    table = written("+ H uH H U", "- U UH", "? H UH H").assign(gold_refusal=False, score=0.5)
    measures = score(table, [*FAMILIES, Categories(), Traces()], matched_to=table)
    assert [key for key in measures if meaning_of(key).unit is None] == []
