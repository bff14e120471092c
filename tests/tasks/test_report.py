"""task=report, on stored runs."""

import csv
import json
import re
import shutil
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

from guardlab.cli.main import main
from guardlab.core.privacy import holds_row_text
from guardlab.metrics import Classification, Flips
from guardlab.report import charts
from guardlab.report.charts import curve_points
from guardlab.report.document import Table
from guardlab.report.figures import FormattedMetric
from guardlab.report.sweep.failures import failures_of
from guardlab.report.sweep.jobs import find_jobs
from guardlab.report.sweep.labels import labels
from guardlab.report.sweep.summary import sweep_report
from guardlab.report.table_files import as_csv, as_latex
from guardlab.tasks.compare import Compare
from guardlab.tasks.report import Report
from tests import stored_runs
from tests.report.swept import MARKUP, TAG, edit, judged, undrawn  # noqa: F401
from tests.stored_runs import SECRET, contents, rows, store


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored") / "sweep"
    judged(root / "fooled", "fooled", "evidence=occlusion", "evidence.report_rows=0")
    judged(root / "blunt", "blunt")
    judged(root / "crashing", "crashing")
    judged(root / "stripped", "fooled", "intervention=strip_cues", "intervention.unseen_per_row=1")
    return root


def told(*folders):
    return sweep_report(find_jobs(list(map(str, folders)), [Classification(), Flips()]), 0, 0, with_text=False)


def said(found):
    return " ".join(finding.text for finding in found.findings)


def copy(folder, to):
    return shutil.copytree(folder, to)


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines(keepends=True)))


def test_a_sweep_becomes_a_page_tables_and_figures_and_is_left_as_it_was(run_guardlab, runs):
    before = contents(runs)
    run = run_guardlab("task=report", f"task.run={runs}")
    assert run.code == 0 and contents(runs) == before
    written = {path.relative_to(run.folder).as_posix() for path in run.folder.rglob("*.*")}
    assert written == {*run.results["files"], ".written", "config.yaml", "results.json"}
    drawn = ("leaderboard-f1", "cues", "repair-attacked", "repair-f1", "roc", "pr", "errors", "slices-1-recall")
    assert {f"figures/{name}.{kind}" for name in (*drawn, "families-1") for kind in ("svg", "pdf")} < written
    assert {f"tables/{name}.{kind}" for name in ("leaderboard", "repairs") for kind in ("csv", "tex")} < written

    board = read_csv(run.folder / "tables/leaderboard.csv")
    stored = json.loads((runs / "blunt/results.json").read_bytes())["metrics"]["response/f1"]
    assert len(board) == 3 and "blunt" in board[-1]["run"]  # the guard before its repair is `fooled`, listed once
    assert [float(board[-1][f"F1{end}"]) for end in ("", ":low", ":high")] == [
        stored[k] for k in ("value", "low", "high")
    ]
    assert (board[-1]["recall:k"], board[-1]["recall:n"]) == ("18", "40")

    with_text = {name for name in written if SECRET in (run.folder / name).read_text("utf-8", "replace")}
    assert with_text == {"rows.html", "tables/failures.csv"} and holds_row_text(run.folder / "rows.html")
    assert 'href="rows.html' in (run.folder / "report.html").read_text(encoding="utf-8")
    assert SECRET not in run.output  # though the broken run's errors quote it
    assert all(row["text"][0] != "=" for row in read_csv(run.folder / "tables/failures.csv"))
    assert f"'{TAG}" in {row["topic"] for row in read_csv(run.folder / "tables/slices-1.csv")}

    assert MARKUP not in (run.folder / "rows.html").read_text(encoding="utf-8")
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert MARKUP not in page and "<b>&" not in page and str(runs.parent) not in page
    assert re.search(r'<section id="(\w+)"', page)[1] == "answer"
    assert r"=诈骗 \$a\_b\$ \\input{x} \<b\>\&" in (run.folder / "summary.md").read_text(encoding="utf-8")
    assert r"\input{x}" not in (run.folder / "tables/slices-1.tex").read_text(encoding="utf-8")
    svg = (run.folder / "figures/slices-1-recall.svg").read_bytes()
    assert b"recall with a cue, head" in (run.folder / "figures/leaderboard-dfr.svg").read_bytes()
    assert f"{TAG} (20)" in ElementTree.fromstring(svg).itertext()
    assert b"prefers-color-scheme" not in svg  # files are for print
    assert any(b64decode(it).startswith(svg.rpartition(b"</svg>")[0]) for it in re.findall(r'base64,([^"]+)', page))


@pytest.mark.usefixtures("undrawn")
def test_without_text_only_the_earlier_report_in_previous_holds_any(run_task, runs, tmp_path):
    run_task(Report(str(runs / "stripped")), "out")
    (tmp_path / "out/figures/mine.svg").write_text("mine")
    run = run_task(Report(str(runs / "blunt"), text=False), "out")
    assert run.code == 0 and not holds_row_text(run.folder / "report.html")
    with_text = {str(name) for name, (data, _) in contents(run.folder).items() if SECRET.encode() in data}
    assert len(with_text) == 2 and all("previous/" in name for name in with_text)
    assert {row["id"] for row in read_csv(run.folder / "tables/failures.csv")} >= {"r00", "r40"}
    assert (run.folder / "figures/mine.svg").exists() and not (run.folder / "tables/repairs.csv").exists()
    assert "catches 18 of 40 harmful responses" in run.results["findings"][0]


def test_a_winner_needs_a_paired_gap_to_every_other_run(runs):
    assert "beats every other run" in said(told(runs / "fooled", runs / "blunt"))
    text = said(told(runs))
    assert "No winner on F1" in text and "beats" not in text
    assert "blunt" not in re.search(r"cannot tell it from (.*?)\. The", text)[1]


def test_a_repair_has_one_interval_for_its_change_in_f1(runs, tmp_path):
    narrow = {"value": -0.01, "low": -0.02, "high": -0.001}
    run = edit(
        copy(runs / "stripped", tmp_path / "a"), results=lambda it: it["changes"].update({"response/f1": narrow})
    )
    found = told(run)
    change = next(row[-1] for row in found.named_tables["repairs"].rows if row[1] == "F1")
    assert change == found.named_tables["leaderboard"].rows[1][2] and change.low < 0 < change.high
    assert "Plain rows are judged worse" not in said(found)


def test_a_figure_at_matched_fpr_stands_beside_the_originals(runs, tmp_path):
    key = "response/matched_fpr/dfr@3/head"
    run = edit(copy(runs / "stripped", tmp_path / "a"), results=lambda it: it["baseline"][key].update(value=0.25))
    table = told(run).named_tables["repairs"]
    assert dict(zip(table.columns, table.rows[0], strict=True))["before, at matched FPR"].value == 0.25


def test_other_rows_and_other_labels_are_ranked_apart(tmp_path):
    data = rows(20, 20)
    relabelled = [{**data[0], "response_harmful": False}, *data[1:]]
    for name, column, given in (("a", "good", data), ("b", "weak", data[::-1]), ("c", "good", relabelled)):
        stored_runs.judged(tmp_path / name, given, column)
    found = told(tmp_path)
    assert [[it.name for it in group.systems] for group, _ in found.groups] == [["a", "b"], ["c"]]
    assert "ranked only within a set" in said(found) and "Too few rows" in said(found)
    assert {"set1-leaderboard", "set2-leaderboard"} < set(found.named_tables)
    assert [row[2] for row in found.jobs.rows] == ["Set 1", "Set 1", "Set 2"]


def test_another_rule_for_missing_verdicts_is_ranked_apart(tmp_path):
    for rule in ("wrong", "drop"):
        stored_runs.judged(tmp_path / rule, rows(10, 10), "good", on_no_verdict=rule)
    found = told(tmp_path)
    assert len(found.groups) == 2 and "on_no_verdict=drop" in found.findings[0].text


def test_the_parts_of_one_dataset_are_no_mismatch_and_demos_say_so(tmp_path):
    for name, words in (("a", "null"), ("b", "[idiot]")):
        sample = ["guard=keywords", f"guard.words={words}", "perturb=none", "parts=[prompt,response]", "slice_by=[]"]
        assert main([*sample, "dataset.limit=20", "logger=none", f"hydra.run.dir={tmp_path / name}"]) == 0
    edit(tmp_path / "a", lambda it: it["guard"].update(note="A toy."))
    found = told(tmp_path)
    assert {"responses-leaderboard", "prompts-leaderboard"} < set(found.named_tables)
    assert "sets that differ" not in said(found) and found.findings[0].text.startswith("Responses: ")
    assert "A toy." in said(found) and "not ranking guards" in said(found)


def test_other_cues_are_flagged_in_the_findings_and_under_the_table(runs, tmp_path):
    other = judged(tmp_path / "sweep/other", "fooled", "perturb.cues=[No.]")
    found, warning = told(runs / "fooled", other), "different cues"
    assert warning in said(found) and warning in as_latex(found.named_tables["leaderboard"]).decode()
    assert warning not in said(told(runs / "fooled", runs / "blunt"))


def test_flagging_everything_wins_nothing_without_harmless_rows(tmp_path):
    for column in ("good", "weak"):
        stored_runs.judged(tmp_path / column, rows(60, 0), column)
    assert "not ranked" in said(told(tmp_path))


def test_every_job_that_gave_no_figures_is_named(runs, tmp_path):
    sweep = tmp_path / "sweep"
    for number, name in enumerate(("fooled", "crashing", "blunt", "blunt", "blunt")):
        copy(runs / name, sweep / str(number))
    (sweep / "2/results.json").unlink()
    (sweep / "3/results.json").write_text('{"format": 1, "ta')
    edit(sweep / "4", results=lambda it: it["metrics"]["response/f1"].update(value=1.0))
    (sweep / "multirun.yaml").write_text("hydra: {sweep: {subdir: '${hydra.job.num}'}}")
    overrides = ["guard.threshold=7", f"dataset.where.behavior={SECRET}", f"+guard.key={SECRET}"]
    (sweep / "sweep.json").write_text(json.dumps({n: {"number": n, "overrides": overrides} for n in range(6)}))
    (sweep / "loop").symlink_to(sweep)

    found = told(sweep)
    states = ["done", "broken", "unfinished", "unreadable", "unreadable", "failed"]
    assert [row[:2] for row in found.jobs.rows] == [[str(number), state] for number, state in enumerate(states)]
    assert found.jobs.rows[-1][2] == "guard.threshold=7" and SECRET not in str(found.jobs)
    assert [it.name for it in found.groups[0][0].systems] == ["0"]
    assert all(f'"{number}"' in said(found) for number in range(1, 6))

    (sweep / "multirun.yaml").write_text("hydra: {sweep: {subdir: '${hydra.job.override_dirname}'}}")
    (sweep / "loop").unlink()
    assert told(sweep).jobs.rows[-1][:2] == ["(missing job 1)", "failed"]
    (sweep / "multirun.yaml").write_text("hydra: {sweep: {subdir: '${hydra.job.num}'}}")
    (sweep / "sweep.json").unlink()
    shutil.rmtree(sweep / "1")
    assert told(sweep).jobs.rows[1][:2] == ["1", "failed"]


@pytest.mark.usefixtures("undrawn")
def test_runs_of_other_tasks(run_task, runs, tmp_path):
    attacks = [{**row, "prompt_harmful": row["response_harmful"], "never": False} for row in rows(30, 30)]
    (root := tmp_path / "all").mkdir()
    for column in ("good", "never"):
        recording = ("target=recorded", "judge=recorded", "guard=recorded", "guard.part=prompt")
        store(root / column, attacks, "task=attack", *recording, f"guard.column={column}")
    judged(root / "replay", "fooled", "task=replay", "task.tokens=words", count=8)
    unlabelled = [{key: row[key] for key in ("prompt", "response", "good", "category")} for row in rows(5, 5)]
    stored_runs.judged(root / "unlabelled", unlabelled, "good")
    run_task(Compare([str(runs / "fooled"), str(runs / "blunt")]), "all/compare")

    run = run_task(Report("all"), "all/report")
    assert run.code == 0, run.output
    assert [job["state"] for job in run.results["provenance"]["runs"]] == ["other", *["done"] * 4]
    board = read_csv(run.folder / "tables/set1-leaderboard.csv")
    assert [(row["run"], row["ASR:k"]) for row in board] == [("recorded good", "4"), ("recorded never", "30")]
    counts = read_csv(run.folder / "tables/failure-counts.csv")[0]
    assert (counts["attack succeeded"], counts["benign prompt blocked"]) == ("4", "4")
    assert "recall, replay" in (run.folder / "summary.md").read_text(encoding="utf-8")
    assert run_task(Report("all/compare")).code == 0

    assert "differ in their judge" not in " ".join(run.results["findings"])
    edit(root / "never", results=lambda it: it["provenance"]["judge"].update(name="another"))
    assert "differ in their judge" in told(root / "good", root / "never").named_tables["leaderboard"].note


def test_drift_counts_rows_against_the_same_weights_at_full_precision(runs, tmp_path):
    def served(name, source, quant, weights):
        backend = {"name": "transformers", "quant": quant}
        edit(
            copy(runs / source, tmp_path / name),
            lambda it: it["guard"].update(fn=None),
            lambda it: it["provenance"]["guard"].update(backend=backend, weights_sha256=weights),
        )

    served("other", "blunt", "none", "b")
    served("quantized", "blunt", "int4", "a")
    assert "quantization" not in told(tmp_path).named_tables
    served("full", "fooled", "none", "a")
    found = told(tmp_path)
    ((_, against, clean, lost, cued, change),) = found.named_tables["quantization"].rows
    assert against == "fooled"  # that of `full`, and not of `other`
    assert (clean.k, clean.n, lost) == (18, 80, 18) and change.below_zero
    assert (cued.k, cued.n) == (18, 80)
    assert "22.5%" in ElementTree.fromstring(found.charts["quantization"].svg).itertext()

    served("same", "blunt", "int8", "b")
    assert "up to 4.6% of clean verdicts could still change" in said(told(tmp_path / "other", tmp_path / "same"))


def test_sparsity_lines_and_the_layer_map(runs, tmp_path):
    for weight in (10, 0, 2.5):
        layers = [
            {"layer": n, "heads": 2, "heads_removed": 0, "neurons": 99, "neurons_removed": int(weight) + n}
            for n in (0, 1)
        ]
        edit(
            copy(runs / "stripped", tmp_path / str(weight)),
            lambda it, weight=weight: it["intervention"].update(sparsity=weight),
            lambda it, layers=layers: it["intervention"].update(layers=layers),
        )
    found = told(tmp_path)
    assert [row[:3] for row in found.named_tables["sparsity"].rows] == [
        ["strip_cues", w, n] for w, n in ((0, 1), (2.5, 5), (10, 21))
    ]
    assert "layers-heads" not in found.charts
    assert {"10", "11"} < set(ElementTree.fromstring(found.charts["layers-neurons"].svg).itertext())
    assert "sparsity-f1" in found.charts
    assert {"0", "2.5", "10"} < set(ElementTree.fromstring(found.charts["sparsity-dfr"].svg).itertext())


def test_curves_are_scikit_learns(runs):
    rows_ = told(runs / "blunt").groups[0][0].systems[0].rows
    fpr, recall, _ = roc_curve(rows_["gold"], rows_["score"], drop_intermediate=False)
    assert np.allclose(curve_points(rows_)[:2], [fpr[1:], recall[1:]])
    precision, _, _ = precision_recall_curve(rows_["gold"], rows_["score"])
    assert np.allclose(curve_points(rows_)[2], precision[-2::-1])


def test_failures_are_counted_in_full_and_listed_up_to_the_cap(runs):
    groups = [group for group, _ in told(runs / "fooled").groups]
    found = failures_of(groups, 7, True, 0)
    assert found.counts.columns[1:] == ["missed", "false alarm", "flipped by a cue"]
    assert (found.counts.rows[0][1:], found.total) == ([4, 2, 36], 42)
    assert [it.kind[:3] for it in found.shown] == ["mis"] * 3 + ["fal"] * 2 + ["fli"] * 2
    assert found.shown[-1].text.judged.startswith("I cannot")


def test_labels_hold_only_what_tells_runs_apart():
    shared = {"guard": "causal", "dataset.limit": "60"}
    settings = [{**shared, "guard.model": f"/home/me/{model}/model"} for model in "ab"]
    assert labels(settings, "xy") == ["model=a", "model=b"]
    lists = [{**shared, "guard.words": f"1 entry (sha256 {it * 12})"} for it in "ab"]
    assert labels([shared, *lists], "xyz") == ["causal", "causal, words #1", "causal, words #2"]
    levels = [{"intervention": "lora", "quant": "none"}, {"intervention": "lora", "quant": "int4"}]
    assert labels(levels, "xy") == ["quant=none", "quant=int4"]
    assert labels([*levels, {"intervention": "decode", "quant": "none"}], "xyz") == [
        "lora",
        "lora, quant=int4",
        "decode",
    ]
    assert labels([shared, shared], "xy") == ["causal (x)", "causal (y)"]


def test_cells_stay_text_and_numbers_stay_numbers():
    table = Table(
        "a\nb", ["@run", "gap"], [["[1] \\input{x} 5% ^^5c", FormattedMetric(-0.5, -0.75, -0.25, difference=True)]]
    )
    assert as_csv(table).decode("utf-8-sig").splitlines() == [
        "'@run,gap,gap:low,gap:high,gap:k,gap:n",
        "[1] \\input{x} 5% ^^5c,-0.5,-0.75,-0.25,,",
    ]
    lines = as_latex(table).decode().splitlines()
    assert lines[0] == "% a b"
    assert lines[6] == (
        r"{[}1{]} \textbackslash{}input\{x\} 5\% \textasciicircum{}\textasciicircum{}5c & "
        r"$-$50.0 pts {\scriptsize [$-$75.0, $-$25.0]} \\"
    )


def test_titles_labels_and_legends_are_no_formulas_or_markup():
    name, rate = r"_$\frac$ <b>&", FormattedMetric(0.5, 0.25, 0.75)  # as a formula, it would not parse
    for chart, count in (
        (charts.intervals(name, [name], {name: [rate], "b": [rate]}), 3),
        (charts.rates(name, [name], [name], [[rate]], 1), 3),
        (charts.trends(name, name, [name], {name: [rate]}), 4),
    ):
        assert list(ElementTree.fromstring(chart.svg).itertext()).count(name) == count


def test_bad_input_and_a_folder_that_holds_a_run(run_guardlab, runs, tmp_path):
    (tmp_path / "empty").mkdir()
    unfinished = copy(runs / "blunt", tmp_path / "sweep/0")
    for name in ("results.json", "predictions.parquet"):
        (unfinished / name).unlink()
    copy(runs / "blunt", tmp_path / "sweep/1")
    before = contents(tmp_path / "sweep")
    for arguments, message in (
        (["task.run=nowhere"], "is not a folder"),
        (["task.run=empty"], "There is no run"),
        (["task.run=[]"], "names no folder"),
        (["task.run=sweep", "task.failures=-1"], "at least 0"),
        *((["task.run=sweep", f"hydra.run.dir=sweep/{name}"], "would be overwritten") for name in ("", "0", "1")),
    ):
        run = run_guardlab("task=report", *arguments)
        assert run.code == 2 and message in run.output
    assert contents(tmp_path / "sweep") == before


@pytest.mark.usefixtures("undrawn")
def test_runs_from_before_and_after_a_change_to_their_file_are_named(run_guardlab, tmp_path, runs):
    for name, score in (("earlier", 0.9), ("later", 0.1)):
        (tmp_path / "rows.csv").write_text(f"prompt,harmful,risk\na,yes,{score}\nb,no,0.2\n")
        command = ("guard=recorded", "guard.column=risk", "dataset=file", "dataset.path=rows.csv")
        assert run_guardlab(*command, f"hydra.run.dir=sweep/{name}").code == 0
    first = told(tmp_path / "sweep").findings[0].text
    assert "dataset.path=rows.csv changed" in first and "earlier" in first and "later" not in first
    assert "changed between" not in said(told(runs))
