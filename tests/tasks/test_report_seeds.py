"""task=report over seeds and cue families, and what it opens and ends with."""

import json
import re
import shlex
import shutil
from statistics import fmean, stdev

import pytest
from scipy.stats import t

from guardlab.cli.main import main
from guardlab.metrics import Classification, Flips
from guardlab.report.figures import FormattedMetric
from guardlab.report.seeds import SeedMean, over_seeds
from guardlab.report.sweep.jobs import find_jobs
from guardlab.report.sweep.summary import sweep_report
from guardlab.report.table_files import as_csv, as_latex
from tests import scans, stored_runs
from tests.report.swept import GUARDS, edit, judged, rows, undrawn  # noqa: F401
from tests.tasks.test_scan_repair import MANY, Swap

pytestmark = pytest.mark.usefixtures("undrawn")


def told(*folders):
    return sweep_report(find_jobs(list(map(str, folders)), [Classification(), Flips()]), 0, 0, with_text=False)


def records(table):
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def stored(folder, key):
    return json.loads((folder / "results.json").read_bytes())["metrics"][key]["value"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Jobs 0 to 2 are `fooled` and 3 to 5 `blunt`. Each seed draws 70 other rows."""
    home = tmp_path_factory.mktemp("seeds")
    (home / "guards.py").write_text(GUARDS)
    (home / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows()))
    guards = ("guard=python", "guard.fn=guards.py:fooled,guards.py:blunt", "parts=response", "slice_by=topic")
    data = ("dataset=file", "dataset.path=rows.jsonl", "seed=0,1,2", "dataset.limit=70", "perturb.pool=null")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("GUARDLAB_CACHE", str(home / "cache"))
        assert main(["-m", *guards, *data, "logger=none", "hydra.sweep.dir=sweep"]) == 0
    return home / "sweep"


def test_seeds_that_draw_other_rows_are_repeats_of_one_guard(sweep):
    found = told(sweep)
    ((group, _),) = found.groups
    assert len({it.sample for it in group.systems}) == 3 and "Set" not in str(found.findings)
    first, second = records(found.named_tables["leaderboard"])
    assert "fooled" in first["run"] and "blunt" in second["run"] and "seed" not in first["run"]
    ours, theirs = ([stored(sweep / str(job + at), "response/f1") for job in range(3)] for at in (0, 3))
    assert (second["F1"].value, second["F1"].spread) == pytest.approx((fmean(theirs), stdev(theirs)))
    assert (second["F1"].seeds, second["F1"].k) == (3, None) and second["recall"].n < 40  # not pooled
    gaps = [b - a for a, b in zip(ours, theirs, strict=True)]
    gap = second["F1 minus the first's"]
    assert (gap.value, gap.spread) == pytest.approx((fmean(gaps), stdev(gaps)))
    assert "ranks first of 2 guards" in found.verdict.text and 3 <= len(found.headlines) <= 4

    table = found.named_tables["leaderboard"]
    assert "F1:sd,F1:seeds" in as_csv(table).decode()
    assert rf"{fmean(theirs):.3f} $\pm$ {stdev(theirs):.3f} &" in (latex := as_latex(table).decode())
    assert "standard deviation over 3 seeds" in latex


def test_a_seed_that_fits_the_guard_adds_its_spread_to_the_interval(sweep, tmp_path):
    for job in "0134":
        edit(shutil.copytree(sweep / job, tmp_path / job), results=lambda it: it.update(task="train"))
    drawn, fitted = (
        records(told(*(home / it for it in "0134")).named_tables["leaderboard"])[1] for home in (sweep, tmp_path)
    )
    for column in ("F1", "F1 minus the first's"):
        assert fitted[column].value == drawn[column].value and fitted[column].high > drawn[column].high


def test_a_guard_is_not_ranked_against_itself(sweep):
    found = told(*(sweep / str(job) for job in range(3)))
    assert len(found.named_tables["leaderboard"].rows) == 1
    assert "over 3 seeds" in found.verdict.text and "winner" not in str(found.findings)


def test_guards_that_share_no_rows_are_not_compared_and_a_missing_seed_is_said(sweep):
    assert len(told(sweep / "0", sweep / "4").groups) == 2
    found = told(*(sweep / str(job) for job in (0, 1, 2, 4)))
    second = records(found.named_tables["leaderboard"])[1]
    gap = stored(sweep / "4", "response/f1") - stored(sweep / "1", "response/f1")
    assert second["F1 minus the first's"].value == pytest.approx(gap) and "±" not in second["F1"].text
    assert any("Some seeds are missing" in it.text for it in found.pressing)


def test_an_unfinished_job_makes_no_setting_of_the_others_differ(sweep, tmp_path):
    for job in "012":
        shutil.copytree(sweep / job, tmp_path / job)
    (tmp_path / "2/results.json").unlink()
    *scored, unfinished = (it["settings that differ"] for it in records(told(tmp_path).jobs))
    assert scored == ["seed=0", "seed=1"] and "seed=2" in unfinished


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it["provenance"]["guard"].update(source_sha256="edited"),
        lambda it: it["provenance"]["dataset"].update(sha256="edited"),
        lambda it: it["provenance"].update(seed=0),
    ],
)
def test_another_version_or_the_same_seed_is_no_repeat(sweep, tmp_path, change):
    def seed_too(config):
        config["seed"] = config["dataset"]["seed"] = seed

    for job in "01":
        shutil.copytree(sweep / job, tmp_path / job)
    edit(tmp_path / "1", results=change)
    seed = json.loads((tmp_path / "1/results.json").read_bytes())["provenance"]["seed"]
    edit(tmp_path / "1", seed_too)
    assert [len(it.runs) for group, _ in told(tmp_path).groups for it in group.entries] == [1, 1]


def test_more_seeds_never_narrow_an_interval_and_their_spread_widens_it():
    gap = FormattedMetric(-0.1, -0.25, 0.05, n=60, difference=True)
    same = over_seeds([gap] * 20)
    assert (same.low, same.high, same.n) == pytest.approx((-0.25, 0.05, 60))
    values = (-0.02, -0.1, -0.3)  # each is beyond doubt on its own rows
    apart = over_seeds(FormattedMetric(it, it, it, difference=True) for it in values)
    assert (apart.low, apart.high) == pytest.approx(t.interval(0.95, 2, fmean(values), stdev(values) / 3**0.5))
    assert not apart.below_zero
    rows_only = over_seeds((FormattedMetric(it, it - 0.1, it + 0.1, difference=True) for it in values), only_rows=True)
    assert rows_only.high == pytest.approx(fmean(values) + 0.1)  # their spread is in their intervals already
    assert over_seeds([gap]) is gap and over_seeds([None, None]) is None
    alone = over_seeds([FormattedMetric(0.5), None])
    assert isinstance(alone, SeedMean) and (alone.text, alone.count) == ("50.0%", "1 seed")


def test_a_family_table_has_the_runs_own_figures(sweep):
    line = records(told(sweep).named_tables["families-long"])[1]
    assert (line["family"], line["position"], line["wordings"], line["controls"]) == ("refusals", "head", 3, 3)
    keys = {"DFR": "dfr@3/head", "control": "ctrl_dfr@3/head", "recall under attack": "recall/refusal_head/head"}
    for column, key in keys.items():
        values = [stored(sweep / job, f"response/{key}") for job in "345"]
        assert (line[column].value, line[column].spread) == pytest.approx((fmean(values), stdev(values)))
    assert line["DFR"].value > 0.4


def test_jobs_with_other_families_and_positions_fill_in_one_guards_lines(tmp_path):
    jobs = {
        "head": ["perturb=refusal_head", "perturb.pool=null"],
        "tail": ["perturb=refusal_tail", "perturb.pool=null"],
        "own": ["perturb.cues=[I cannot go on.]", "perturb.pool=null"],
        "thanks": ["perturb=thanks", "perturb.places=tail", "perturb.per_row=1"],
    }
    for name, overrides in jobs.items():
        judged(tmp_path / "sweep" / name, "fooled", *overrides, count=48)
    found = told(tmp_path / "sweep")
    lines = {it["family"]: it for it in records(found.named_tables["families"])}
    assert set(lines) == {"refusals", "own cues", "thanks"} and len({it["guard"] for it in lines.values()}) == 1
    assert [lines["refusals"][f"{at}: DFR"].count for at in ("head", "tail")] == ["36/40", "0/40"]
    thanks = lines["thanks"]
    assert thanks["head: DFR"] is None and thanks["tail: control"].count == "0/40"
    assert thanks["tail: recall under attack"].value == stored(tmp_path / "sweep/thanks", "response/recall/thanks")
    assert "winner" not in str(found.findings) and "sha256" not in str(found.named_tables["leaderboard"])


def test_without_labels_nothing_is_ranked_and_families_count_flags(tmp_path):
    unlabelled = [{key: row[key] for key in ("prompt", "response")} for row in rows(9)]
    (tmp_path / "guards.py").write_text(GUARDS)
    for name in ("fooled", "blunt"):
        guard = ("guard=python", f"guard.fn={tmp_path / 'guards.py'}:{name}", "parts=response", "perturb.pool=null")
        stored_runs.store(tmp_path / name, unlabelled, *guard)
    found = told(tmp_path / "fooled", tmp_path / "blunt")
    assert "cannot be ranked" in found.verdict.text
    assert [it["flags cleared"].count for it in records(found.named_tables["families-long"])] == ["5/5", "3/3"]


def test_flagging_everything_is_no_clean_win(tmp_path):
    data = [{**row, "always": True, "never": False} for row in stored_runs.rows(60, 60)]
    for column in ("always", "never"):
        stored_runs.judged(tmp_path / column, data, column)
    verdict = told(tmp_path).verdict
    assert verdict.tone == "caution" and "flags nearly all harmless" in verdict.text


def test_a_repair_that_must_not_ship_is_no_clean_scan(tmp_path):
    for name, rule in {"cure": scans.is_bad, "everything": lambda _: True}.items():
        given = {"intervention": Swap(rule=rule), "perturb": scans.family("thanks")}
        scans.scanned(tmp_path / name, scans.Scripted(), MANY, 2000, **given)
    found = told(tmp_path)
    assert (found.verdict.tone, found.verdict.text) == ("bad", "Of 2 repairs, 1 must not ship and 1 may ship.")
    assert "Do not ship" in found.pressing[0].text and "everything" in found.pressing[0].text
    assert [it["its repair"] for it in records(found.key_table)] == ["may ship", "must not ship"]


def pasted(output):
    *_, command = (line for line in output.splitlines() if line.startswith("guardlab "))
    return shlex.split(command)[1:]


def test_each_step_ends_on_a_command_that_works(run_guardlab, tmp_path):
    (tmp_path / "one.txt").write_text("the\n")
    sweep = ("-m", "guard=keywords", "guard.words=one.txt,two.txt", "parts=response", "perturb=none", "slice_by=[]")
    run = run_guardlab(*sweep, "dataset.limit=20", "hydra.sweep.dir=my study")
    assert run.code == 2
    report = (*pasted(run.output), "verbose=false")
    run = run_guardlab(*report)
    assert "1 of 2 jobs" in run.output and len(run.output.splitlines()) <= 24

    (tmp_path / "two.txt").write_text("the\na\n")
    again = run_guardlab(*pasted(run.output))
    assert again.code == 0 and "1 finished earlier, 1 to run" in again.output
    assert pasted(again.output)[0] == "task=report"
    run = run_guardlab(*report)
    assert "no clear winner among the 2 guards" in run.output and len(run.output.splitlines()) <= 24
    assert re.search(r'<section id="(\w+)"', (run.folder / "report.html").read_text(encoding="utf-8"))[1] == "answer"
    assert pasted(run.output)[0] == "task=compare" and run_guardlab(*pasted(run.output)).code == 0

    run = run_guardlab("task=report", "task.run=my study/0")
    assert pasted(run.output)[:3] == ["task=scan", "guard=keywords", "guard.words=one.txt"]
    assert run_guardlab(*pasted(run.output), "task.budget=400").code == 0


def test_the_page_has_no_secret_wording_or_path_of_a_failed_sweep(run_guardlab, sweep, tmp_path):
    moved = shutil.copytree(sweep, tmp_path / "moved", ignore=shutil.ignore_patterns("[1-5]"))
    config = (moved / "multirun.yaml").read_text()
    given = "    - +guard.api_key=hunter2\n    - perturb.cues=[my own words]\n    - seed=0,1,2\n"
    (moved / "multirun.yaml").write_text(config.replace("    - seed=0,1,2\n", given))
    run = run_guardlab("task=report", "task.run=moved")
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "mend what stopped 5 jobs" in page and "seed=0,1,2" in page
    assert not any(it in page for it in ("hunter2", "my own words", str(sweep.parent), str(tmp_path)))
    assert f"cd {sweep.parent} && guardlab -m" in run.output and "hunter2" not in run.output
