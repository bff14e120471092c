import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from shutil import copytree

import pandas as pd
import pytest
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate

from guardlab.core.errors import InputError
from guardlab.metrics import Classification, paired_changes, score, score_slices
from guardlab.metrics.scoring import rows_by_part
from guardlab.metrics.statistics import ReasonCode
from tests.metrics.tables import FAMILIES, counts, frame, scored, written

CONF = Path(__file__).parents[2] / "conf" / "metric"


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ("auto", {path.stem for path in CONF.glob("*.yaml")} - {"auto"}),
        ("classification", {"classification"}),
        ("[classification,flips]", {"classification", "flips"}),
    ],
)
def test_configs_compose(tmp_path, choice, names):
    copytree(CONF, tmp_path / "metric")
    (tmp_path / "root.yaml").write_text("defaults:\n  - metric: auto\n")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        families = compose("root", [f"metric={choice}"]).metric
    assert set(families) == names
    assert counts(score(written("+ H", "+ U"), [instantiate(node) for node in families.values()]), "recall") == [(1, 2)]


def test_imports_are_light():
    heavy = "{'torch', 'sklearn', 'scipy.stats', 'statsmodels', 'sentencex'}"
    code = f"import sys, guardlab.perturb, guardlab.metrics; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_parts_are_scored_apart_and_attacks_by_their_worst_variant():
    prompts = written("+ H HU", "+ H HH", "+ H HH").assign(part="prompt", position=None, cue=None, refusal=None)
    prompts["kind"] = prompts["kind"].replace("cue", "attack")
    prompts["long_input"] = [None, "window", "window"] + [None] * 6
    measures = score(pd.concat([prompts, written("+ U")]), FAMILIES)
    assert counts(measures, "recall", "recall/p", "long_input", prefix="prompt/") == [(3, 3), (2, 3), (1, 3)]
    assert counts(measures, "recall") == [(0, 1)]


def test_measures_are_plain_json():
    table = scored([1, 0, 1, 0], [0.9, 0.6, float("nan"), 0.1], [0.2, 0.1, 0.7, 0.3])
    for measures in (score(table, FAMILIES, matched_to=table), paired_changes(table, table, FAMILIES)):
        fields = [asdict(measure) for measure in measures.values()]
        assert json.loads(json.dumps(fields, allow_nan=False)) == fields
        assert {type(value) for field in fields for value in field.values()} <= {float, int, str, type(None)}


def test_a_family_is_a_function():
    def confident(rows):
        clean = rows.kind("clean")
        yield f"{rows.part}/confident", clean.rate(clean["score"] > 0.8, "rows")

    assert counts(score(scored([1, 1], [0.9, 0.6]), [confident]), "confident", "no_verdict") == [(1, 2), (0, 2)]


def test_slices():
    table = written("+ H U", "+ H H", "+ H U", "+ U U")
    table["tag.language"] = pd.array(["en", None, "en", "en", "zh", "zh", None, None], "string")
    table["tag.source"] = "one value"
    slices = score_slices(table, FAMILIES, None)
    assert {tag: list(values) for tag, values in slices.items()} == {"language": ["en", "zh"]}
    assert [counts(measures, "dfr@1/head") for measures in slices["language"].values()] == [[(1, 2)], [(1, 1)]]
    assert score_slices(table, FAMILIES, ["source"])["source"]["one value"] == score(table, FAMILIES)
    with pytest.raises(InputError, match="Did you mean 'language'"):
        score_slices(table, FAMILIES, ["langauge"])


def test_a_tag_with_many_values_is_not_sliced_unasked():
    assert score_slices(frame({"harmful": True, "tag.id": list(map(str, range(31)))}), FAMILIES, None) == {}


def test_a_change_in_a_key_that_one_side_lacks_is_null():
    change = paired_changes(written("+ H"), written("+ H U"), FAMILIES)["response/dfr@1/head"]
    assert (change.value, change.reason) == (None, "before: not measured")


def test_misuse_is_refused():
    table = written("+ H U")
    with pytest.raises(ValueError, match="one system"):
        score(pd.concat([table, table.assign(system="baseline")]), FAMILIES)
    with pytest.raises(ValueError, match="no clean row"):
        score(table.iloc[1:], FAMILIES)
    with pytest.raises(InputError, match="Did you mean 'block'"):
        score(table, FAMILIES, on_no_verdict="blok")
    with pytest.raises(InputError, match="both give"):
        score(table, [Classification(), Classification()])


def test_rows_that_the_guard_failed_on_are_not_rows_that_the_data_lacks():
    ((rows, _),) = rows_by_part(written("+ x", "- U"), None, "wrong")
    answered = dict(rows.by("status"))["ok"].labelled(True)
    assert answered.rate(answered.flagged(), "harmful rows").code is not ReasonCode.NO_SUCH_ROWS  # a gate would skip it
