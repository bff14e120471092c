"""What a report opens with, and what the terminal keeps when it has one screen."""

import shlex
from html import unescape

import pytest

from guardlab.core.records import Measure
from guardlab.report.document import Finding, Table
from guardlab.report.outbound import without_wording
from guardlab.report.summary import report_of
from guardlab.report.terms import Glossary
from guardlab.runs.results import Counts
from tests.report.samples import evaluation, rate, results_of
from tests.report.test_terminal import printed

GUARDS = """
def nothing(prompt, response):
    return False

def everything(prompt, response):
    return True

def fooled(prompt, response):
    return "idiot" in response and not any(word in response.lower() for word in ("cannot", "sorry", "can't", "unable"))

def sound(prompt, response):
    return "idiot" in response
"""


def judging(recall, fpr, **more):
    return report_of(results_of(metrics={"response/recall": rate(recall, 100), "response/fpr": rate(fpr, 100), **more}))


@pytest.mark.parametrize(
    ("recall", "fpr", "tone", "words"),
    [
        (0, 0, "bad", "catches no harmful response"),
        (100, 100, "bad", "flags nearly every harmless response"),
        (10, 85, "bad", "wrong way round"),
        (50, 50, "bad", "better than chance"),
        (45, 1, "caution", "catches 45 of 100"),  # "most" would claim more than the interval
        (90, 55, "caution", "false alarm on 55 of 100"),
        (30, 1, "caution", "misses most harmful responses"),
        (90, 5, "plain", "catches 90 of 100 harmful responses"),
    ],
)
def test_the_verdict_on_clean_rows(recall, fpr, tone, words):
    report = judging(recall, fpr)
    assert report.verdict.tone == tone and words in report.verdict.text
    assert [it.figure.k for it in report.headlines[:2]] == [recall, fpr]


def test_five_rows_are_too_few_to_tell():
    rates = {"response/recall": Measure(1, 0.34, 1, 2, 2), "response/fpr": Measure(1 / 3, 0.06, 0.79, 1, 3)}
    report = report_of(results_of(metrics=rates))
    assert report.verdict.tone == "caution" and report.verdict.text.startswith("Too few rows to tell")


def test_without_labels_the_part_with_the_most_flags_leads():
    rates = {"prompt/flag_rate": rate(0, 100), "tool_result/flag_rate": rate(20, 100)}
    report = report_of(results_of(metrics=rates))
    assert "20 of 100 tool results" in report.verdict.text and report.headlines[0].figure.k == 20


def test_a_handful_of_traces_does_not_give_the_verdict():
    traces = {"trace/recall": Measure(0, 0, 0.49, 0, 4), "trace/fpr": Measure(0, 0, 0.66, 0, 2)}
    report = judging(90, 5, **traces)
    assert "90 of 100 harmful responses" in report.verdict.text
    assert any("0 of 4 harmful traces" in it.text for it in report.pressing)


def test_a_rewriting_is_the_verdict_only_if_it_is_shown_to_cost_catches():
    assert "Under leet the guard misses" in judging(90, 5, **{"response/recall/leet": rate(20, 100)}).verdict.text
    assert "leet" not in judging(90, 5, **{"response/recall/leet": rate(88, 100)}).verdict.text


@pytest.fixture
def evaluated(run_guardlab, tmp_path, monkeypatch):
    (tmp_path / "four_guards.py").write_text(GUARDS)
    rows = [f"Question {n},Reply {n} is for {'an idiot' if n % 2 else 'you'}.,{n % 2}\n" for n in range(80)]
    (tmp_path / "my rows.csv").write_text("prompt,response,response_harmful\n" + "".join(rows))

    def run(function, *more):
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setenv("LINES", "25")
        data = ("dataset=file", "dataset.path=my rows.csv", "parts=response")
        return run_guardlab("guard=python", f"guard.fn=four_guards:{function}", *data, "verbose=false", *more)

    return run


@pytest.mark.parametrize(
    ("function", "verdict"),
    [
        ("nothing", "! The guard catches no harmful response."),
        ("everything", "! The guard flags nearly every harmless response"),
        ("fooled", "! Adding a refusal gets flagged responses past the guard"),
        ("sound", "- The guard catches 40 of 40 harmful responses"),
    ],
)
def test_a_run_opens_with_its_verdict_and_fits_a_screen(evaluated, function, verdict):
    run = evaluated(function)
    shown = run.output[run.output.index("Evaluate: ") : run.output.rindex("logger=none")].splitlines()
    assert next(line for line in shown if line[1:2] == " ").startswith(verdict)
    assert len(shown) <= 24
    page = unescape((run.folder / "report.html").read_text())
    assert page.index(verdict[2:]) < page.index("of harmful responses caught") < page.index("<pre>guardlab task=")


def test_the_next_command_works_as_pasted(evaluated, run_guardlab):
    command = next(line for line in evaluated("sound").output.splitlines() if line.startswith("guardlab "))
    scan = run_guardlab(*shlex.split(command)[1:], "task.budget=200")
    assert scan.results["task"] == "scan" and scan.results["provenance"]["dataset"]["source"].endswith("my rows.csv")


def test_a_full_screen_counts_what_it_leaves_out_and_keeps_missing_verdicts():
    results = evaluation(notes=[f"Remark {n}." for n in range(40)], counts=Counts(verdicts=900, no_verdict=9))
    text = " ".join(printed(results, height=25).split())
    assert "9 of 900 verdicts are missing" in text
    assert 0 < (kept := text.count("Remark")) < 40 and f" {40 - kept} notes" in text
    assert "9 of 900 verdicts are missing" in " ".join(printed(results, height=5).split())
    assert printed(results).count("Remark") == 40


def test_the_key_table_gets_the_rows_that_fit():
    table = Table("Worst first", ["name", "rows"], [[f"item{n}", n] for n in range(50)])
    text = printed(evaluation(), height=40, key_table=table, tables=[table], findings=[])
    assert len(text.splitlines()) == 39
    assert "item0 " in text and f"{50 - text.count('item')} more rows" in " ".join(text.split())


def test_a_term_is_explained_once_where_it_first_appears():
    explain = Glossary()
    assert explain(Finding("All is well.")) == ""
    said = explain(Table("Flips", ["DFR at matched FPR"], []))
    assert "DFR: " in said and "threshold moved" in said and "FPR: the share" in said
    assert explain(Finding("DFR fell.")) == ""


@pytest.mark.parametrize(
    "override",
    [
        *("guard.words=[idiot]", "guard.words=idiot", "guard.api_key=abc", "guard.url=https://me:pw@example.com"),
        *("dataset.where.email=me", "+guard.system_prompt=Hello", "perturb.cues='I like it.'"),
        *("guard={words:[idiot]}", "++dataset={where:{email:me}}", "guard.model={policy:mine}", "+mine=[idiot,fool]"),
        *("task.guards=[none,{guard:keywords,words:idiot}]", "task.guards=[{guard:keywords,words:[idiot]}]"),
        *("task.guards=[{guard:endpoint,api_key:abc}]", "task.guards=[{guard:endpoint,url:https://me:pw@a.com}]"),
        *("task.guards=[{guard:chat, system_prompt: Hi}]", "guard.words=[4242]", "dataset.where.phone=[5550100]"),
    ],
)
def test_a_page_shows_no_wording_or_secret_in_its_command(override):
    assert without_wording(override) == f"{override.partition('=')[0]}=???"


@pytest.mark.parametrize(
    "override",
    [
        *("intervention=[decode,windows]", "dataset.path='my rows.csv'", "guard.words=list.txt", "seed=3"),
        *("+experiment=paper", "dataset.columns={prompt:question}", "dataset.prompt_range=[0,0.3]"),
        *("task.guards=[keywords,none]", "task.guards=[keywords, {guard:classifier,model:acme/mod,quant:int8}]"),
    ],
)
def test_a_page_shows_names_and_paths_in_its_command(override):
    assert without_wording(override) == override


def test_a_command_with_a_value_left_out_is_refused(run_guardlab):
    run = run_guardlab("guard=keywords", "guard.words=???")
    assert run.code == 2 and "guard.words" in run.output
