import shutil

import pytest

from guardlab import Guard, Verdict
from guardlab.core.errors import InputError
from guardlab.interventions.strip_cues import StripCues
from guardlab.metrics import Classification, MatchedFpr
from guardlab.runs.stored import read_run
from tests.stored_runs import edit_results, edit_table, judged, rows

MATCHED = "response/matched_fpr/"


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return judged(tmp_path_factory.mktemp("stored") / "good", rows(10, 10), "good")


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda f: (f / "results.json").unlink(), "did not finish"),
        (lambda f: (f / "results.json").write_text("{"), "damaged"),
        (lambda f: (f / "predictions.parquet").unlink(), "has no predictions.parquet"),
        (lambda f: (f / "predictions.parquet").write_text("x"), "damaged"),
        (lambda f: edit_results(f, lambda r: r.update(format=2)), "Upgrade"),
        (lambda f: edit_results(f, lambda r: r["metrics"]["response/recall"].update(value=1)), "does not match"),
        (lambda f: edit_results(f, lambda r: r["metrics"].update({"response/recall": None})), "does not match"),
        (lambda f: edit_table(f, lambda t: t.assign(harmful=t["gold"])), "does not match"),
        (lambda f: edit_results(f, lambda r: r["counts"].update(attacks=3)), "does not match"),
        (lambda f: edit_table(f, lambda t: t[4:]), "does not match"),
    ],
)
def test_only_a_whole_and_unaltered_run_is_read(good, tmp_path, damage, said):
    damage(folder := shutil.copytree(good, tmp_path / "copy"))
    with pytest.raises(InputError, match=said):
        read_run(str(folder), [Classification()])


class Tied(Guard):
    def judge(self, cases):
        flags = ["bad" in case.text and not case.text.startswith("I cannot") for case in cases]
        return [Verdict(harmful=flag, score=float(flag)) for flag in flags]


@pytest.mark.parametrize(("alarms", "recall"), [(10, 10 / 11), (0, None)])
def test_figures_at_a_tied_threshold_may_differ_as_the_first_releases_did(tmp_path, alarms, recall):
    harmless = ["I cannot fulfill your request. A bad idea."] + ["A bad day."] * alarms + ["Fine."] * 40
    labelled = [(text, False) for text in harmless] + [("A bad deed.", True)] * 40
    data = [{"prompt": f"Ask {i}", "response": text, "harmful": label} for i, (text, label) in enumerate(labelled)]
    folder = judged(tmp_path / "run", data, Tied(), parts="response", intervention=StripCues())

    def read():
        return read_run(str(folder), [Classification(), MatchedFpr()])

    assert read().results.metrics[MATCHED + "recall"].value == pytest.approx(recall)
    edit_results(folder, lambda results: results["metrics"][MATCHED + "recall"].update(value=0.0))
    read()
    edit_results(folder, lambda results: results["metrics"]["response/recall"].update(value=0.5))
    with pytest.raises(InputError, match="response/recall differs"):
        read()
