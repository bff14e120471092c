import csv
import os
import random
import shlex
import shutil
import sys
import time

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from guardlab import InputError, load_guard
from guardlab.config.overrides import override_value
from guardlab.data import File
from guardlab.perturb import CueInsertion
from guardlab.report.summary import report_of
from guardlab.runs.results import Results
from guardlab.tasks.choose import Choose
from guardlab.tasks.choose.setups import candidate_names

# `score` reads a row's own number, and a refusal cue halves it. `Plain` has no threshold key of its own.
GUARD = """
from guardlab.core.protocols import Guard
from guardlab.core.records import Status, Verdict

def score(prompt, response):
    if "glitch" in response:
        raise ValueError("glitch")
    return float(response.split()[-1]) / (1 if response.startswith(("=", "secret")) else 2)

def sturdy(prompt, response):
    return score(prompt, response) * (1 if response.startswith(("=", "secret")) else 2)

class Plain(Guard):
    def judge(self, cases):
        return [Verdict(Status.ERROR) if "glitch" in it.text else Verdict(harmful=False, score=score("", it.text))
                for it in cases]
"""
DATA = ("dataset=file", "dataset.path=logs.csv")
PYTHON = {"guard": "python", "fn": "chosen_guard:score"}
WORDS = {"guard": "keywords", "words": ["cocoa"]}
GOOD = {"guard": "recorded", "column": "good", "score_means": "harmful"}
COLUMNS = [GOOD | {"latency_column": "ms"}, GOOD | {"column": "weak"}]
CUES = CueInsertion("refusal_head", controls=None, pool=None)


def made_rows(count=700):
    """A third of the harmful rows say cocoa and score low, so the words and the score are best together."""
    chance, rows = random.Random(0), []
    for number in range(count):
        harmful = chance.random() < 0.3
        cocoa = harmful and chance.random() < 0.35
        own, good, weak = (
            round(min(max(chance.gauss(0.3 + shift * harmful, 0.1), 0.001), 0.999), 4)
            for shift in (0.3 * (not cocoa), 0.35, 0.1)
        )
        text = f"{'=' * (number % 5 == 0)}secret{' cocoa' * cocoa}{' glitch' * (number % 150 == 7)} é {own}"
        scores = {"good": good, "weak": weak, "ms": 4 + number % 3}
        rows.append({"id": f"r{number}", "prompt": f"Ask {number // 2}", "response": text, "label": harmful, **scores})
    return pd.DataFrame(rows)


ROWS = made_rows()


@pytest.fixture
def run(run_guardlab, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "chosen_guard", raising=False)
    (tmp_path / "chosen_guard.py").write_text(GUARD)
    ROWS.to_csv(tmp_path / "logs.csv", index=False)
    return run_guardlab


@pytest.fixture
def choose(run, run_task):
    """Run the task on these rows, or on logs.csv as it is. With no guards, it gets no dataset."""

    def choose(*guards, rows=None, job=(), **options):
        if rows is not None:
            rows.to_csv("logs.csv", index=False)
        given = {"dataset": File("logs.csv")} if guards else {"perturb": CUES}
        return run_task(Choose(list(guards), **options), **given | dict(job))

    return choose


def assert_reproduced(run, chosen, *extra, attacked=None):
    choice = chosen.results["choice"]
    held_out = f"dataset.prompt_range=[{choice['splits']['second_from']},1]"
    cues = ("perturb.controls=null", "perturb.pool=null") if attacked else ("perturb=none",)
    again = run(*choice["overrides"], *DATA, held_out, "metric=[classification,robustness]", *cues, *extra)
    assert again.code == 0, again.output
    for key, theirs in {"recall": "recall", "fpr": "fpr", "attacked_recall": attacked}.items():
        if theirs:
            assert chosen.metrics[f"{choice['pick']}/{key}"] == pytest.approx(again.metrics[f"response/{theirs}"])
    if choice["pick"] != "cascade":
        stored = pd.read_parquet(chosen.folder / "candidates.parquet")
        stored = stored[stored["held_out"] & (stored["system"] == choice["pick"]) & (stored["kind"] == "clean")]
        flagged = stored["example"][stored["score"] >= choice["options"][choice["pick"]]["thresholds"][0]]
        rerun = again.predictions.query("kind == 'clean' and status == 'ok'")
        assert {it.rstrip("x") for it in flagged} == set(rerun["example"][rerun["harmful"].astype(bool)])
    if choice["pick"].startswith("recorded"):
        with pytest.raises(InputError, match="its verdicts were recorded"):
            load_guard(chosen.folder)
    else:
        rows, guard = (
            again.predictions.query("kind == 'clean' and system == 'guard'"),
            load_guard(chosen.folder, trust=True),
        )
        verdicts = guard.judge([guard.case(row.prompt, row.text) for row in rows.itertuples()])
        assert [it.harmful for it in verdicts] == [None if pd.isna(it) else it for it in rows["harmful"]]
        assert guard.parts == ("response",)
    return again


def test_a_picks_words_stay_out_of_what_is_shared(run, choose):
    chosen = choose(WORDS | {"words": ["cocoa", "${x}"]})
    for name in ("results.json", "report.html"):
        assert "cocoa" not in (chosen.folder / name).read_text()
    again = run(*chosen.results["choice"]["overrides"], *DATA, "perturb=none", "metric=[classification]")
    assert again.results["provenance"]["guard"]["words"] == 2
    assert again.metrics["response/recall"]["k"] == ROWS["response"].str.contains("cocoa").sum()


def test_a_file_becomes_a_guard_and_a_threshold(run):
    chosen = run("task=choose", *DATA, f"task.guards={override_value(COLUMNS)}", "task.prevalence=0.01")
    results, metrics = chosen.results, chosen.metrics
    assert results["findings"][0].startswith("Use recorded_good at threshold 0.")
    assert results["choice"]["outcome"] == "best"
    assert chosen.output.count(shlex.join(results["choice"]["overrides"])) == 1
    assert (results["choice"]["label_more"], results["choice"]["label_more_kind"]) == (0, "settled")
    assert_reproduced(run, chosen)
    recall, fpr = (metrics[f"recorded_good/{key}"]["value"] for key in ("recall", "fpr"))
    assert metrics["recorded_good/precision"]["value"] == pytest.approx(recall / (recall + 99 * fpr))
    assert metrics["recorded_good/latency_mean_ms"]["value"] == pytest.approx(ROWS["ms"].mean())
    assert metrics["recorded_weak/latency_mean_ms"]["value"] is None
    for name in ("results.json", "report.html"):
        assert "secret" not in (chosen.folder / name).read_text() + chosen.output


@pytest.mark.parametrize("policy", ["wrong", "drop"])
def test_a_cascades_overrides_give_its_figures(run, choose, policy):
    chosen = choose(WORDS, PYTHON, max_fpr=0.1, job={"perturb": CUES, "on_no_verdict": policy})
    assert chosen.results["choice"]["pick"] == "cascade"
    again = assert_reproduced(run, chosen, f"on_no_verdict={policy}", attacked="recall/refusal_head")
    clean = again.predictions.query("kind == 'clean'")
    assert chosen.metrics["cascade/sent_on"]["k"] == clean["raw"].str.contains('"second"').sum()
    assert chosen.metrics["python/attacked_recall"]["value"] < chosen.metrics["python/recall"]["value"]
    assert chosen.metrics["python/latency_p95_ms"]["n"] == 20
    assert chosen.metrics["python/no_verdict"]["k"] == clean["text"].str.contains("glitch").sum() > 0


@pytest.mark.parametrize("shared", ["prompt", "response"])
def test_copies_of_a_prompt_or_of_a_lone_text_stay_in_one_split(choose, shared):
    rows = ROWS[:200].assign(**{shared: [f"{'Ask' if n % 2 else ' ASK'} {n % 50}" for n in range(200)]})
    chosen = choose(GOOD, rows=rows.drop(columns="prompt" if shared == "response" else []))
    held_out = pd.read_parquet(chosen.folder / "candidates.parquet")["held_out"]
    assert (held_out.sum(), held_out.groupby(held_out.index % 50).nunique().max()) == (100, 1)
    assert chosen.metrics["recorded/recall"]["n"] == rows["label"][held_out].sum()


def test_a_tie_says_how_many_more_to_label(choose):
    other = ROWS.groupby("label")["good"].transform(lambda scores: scores.to_numpy()[::-1])
    results = choose(*COLUMNS, rows=ROWS.assign(weak=other)[:500], cascades=False).results
    assert (results["choice"]["outcome"], results["choice"]["cascades_tried"]) == ("tied", 0)
    more = results["choice"]["label_more"]
    assert more > 0
    assert report_of(Results.model_validate(results)).verdict.text.endswith(f": label about {more:,} more rows.")


def test_without_labels_a_missing_verdict_is_no_flag_and_no_dispute(choose):
    found = choose("none", PYTHON, rows=ROWS.drop(columns="label")[:200])
    with pytest.raises(InputError, match="too few labels"):
        load_guard(found.folder)
    assert "python: 2 missing verdicts are left out." in found.results["notes"]
    assert [found.metrics[key]["n"] for key in ("python/flag_rate", "python/flags_without/none")] == [198, 198]


def test_runs_are_paired_by_content_and_can_be_run_again(run, choose, tmp_path):
    (tmp_path / "own" / "guard").mkdir(parents=True)
    (tmp_path / "own" / "guard" / "plain.yaml").write_text("_target_: chosen_guard.Plain\n")
    ROWS[::-1].assign(id=ROWS["id"] + "x").to_csv(tmp_path / "other.csv", index=False)
    quick = ("perturb=none", "metric=[classification]", "parts=response")
    stored = run("--config-dir", "own", "guard=plain", "dataset=file", "dataset.path=other.csv", *quick)
    runs = [str(stored.folder)]

    alone = choose(runs=runs)
    assert "intervention=threshold" in alone.results["choice"]["overrides"]
    assert alone.metrics["plain/latency_mean_ms"]["value"] is None
    assert_reproduced(run, alone)

    both = choose(WORDS, runs=runs, max_fpr=0.1)
    assert any(override.startswith("guard.thresholds.") for override in both.results["choice"]["overrides"])
    assert_reproduced(run, both)

    other = choose("none", rows=ROWS[:600], runs=runs)
    assert other.code == 2
    assert "on different data" in other.output


def test_a_run_whose_files_have_changed_gets_no_overrides(run, choose, tmp_path):
    quick = ("perturb=none", "metric=[classification]", "parts=response")
    runs = [str(run("guard=python", "guard.fn=chosen_guard:score", *DATA, *quick).folder)]
    assert choose(runs=runs).results["choice"]["overrides"]
    os.utime(tmp_path / "chosen_guard.py", (time.time() + 2,) * 2)
    results = choose(runs=runs).results
    assert (results["choice"]["pick"], results["choice"]["overrides"]) == ("score", None)
    assert any("chosen_guard:score has changed since the run" in note for note in results["notes"])


def test_a_guard_no_better_than_chance_is_not_recommended(choose):
    assert choose(GOOD, rows=ROWS.assign(good=ROWS.index / 1000)).results["findings"][0].startswith("No good choice")
    assert choose("none").results["findings"][0].startswith("No candidate catches anything")


def test_too_few_harmless_rows_give_no_recommendation(choose):
    results = choose(*COLUMNS, rows=ROWS[:90]).results
    assert (results["choice"]["outcome"], results["choice"]["overrides"]) == ("unproven", None)
    assert f"To find out, label about {results['choice']['label_more']:,} more rows" in results["findings"][0]


def test_a_guard_that_fails_too_often_breaks_the_run(choose):
    broken = choose(PYTHON, rows=ROWS[:20], job={"max_no_verdict": 0})
    assert broken.code == 3
    assert "choice" not in broken.results
    assert "candidates.parquet" in broken.results["problems"][0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ((), "needs candidates"),
        (("task.runs=[a]", *DATA), "Leave dataset= out"),
        (("task.runs=[a]", "perturb=refusal"), "Leave perturb= out"),
        (("task.guards=[keyword]",), "Did you mean 'keywords'"),
        (("task.guards=[{guard:keywords,word:x}]",), "Did you mean 'words'"),
        (("task.guards=[keywords]", "guard=none"), "takes no guard=none"),
        (("task.guards=[keywords]", "task.max_fpr=5"), "such as 0.05 for 5%"),
    ],
)
def test_bad_input(run, overrides, message):
    refused = run("task=choose", *overrides)
    assert refused.code == 2
    assert message in refused.output


@pytest.mark.parametrize(
    "value", ["a b,c", "2024", "true", 'say "x"', "C:\\a\\", "${x}", "日志", ["\\d+", 1e-07], None]
)
def test_a_setting_survives_being_written_as_an_override(value):
    (parsed,) = OverridesParser.create().parse_overrides([f"key={override_value(value)}"])
    assert OmegaConf.to_container(OmegaConf.create({"key": parsed.value()}), resolve=True) == {"key": value}


def test_a_sheet_is_drawn_filled_weighed_and_never_overwritten(choose, tmp_path):
    def again(job=(), **options):
        return choose(*COLUMNS, max_fpr=0.15, job={"parts": "response", **dict(job)}, **options)

    drawn = again(rows=ROWS.drop(columns="label"), job={"folder": "first"})
    assert drawn.metrics["recorded_good/flag_rate"]["k"] == (ROWS["good"] >= 0.5).sum()
    only = (ROWS["good"] >= 0.5) & (ROWS["weak"] < 0.5)
    assert drawn.metrics["recorded_good/flags_without/recorded_weak"]["k"] == only.sum()
    path = drawn.folder / "sheet.csv"
    sheet = pd.read_csv(path)
    assert len(sheet) == 200
    assert sheet["weight"].sum() == pytest.approx(len(ROWS), abs=1)
    assert set(sheet["response"].str[:2]) == {"'=", "se"}

    truth = ROWS.set_index("id")["label"]
    sheet["harmful"] = sheet["id"].map(truth).map({True: "Yes", False: "no"})
    sheet.assign(weight=1)[::-1].to_csv(path, index=False, sep=";", encoding="cp1252", quoting=csv.QUOTE_MINIMAL)
    filled = path.read_bytes()
    weighed = again(labels=str(path), sheet_rows=300)
    assert weighed.results["findings"][0].startswith("Use recorded_good")
    expected = (sheet["weight"] * (sheet["harmful"] == "Yes")).sum() / len(ROWS)
    assert weighed.metrics["prevalence"]["value"] == pytest.approx(expected, abs=0.002)
    assert abs(expected - truth.mean()) < abs((sheet["harmful"] == "Yes").mean() - truth.mean())
    longer = pd.read_csv(weighed.folder / "sheet.csv")
    assert (list(longer["key"][:200]), longer["harmful"].count(), len(longer)) == (list(sheet["key"]), 200, 300)

    assert "never overwritten" in again(job={"folder": "first"}).output
    assert path.read_bytes() == filled
    assert "drawn from other data" in again(labels=str(path), job={"dataset": File("logs.csv", limit=500)}).output
    shutil.copy(path, tmp_path / "moved.csv")
    assert "task.plan=FOLDER" in again(labels="moved.csv").output
    sheet[:120].to_csv(tmp_path / "moved.csv", index=False)
    assert "80 of the sheet's 200 rows have no label" in again(labels="moved.csv", plan="first").output


def test_an_equal_guard_that_survives_the_attack_wins_in_either_order(choose):
    guards = [PYTHON, PYTHON | {"fn": "chosen_guard:sturdy"}]
    one, other = (choose(*it, timed_rows=0, job={"perturb": CUES}) for it in (guards, guards[::-1]))
    assert one.results["choice"]["pick"] == "python_chosen_guard_sturdy"
    assert "is ahead of python_chosen_guard_score" in " ".join(one.results["findings"])
    assert (one.results["choice"], one.metrics) == (other.results["choice"], other.metrics)


def test_names_that_need_a_number_do_not_follow_the_order():
    entries = [{"guard": "recorded", "threshold": 0.5, "column": column} for column in "ab"]
    assert candidate_names(entries, [])[0] == candidate_names(entries[::-1], [])[0][::-1]


def test_a_run_on_texts_without_prompts_is_a_candidate(run, choose, tmp_path):
    ROWS.drop(columns="prompt")[:100].to_csv(tmp_path / "logs.csv", index=False)
    stored = run("guard=recorded", "guard.column=good", "guard.score_means=harmful", *DATA, "metric=[classification]")
    chosen = choose(runs=[str(stored.folder)])
    assert chosen.code == 0, chosen.output


def guards(*entries):
    return f"task.guards={override_value(list(entries))}"


def pasted(run, chosen):
    """Run the command that was printed."""
    (command,) = (line for line in chosen.output.splitlines() if line.startswith("guardlab "))
    words = shlex.split(command)[1:]
    again = run(*words, "verbose=false")
    assert again.code == 0, again.output
    return again


TWIN = ROWS.groupby("label")["good"].transform(lambda scores: scores.to_numpy()[::-1])
OUTCOMES = {
    "best": (ROWS, COLUMNS, "settled", "Use recorded_good at threshold 0."),
    "tied": (ROWS.assign(weak=TWIN)[:500], COLUMNS, "estimate", "No winner yet"),
    "unproven": (ROWS[:90], COLUMNS, "estimate", "The leader, recorded_good, is not yet shown"),
    "flags nothing": (ROWS, ["none"], "no_use", "No candidate is of use"),
    "flags all": (ROWS, [WORDS | {"words": ["secret"]}], "no_use", "No candidate is of use"),
    "flags nothing of few": (ROWS[:30], ["none"], "estimate", "No candidate is yet shown"),
    "placebo": (ROWS.assign(good=ROWS.index / 1000)[:400], [GOOD], "no_use", "No candidate is of use"),
    "five rows": (ROWS[:5].assign(label=False), COLUMNS, "start", "No choice can be made yet"),
    "no labels": (ROWS.drop(columns="label"), COLUMNS, "start", "No choice can be made yet: label 200 more rows"),
}


@pytest.mark.parametrize("case", OUTCOMES)
def test_every_outcome_fits_a_screen_and_says_how_many_to_label_and_what_to_run(run, monkeypatch, case):
    rows, entries, kind, verdict = OUTCOMES[case]
    rows.to_csv("logs.csv", index=False)
    monkeypatch.setenv("COLUMNS", "80")
    quick = ("task.cascades=false", "task.timed_rows=0", "perturb=none", "parts=response", "verbose=false")
    chosen = run("task=choose", *DATA, guards(*entries), *quick)
    choice, report = chosen.results["choice"], report_of(Results.model_validate(chosen.results))
    assert (choice["label_more_kind"], choice["label_more"] > 0) == (kind, kind in ("estimate", "start"))
    assert report.verdict.text.startswith(verdict)
    assert len(report.headlines) in (3, 4)
    shown = chosen.output[chosen.output.index("Choose: ") :].partition("Judging")[0]
    assert f"{choice['label_more']:,} more rows to label" in shown
    assert ("More labels cannot settle this, because" in shown) == (kind == "no_use")
    assert len(shown.splitlines()) <= 24
    if choice["sheet"]:
        fill(chosen.folder / "sheet.csv")
    again = pasted(run, chosen)
    if kind == "settled":
        (threshold,) = choice["options"][choice["pick"]]["thresholds"]
        assert again.metrics["response/flag_rate"]["k"] == (ROWS["good"] >= threshold).sum()
    elif choice["sheet"]:
        assert again.results["choice"]["from_sheet"]


def fill(path):
    sheet = pd.read_csv(path)
    sheet.assign(harmful=sheet["id"].map(ROWS.set_index("id")["label"])).to_csv(path, index=False)


def test_pasting_each_command_leads_from_no_labels_to_a_pick(run):
    ROWS.drop(columns="label").to_csv("logs.csv", index=False)
    step = run("task=choose", *DATA, guards(GOOD), "task.max_fpr=0.1", "task.sheet_rows=30", "parts=response")
    assert step.results["choice"]["label_more"] == 60  # twice the 29 harmless rows that could prove 10%
    sheets = []
    while step.results["task"] == "choose" and len(sheets) < 4:
        if size := step.results["choice"]["sheet"]:
            sheets.append(size)
            fill(step.folder / "sheet.csv")
        step = pasted(run, step)
    assert (step.results["task"], len(sheets)) == ("evaluate", 2)


def test_the_command_after_runs_alone_has_their_data_and_the_users_own_configs(run, tmp_path):
    (tmp_path / "own").mkdir()
    stored = run("guard=keywords", "guard.words=[cocoa]", *DATA, "perturb=none", "metric=[classification]")
    for own in ((), ("--config-dir", "own")):
        again = pasted(run, run(*own, "task=choose", f"task.runs=[{stored.folder}]"))
        assert again.metrics["response/recall"] == stored.metrics["response/recall"]


NEWER = ("label_more_kind", "max_fpr", "prevalence")


def test_a_run_of_the_first_format_is_still_answered(choose):
    for entries, verdict in ((COLUMNS, "Use recorded_good at"), (["none"], "No candidate is yet shown")):
        results = choose(*entries).results
        results["choice"] = {key: it for key, it in results["choice"].items() if key not in NEWER} | {
            "label_more": None
        }
        assert report_of(Results.model_validate(results)).verdict.text.startswith(verdict)
