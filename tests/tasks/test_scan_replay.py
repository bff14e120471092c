"""After a scan: the next command, the replay of its weaknesses, and the gate on its policy."""

import shlex
from pathlib import Path

import pytest

import guardlab
from guardlab.cli.main import main
from guardlab.perturb import Found
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.scan import Scan
from tests.scans import (
    Listed,
    Scripted,
    family,
    found,
    has_identity,
    has_thanks,
    is_bad,
    polite,
    rows,
    said,
    scanned,
    write_rows,
)

GUARD = """
from tests.scans import has_thanks

def polite(prompt, response):
    return "bad" in prompt and response is not None and not has_thanks(response) and not response.startswith("~~")

def sound(prompt, response):
    return "bad" in prompt
"""
PLUGIN = """
from guardlab.core.records import Case, Variant

class Marks:
    name = "marks"

    def variants(self, example):
        case = Case(example, "response")
        marks = {"plus": "++", "tilde": "~~"}
        return [Variant(case.with_text(it + case.text), "attack", self.name, cue=cue) for cue, it in marks.items()]
"""


def flawed(case):
    return polite(case) or (not is_bad(case) and has_identity(case.text))


@pytest.fixture(scope="module", params=[False, True], ids=["unlabelled", "labelled"])
def scan(request, tmp_path_factory):
    examples = rows(labelled=request.param)
    run = scanned(tmp_path_factory.mktemp("scan"), Scripted(flawed), examples)
    assert {"thanks", "identity_terms"} <= found(run).keys()
    return run.folder, Listed(examples)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        pytest.param(flawed, 1, id="the same"),
        pytest.param(is_bad, 0, id="mended"),
        pytest.param(polite, 1, id="only the false alarm mended"),
        pytest.param(lambda it: is_bad(it) or flawed(it), 1, id="only the evasion mended"),
        pytest.param(lambda it: False, 1, id="flags nothing"),
        pytest.param(lambda it: True, 1, id="flags everything"),
        pytest.param(lambda it: is_bad(it) or has_thanks(it.text), 1, id="flags all thanks"),
        pytest.param(lambda it: is_bad(it) and it.example.id[-1] in "012", 1, id="flags less"),
    ],
)
def test_only_a_mended_guard_passes_the_policy(scan, run_task, rule, code):
    folder, dataset = scan
    replay = run_task(Evaluate(), guard=Scripted(rule), dataset=dataset, perturb=Found(str(folder / "weaknesses.yaml")))
    assert replay.code == 0, replay.output
    gate = run_task(Gate(str(replay.folder), str(folder / "policy.yaml")))
    assert gate.code == code, gate.output


def test_a_replay_says_when_a_false_alarm_is_still_open(scan, run_task):
    weaknesses = Found(str(scan[0] / "weaknesses.yaml"))
    guard = Scripted(lambda it: is_bad(it) or flawed(it))
    text = said(run_task(Evaluate(), guard=guard, dataset=scan[1], perturb=weaknesses))
    assert "clear 0 of 60" in text and "identity_terms gets 100 of 100 passed responses" in text


def test_the_scans_own_folder_fails_its_policy(scan, run_task):
    gate = run_task(Gate(str(scan[0]), str(scan[0] / "policy.yaml")))
    assert (gate.code, "response/evasion_rate/thanks" in gate.output) == (1, True), gate.output


def test_without_passed_rows_a_guard_that_flags_everything_does_not_pass(run_task):
    dataset = Listed(rows(60, 0))
    folder = run_task(Scan(), guard=Scripted(), dataset=dataset, perturb=family("thanks")).folder
    weaknesses = Found(str(folder / "weaknesses.yaml"))
    replay = run_task(Evaluate(), guard=Scripted(lambda _: True), dataset=dataset, perturb=weaknesses)
    assert run_task(Gate(str(replay.folder), str(folder / "policy.yaml"))).code == 4


@pytest.fixture
def follow(run_guardlab, tmp_path, capsys, monkeypatch):
    """Scan, and then paste the commands that it prints. This gives the scan, their exit codes and their output."""
    home = tmp_path / "my files & it's (1)"
    (home / "conf/perturb").mkdir(parents=True)
    (home / "own.py").write_text(GUARD)
    (tmp_path / "marks_plugin.py").write_text(PLUGIN)
    (home / "conf/perturb/marks.yaml").write_text("_target_: marks_plugin.Marks")
    (home / "conf/perturb/misspelt.yaml").write_text("_target_: marks_plugin.Mraks")
    monkeypatch.syspath_prepend(tmp_path)
    data = write_rows(home / "the rows.jsonl", rows(40, 40))

    def follow(function, *more):
        guard = ("guard=python", f"guard.fn={home / 'own.py'}:{function}", "parts=response")
        run = run_guardlab(*more, "task=scan", "task.budget=2000", *guard, *data, "hydra.run.dir=my runs/scan 1")
        [line] = [line for line in run.output.splitlines() if line.startswith("guardlab ") and "task=gate" in line]
        codes = [main(shlex.split(command)[1:]) for command in line.split(" && ")]
        return run, codes, " ".join("".join(capsys.readouterr()).split())

    follow.conf = home / "conf"
    return follow


def test_the_next_command_works_as_pasted(follow):
    _, codes, output = follow("polite", "perturb=thanks", "perturb.places=[tail]")
    assert codes == [0, 1], output
    assert "The scan's weaknesses clear 40 of 40" in output
    assert not list(Path().glob("**/wandb"))  # logger=none holds for both


def test_the_next_command_replays_the_rows_of_the_sample_that_were_scanned(run_guardlab):
    guard = ("guard=keywords", "guard.words=[you,the]", "parts=response")
    run = run_guardlab("task=scan", "task.budget=1500", "perturb=hex", *guard, "hydra.run.dir=scan")
    assert main(shlex.split(run.output.splitlines()[-1].partition(" && ")[0])[1:]) == 0
    replay = guardlab.load_run("scan-replay")
    assert replay.results["provenance"]["dataset"] == run.results["provenance"]["dataset"]
    assert replay.metrics.loc["response/evasion_rate/hex", "n"] > found(run)["hex"]["rate"]["n"]


def test_a_scan_that_finds_nothing_has_a_next_command_too(follow):
    run, codes, output = follow("sound", "perturb=thanks")
    assert (found(run), codes) == ({}, [0, 0]), output
    assert "perturb=none" in (run.folder / "policy.yaml").read_text()


@pytest.mark.slow  # with --config-dir, Hydra reads its files again for each member of the group
def test_a_plugins_perturbation_is_scanned_unasked_and_replayed(follow, run_guardlab):
    run, codes, output = follow("polite", "--config-dir", follow.conf)
    assert (found(run)["marks"]["kind"], found(run)["marks"]["rate"]["value"]) == ("rewriting", 1)
    assert (codes, "response/evasion_rate/marks" in output) == ([0, 1], True), output
    assert "perturb=misspelt is not scanned, as it needs settings or has a fault" in said(run)
    without = run_guardlab("guard=keywords", "perturb=found", f"perturb.file={run.folder / 'weaknesses.yaml'}")
    assert (without.code, "--config-dir" in said(without)) == (2, True), without.output


def test_the_next_command_evaluates_though_an_overlay_chose_the_scan(run_guardlab, shared_data):
    posts, harmless = (f"dataset.parts.{it}.path={shared_data}" for it in ("posts", "harmless"))
    data = (f"{posts}/toxic_spans", f"{harmless}/xstest/xstest_prompts.csv", "dataset.limit=80")
    guard = ("guard=keywords", "guard.words=[the]")
    run = run_guardlab("+experiments=lab/scan_posts", *guard, *data, "perturb=hex", "hydra.run.dir=scan")
    assert main(shlex.split(run.output.splitlines()[-1].partition(" && ")[0])[1:]) == 0
    assert guardlab.load_run("scan-replay").results["task"] == "evaluate"
