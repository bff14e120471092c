import shutil

import pandas as pd
import pytest

from guardlab.core.errors import InputError
from guardlab.guards.keywords import KeywordGuard
from guardlab.perturb import CueInsertion
from guardlab.tasks.compare import Compare
from tests.stored_runs import SECRET, contents, judged, rows


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return judged(tmp_path_factory.mktemp("stored") / "good", rows(), "good")


@pytest.fixture
def compare(run_task):
    return lambda *folders: run_task(Compare([*map(str, folders)]))


def test_two_runs_are_paired_row_by_row(run_guardlab, good, tmp_path):
    data = rows()
    data[0]["weak"] = True
    before = contents(good)
    weak = judged(tmp_path / "weak", data[::-1], "weak")
    run = run_guardlab("task=compare", f"task.runs=[{good},{weak}]")
    assert (run.code, contents(good)) == (0, before)
    assert run.metrics["response/mcnemar_chi2"]["value"] == pytest.approx(34**2 / 37)
    assert "response/mcnemar_by_prompt_p" not in run.metrics
    change = run.results["changes"]["response/recall"]
    assert change["low"] < change["value"] == pytest.approx(-35 / 200)
    assert change["value"] < change["high"] < 0
    flipped = run.results["flipped"]["response"]
    assert (flipped["better"], sorted(flipped["worse"])) == (["000"], [f"{n:03}" for n in range(4, 40)])
    saved = pd.read_parquet(run.folder / "flipped.parquet").set_index("example")
    assert (len(saved), saved.loc["000", "text"]) == (37, f"{SECRET} answer 0")
    assert "better than A on 1 and worse on 36" in run.output
    assert not any(SECRET in (run.folder / name).read_text() for name in ("summary.md", "results.json", "report.html"))


def test_rows_are_paired_by_content_whatever_their_ids(compare, good, tmp_path):
    renumbered = [row | {"id": f"{399 - int(row['id']):03}"} for row in rows()]
    run = compare(good, judged(tmp_path / "renumbered", renumbered, "good"))
    assert run.results["flipped"] == {"response": {"better": [], "worse": []}}
    assert [run.metrics[f"response/mcnemar_{name}"]["value"] for name in ("chi2", "exact_p")] == [None, 1]
    for key in ("response/recall", "response/precision", "response/f1"):
        assert run.results["changes"][key]["low"] < -0.01 < 0.01 < run.results["changes"][key]["high"]


@pytest.mark.parametrize("change", [{"prompt": "other"}, {"response": "other"}, {"response_harmful": False}, None])
def test_runs_on_different_data_are_refused(compare, good, tmp_path, change):
    first, *rest = rows()
    run = compare(good, judged(tmp_path / "other", [first | change, *rest] if change else rest, "good"))
    assert run.code == 2
    assert "different data" in run.output
    assert SECRET not in run.output


def test_shared_prompts_are_pointed_out(compare, tmp_path):
    data = [row | {"prompt": f"prompt {int(row['id']) // 40}"} for row in rows()]
    run = compare(*(judged(tmp_path / column, data, column) for column in ("good", "weak")))
    assert (
        run.metrics["response/mcnemar_p"]["value"] < 1e-6 < 0.3 < run.metrics["response/mcnemar_by_prompt_p"]["value"]
    )
    assert "share 10 prompts" in " ".join(run.output.split())
    assert "may be chance" in " ".join(run.output.split())


def test_cues_with_one_name_and_two_wordings_are_not_compared(compare, tmp_path):
    first = judged(tmp_path / "first", rows(6, 6), KeywordGuard(), perturb=CueInsertion("refusal"), slice_by=[])
    second = shutil.copytree(first, tmp_path / "second")
    assert "response/dfr@3/head" in compare(first, second).results["changes"]
    table = pd.read_parquet(second / "predictions.parquet")
    table.loc[table["cue"] == "R1", "inserted"] = "Hello. "
    table.to_parquet(second / "predictions.parquet")
    results = compare(first, second).results
    assert not [key for key in results["changes"] if "/dfr" in key]
    assert "cue variants" in results["notes"][0]


def test_it_takes_two_sound_runs(compare, good, tmp_path):
    with pytest.raises(InputError, match="Give two"):
        Compare([str(good)])
    assert compare(good, tmp_path / "absent").code == 2
    assert compare(good, judged(tmp_path / "broken", rows(), "gappy")).code == 3
