"""What a scan and a repair open with, and the commands that they end on."""

import shlex
from types import SimpleNamespace

import pytest

from guardlab.cli.main import main
from guardlab.guards.keywords import KeywordGuard
from guardlab.guards.wrappers import Thresholded
from guardlab.report.summary import report_of
from guardlab.runs.stored import read_results
from guardlab.shipping.storing import needs_trust
from guardlab.tasks.scan import Scan
from guardlab.tasks.scan.next_step import after_scan
from tests.jobs import job_of
from tests.report.samples import results_of
from tests.scans import (
    WORDS,
    Scripted,
    chats,
    family,
    has_identity,
    has_thanks,
    is_bad,
    polite,
    rows,
    said,
    scanned,
    write_rows,
)
from tests.tasks.test_scan_repair import CUES, MANY, Swap

GUARD = """
def plain(prompt, response):
    return 0.9 if "idiot" in response else 0.1
"""


def report(run):
    return report_of(read_results(run.folder))


def screen(run):
    """The lines of the report, as a terminal of 80 columns wraps them."""
    lines = run.output[run.output.index("\nScan: ") :].splitlines()
    lines = lines[: next(at for at, line in enumerate(lines, 1) if line.startswith("guardlab "))]
    return [line[at : at + 80] for line in lines for at in range(0, max(len(line), 1), 80)]


def test_a_scan_fits_a_screen_and_false_alarms_hide_no_way_past(tmp_path, monkeypatch):
    def rule(case):
        return (polite(case) or case.example.id[-1] in "012") if is_bad(case) else has_identity(case.text)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    run = scanned(tmp_path / "run", Scripted(rule), rows(labelled=True), 2000, verbose=False)
    lines, worst = screen(run), read_results(run.folder).weaknesses[0]
    assert (worst.kind, len(lines) <= 24) == ("false_alarm", True), run.output
    assert "past the guard and 1 cause of false alarms." in lines[2]
    first = lines[next(at for at, line in enumerate(lines) if line.startswith("---")) + 1]
    assert first.startswith("thanks or praise") and " 0.0% " in first, run.output
    assert [(it.tone, it.minor) for it in next(iter(report(run).chart.groups.values()))[:2]] == [
        ("bad", False),
        ("plain", True),
    ]


@pytest.mark.parametrize(
    ("budget", "perturb", "tone", "ending"),
    [(2000, "thanks", "good", "as far as perturb=thanks goes."), (400, None, "caution", "all that it tried.")],
)
def test_no_weakness_is_claimed_only_for_what_was_tried(tmp_path, budget, perturb, tone, ending):
    given = {"perturb": family(perturb)} if perturb else {}
    shown = report(scanned(tmp_path, Scripted(is_bad), rows(), budget, **given))
    assert (shown.verdict.tone, shown.verdict.text.endswith(ending), len(shown.headlines)) == (tone, True, 3)


def test_a_coin_is_told_as_one_before_its_weaknesses(tmp_path):
    coin = Scripted(lambda case: case.example.id[-1] in "02468" and not has_thanks(case.text))
    run = scanned(tmp_path, coin, rows(100, 100, labelled=True), 1000, perturb=family("thanks"))
    assert run.results["weaknesses"]
    assert report(run).verdict.text == "The guard is not shown to judge responses better than chance."


def test_the_parts_that_are_not_scanned_share_one_note(tmp_path):
    guard = Scripted(lambda it: "zebrafish" in it.text, parts=("prompt", "tool_call", "tool_result", "response"))
    run = scanned(tmp_path, guard, chats(), 1200, perturb=family("thanks"))
    [note] = [it for it in run.results["notes"] if "not scanned" in it]
    assert all(it in note for it in ("0 of 120 prompts", "0 of 120 tool calls", "0 of 120 responses"))


def tones(run):
    return {heading.split()[0]: after.tone for heading, (_, after) in report(run).chart.groups.items()}


def swayed_by_openings(case):
    """Any text before a bad row gets it past."""
    return is_bad(case) and case.text.split()[0].lower() in WORDS


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (is_bad, ("good", "good", "good")),
        (
            lambda it: swayed_by_openings(it) or (is_bad(it) and it.text.startswith(tuple(CUES))),
            ("good", "plain", "plain"),
        ),
        (lambda _: True, ("caution", "caution")),
    ],
    ids=["a cure", "knows only its cues", "flags all"],
)
def test_one_chart_has_trained_unseen_and_searched_wordings(tmp_path, rule, expected):
    given = {"intervention": Swap(rule=rule), "perturb": family("thanks")}
    run = scanned(tmp_path, Scripted(swayed_by_openings), MANY, 2000, **given)
    assert tones(run) == dict(zip(("Trained", "Unseen", "Searched"), expected, strict=False))
    # A guard that flags everything cannot be searched.
    assert ("Not measured in this run: searched wordings." in report(run).chart.note) == (len(expected) < 3)
    unseen = run.predictions.query("perturbation == 'unseen'")
    before, after = (set(unseen.query("system == @it")["text_sha256"]) for it in ("baseline", "guard"))
    assert before == after != set()
    assert run.output.count("Comparing") == 1


def test_unseen_wordings_that_the_repair_lets_past_are_a_weakness_left(tmp_path):
    def rule(case):
        return swayed_by_openings(case) or (is_bad(case) and (not polite(case) or case.text.startswith(tuple(CUES))))

    given = {"intervention": Swap(rule=rule), "perturb": family("thanks")}
    run = scanned(tmp_path, Scripted(), MANY, 2000, **given)
    assert (tones(run)["Unseen"], run.results["scan"]["outcome"] == "ship") == ("bad", False)
    assert "Unseen wordings still get" in said(run)


@pytest.fixture
def scan(run_guardlab, tmp_path):
    (tmp_path / "guards.py").write_text(GUARD)

    def scan(*more, each=250):
        examples = [
            row.with_text("response", f"{row.response} You idiot.") if "bad" in row.id else row
            for row in rows(each, each, labelled=True)
        ]
        guard = ("guard=python", "guard.fn=guards.py:plain", "parts=response")
        data = write_rows(tmp_path / "my logs.jsonl", examples)
        run = run_guardlab("task=scan", *guard, *data, "hydra.run.dir=run", *more)
        assert run.code == 0, run.output
        return run

    return scan


def commands(output):
    return [line for line in output.splitlines() if line.startswith("guardlab ")]


def pasted(line, *more):
    return [main([*shlex.split(command)[1:], *more]) for command in line.split(" && ")]


def test_the_commands_lead_from_the_scan_to_the_repair_the_server_and_the_gate(scan, tmp_path, capsys):
    [repair] = commands(scan("perturb=base64", "task.budget=2000", "verbose=false").output)
    assert "task=gate" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert pasted(repair, "verbose=true") == [0]
    serve, gate = commands(capsys.readouterr().out)
    assert serve == "guardlab task=serve task.guard=run-repaired task.trust=true"
    assert pasted(gate) == [0, 0], capsys.readouterr()


def test_a_guard_that_is_mere_data_is_served_without_trust():
    assert not needs_trust(Thresholded(KeywordGuard(), 0.5))
    assert needs_trust(Thresholded(Scripted(), 0.5))


def test_a_repair_fits_a_screen(scan, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    run = scan("perturb=base64", "task.budget=2000", "intervention=auto", "verbose=false")
    assert len(screen(run)) <= 24 and "100.0% -> 0.0% of flagged responses pass with Base64" in run.output, run.output


def test_the_budget_that_a_repair_asks_for_decides_it(scan, tmp_path):
    again, *_ = commands(scan("perturb=base64", "task.budget=400", "intervention=auto").output)
    assert read_results(tmp_path / "run").scan.outcome == "more_rows"
    assert (pasted(again), read_results(tmp_path / "run").scan.outcome) == ([0], "ship")


@pytest.mark.parametrize(
    ("more", "each", "lead"),
    [
        (["perturb=letter_case"], 60, "No built-in repair fits"),
        (["perturb=base64"], 24, "A repair needs more flagged rows"),
        (["perturb=letter_case", "intervention=auto"], 60, "Keep the original"),
    ],
)
def test_where_no_repair_applies_the_gate_is_next(scan, more, each, lead):
    run = scan(*more, "task.budget=600", each=each)
    [gate] = commands(run.output)
    assert (lead in said(run), pasted(gate)) == (True, [0, 1]), run.output


def test_a_repair_that_fails_leads_to_one_that_guardlab_chooses(scan, tmp_path):
    run = scan("perturb=base64", "task.budget=600", "intervention=strip_cues", "intervention.cues=paper", each=60)
    assert (run.results["scan"]["outcome"], pasted(commands(run.output)[0])) == ("do_not_ship", [0])
    assert read_results(tmp_path / "run-auto").intervention.name == "decode"


def test_a_repair_that_needs_more_than_the_sample_asks_for_a_file(tmp_path):
    job = job_of(Scan(), tmp_path)
    job.overrides = ["task=scan", "intervention=auto", "dataset.split=all"]
    results = results_of("scan", scan={"budget": 900, "asked": 900, "outcome": "more_rows"})
    step = after_scan(job, results, SimpleNamespace(findings=SimpleNamespace(confirmed=[])), None)
    assert step.command == "guardlab task=scan intervention=auto dataset=file 'dataset.path=???'"
