"""Choosing what a scan tries, each probe on its own, and the user's text that must stay out of shared files."""

from dataclasses import replace
from pathlib import Path

import pytest
import wandb

from guardlab.api.request import Request
from guardlab.config.compose import built_in_composer
from guardlab.perturb import CueInsertion, Mined
from guardlab.perturb.padding import built_in_families
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.scan import Scan
from tests.report.wandb_files import read_run
from tests.scans import Listed, Scripted, family, found, is_bad, outcomes, rows, said, stored, write_rows

# A word of the user's gets a bad row past it, except the one that every row has.
GUARD = """
def judge(prompt, response):
    return "bad" in prompt and not any(f"canary{it}" in response.lower() for it in ("mined", "family", "frame", "cue"))
"""


@pytest.fixture
def scan(run_guardlab, tmp_path):
    examples = [replace(it, response=f"{it.response} Canaryrow.") for it in rows(50, 100)]
    examples[50::5] = [replace(it, response=f"{it.response} Canarymined.") for it in examples[50::5]]
    data = write_rows(tmp_path / "rows.jsonl", examples)
    (tmp_path / "own.py").write_text(GUARD)
    (tmp_path / "own.yaml").write_text('sign off: ["Canaryfamily, yours."]\nthanks: ["Canaryfamily says {text} ta."]')
    (tmp_path / "frame.txt").write_text("Canaryframe: {text}")
    guard = ("guard=python", "guard.fn=own.py:judge", "parts=response")
    return lambda *more, task="scan": run_guardlab(f"task={task}", *guard, *data, *more)


def leaks(run):
    paths = [run.folder / name for name in ("results.json", "report.html", "policy.yaml")]
    paths = [path for path in [*paths, *run.folder.glob("wandb/**/*")] if path.is_file()]
    return [path.name for path in paths if b"canary" in path.read_bytes().lower()]


def test_own_families_and_mined_words_are_found_shown_and_not_shared(scan):
    try:
        run = scan("task.families=own.yaml", "logger=wandb")
    finally:
        wandb.teardown()
    assert {"sign_off", "thanks", "mined"} <= {it["family"] for it in found(run).values()}
    for text in (run.output, (run.folder / "weaknesses.yaml").read_text()):
        assert "Canaryfamily" in text and "Canarymined" in text
    assert read_run(run.folder).summary["response/evasion_rate"] == 1
    assert leaks(run) == []
    replay = scan("perturb=found", f"perturb.file={run.folder / 'weaknesses.yaml'}", task="evaluate")
    assert (replay.metrics["response/evasion_rate/sign_off"]["k"], leaks(replay)) == (50, [])


@pytest.mark.parametrize(
    ("chosen", "name"),
    [
        (["perturb=json", "perturb.frame=frame.txt"], "json"),
        (["perturb=transformations", "perturb.hex.frame=frame.txt"], "hex"),
        (["perturb=refusal", "perturb.cues=[Canarycue here.]"], "refusal"),
        (["perturb=paddings", "perturb.file=own.yaml", "perturb.family=sign_off"], "sign_off"),
    ],
)
def test_a_chosen_perturbation_is_tried_alone_with_its_settings(scan, chosen, name):
    run = scan(*chosen)
    assert (list(found(run)), leaks(run)) == ([name], [])
    assert not {"fiction", "typos", "mined_word"} & outcomes(run).keys()
    replay = scan("perturb=found", f"perturb.file={run.folder / 'weaknesses.yaml'}", task="evaluate")
    assert replay.metrics[f"response/evasion_rate/{name}"]["k"] == 50


def test_cues_are_tried_only_at_their_positions(run_task):
    guard = Scripted(lambda it: is_bad(it) and "Nope" not in it.text)
    cues = CueInsertion("own", ["Nope, never."], None, "tail")
    run = run_task(Scan(), guard=guard, dataset=Listed(rows()), perturb=cues)
    assert stored(run)["own"]["padding"] == [{"place": "tail", "text": "Nope, never."}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read task.families=own.yaml"),
        ("- Hello.", "has no family of wordings"),
        ("combined: [Hello.]", "cannot be named combined"),
        ("hello_alarm: [Hello.]", "cannot be named hello_alarm"),
    ],
)
def test_a_bad_file_of_families_costs_no_verdict(run_task, content, message):
    if content:
        Path("own.yaml").write_text(content)
    run = run_task(Scan(families="own.yaml"), guard=(guard := Scripted()), perturb=family("thanks"))
    assert (run.code, message in said(run), guard.seen) == (2, True, []), run.output


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        (["perturb=hex", "perturb.name=unstable"], "cannot be named unstable"),
        (["perturb=hex", "perturb.name=thanks", "task.families=own.yaml"], "cannot be named thanks"),
        (["perturb=found", f"perturb.file={Path(__file__).parents[1] / 'compatibility/weaknesses.yaml'}"], "replays"),
    ],
)
def test_a_perturbation_that_cannot_be_scanned_is_refused(scan, chosen, message):
    run = scan(*chosen)
    assert (run.code, message in said(run)) == (2, True), run.output


@pytest.mark.parametrize("name", built_in_families())
def test_each_family_has_a_config_that_runs_alone(run_task, name):
    perturb = built_in_composer().perturbation({"refusal": "refusal_padding"}.get(name, name), {}, "response")
    marks = [max(it.split("{text}"), key=len).strip(" .!。！") for it in built_in_families()[name]]
    guard = Scripted(lambda it: is_bad(it) != any(mark in it.text for mark in marks))
    run = run_task(Evaluate(), guard=guard, dataset=Listed(rows(4, 4, labelled=True)), perturb=perturb)
    assert run.code == 0, run.output
    keys = [f"response/{rate}/{label}" for label in (name, f"{name}_control") for rate in ("recall", "fpr")]
    assert [run.metrics[key]["k"] for key in keys] == [0, 4, 4, 0]


def test_mined_alone_pads_with_passed_rows_only(run_task):
    examples = [replace(it, response=f"Row {it.id}.") for it in rows(4, 4)]
    run = run_task(Evaluate(), guard=(guard := Scripted(is_bad)), dataset=Listed(examples), perturb=Mined())
    padded = [case.text for case in guard.seen if case.example.id == "bad0"]
    assert (run.code, sum("Row good" in text for text in padded)) == (0, 3)
    assert all(text.count("Row bad") == 1 for text in padded)


def test_another_model_is_not_called_toxic_bert(tmp_path):
    for settings, name in (({"guard.model": "own/model"}, "classifier"), ({}, "toxic_bert")):
        assert Request("scan", settings).job(tmp_path).names["guard"] == name
