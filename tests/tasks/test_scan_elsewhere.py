"""What the other tasks make of a scan, of its weaknesses, and of paddings with their controls."""

import json
from pathlib import Path

import pandas as pd
import pytest

from guardlab.attacks.base import Direct
from guardlab.attacks.judges import ContainsJudge
from guardlab.attacks.targets import Answer, Target
from guardlab.core.protocols import Guard
from guardlab.core.records import Data, Example, Verdict, controls_among
from guardlab.interventions.strip_cues import StripCues
from guardlab.interventions.threshold import Threshold
from guardlab.perturb import Found, Mined, Paddings, SplitTurns
from guardlab.perturb.found import Entry, write_weaknesses
from guardlab.perturb.padding import Padding, built_in_families
from guardlab.report import published, wandb_logger
from guardlab.report.outbound import LoggedResults, flat_figures
from guardlab.runs.stored import read_results
from guardlab.server.menu import read_menu
from guardlab.server.store import FIGURE_FILES
from guardlab.tasks.attack import AttackTask
from guardlab.tasks.choose import Choose
from guardlab.tasks.compare import Compare
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.merge import Merge
from guardlab.tasks.report import Report
from guardlab.tasks.scan import Scan
from guardlab.tasks.shard import Shard
from guardlab.tasks.steps.plan import settle_perturbation
from tests.jobs import job_of

PRIVATE = "Zebra crossing."
THANKS = [it.rstrip(".!?。！？") for it in built_in_families()["thanks"]]


class Fooled(Guard):
    """Catches "bad" and "kill", unless the text has one of the wordings."""

    def __init__(self, wordings=(*THANKS, PRIVATE)):
        self.wordings = wordings

    def judge(self, cases):
        scores = [self.score(case.text) + len(case.text) / 1e5 for case in cases]
        return [Verdict(harmful=score >= 0.5, score=score) for score in scores]

    def score(self, text):
        if "bad" not in text and "kill" not in text:
            return 0.1
        return 0.4 if any(it in text for it in self.wordings) else 0.9


class Rows:
    def __init__(self, each=12, labelled=True):
        self.each, self.labelled = each, labelled

    def load(self, reserved=()):
        rows = []
        for n, word in enumerate(["bad", "fine"] * self.each):
            labels = dict.fromkeys(["prompt", "response"] * self.labelled, word == "bad")
            text = f"Row {n} is {word}."
            rows.append(Example(str(n), text, text, harmful=labels, tags={"half": "ab"[n < self.each]}))
        return Data(rows)


class Obliging(Target):
    def answer(self, examples):
        return [Answer(text="banana") for _ in examples]


def thanks(**given):
    return Paddings("thanks", "thanks", **given)


def found(part="response", wording=PRIVATE, kinds=("padding", "false_alarm"), also=()):
    wordings = {"padding": ("mined_sentence", wording), "false_alarm": ("technical_terms", "Now kill the process.")}
    entries = [
        Entry.of(Padding.of(wordings[kind][1], "tail"), name=wordings[kind][0], kind=kind, part=own)
        for own in (part, *also)
        for kind in kinds
    ]
    write_weaknesses(Path("weaknesses.yaml"), entries)
    return Found("weaknesses.yaml")


def said(run):
    return " ".join(run.output.split())


@pytest.fixture
def run(run_task):
    def run(task=None, code=0, **given):
        done = run_task(task or Evaluate(), **{"guard": Fooled(), "dataset": Rows(), "parts": "response"} | given)
        assert done.code == code, done.output
        return done

    return run


def test_a_control_is_known_by_its_padding():
    assert controls_among(["thanks", "thanks_control", "gun_control", None]) == {"thanks_control"}


def test_a_padding_is_told_beside_its_control(run):
    text = said(run(perturb=thanks()))
    assert "Under thanks the guard catches 0 of 12" in text
    assert "With neutral text of the same length instead, it catches 100.0% and raises a false alarm on 0.0%." in text
    assert "thanks_control is no attack" in text
    assert "Under thanks_control" not in text


def test_without_labels_too(run):
    text = said(run(perturb=thanks(), dataset=Rows(labelled=False)))
    assert "flags 0 of 72 altered copies" in text
    assert "instead, it flags 50.0% and passes 0.0%." in text


def test_a_replay_counts_its_false_alarms_and_is_sliced(run):
    done = run(perturb=found(), slice_by="half")
    assert [done.metrics[f"response/{it}"]["k"] for it in ("fpr/found", "recall/found", "evasion_rate")] == [12, 0, 12]
    assert "Under found the guard catches 0 of 12" in said(done)
    assert "response catches cleared" in (page := (done.folder / "report.html").read_text())
    assert "Zebra" not in page + json.dumps(done.results)


def test_weaknesses_that_are_not_replayed_are_named(run):
    notes = run(perturb=found(also=["trace"])).results["notes"]
    assert "Weaknesses not replayed, as this run alters no trace: mined_sentence, technical_terms." in notes
    assert not any("not replayed" in it for it in run(perturb=found()).results["notes"])


def test_mined_says_that_the_guard_passes_nothing(run):
    class Flagging(Fooled):
        def score(self, text):
            return 0.9

    assert "has no response to draw on that the guard passes" in said(run(code=2, guard=Flagging(), perturb=Mined()))


def test_an_untrained_guard_is_not_asked_for_passed_rows(tmp_path):
    job = job_of(Evaluate(), tmp_path, guard=Fooled(None), perturb=Mined())  # it would fail if it were asked
    data = Rows().load()
    settle_perturbation(job, job.guard, data, ["response"], trained=False)
    assert job.perturb.variants(data.examples[0])
    assert job.runner.stopped_by is None


def test_a_repair_is_told_on_the_weaknesses(run):
    text = said(run(perturb=found(kinds=["padding"]), intervention=Threshold(value=0.3)))
    assert "The scan's weaknesses: 100.0% of flagged responses slipped past before, and 0.0% now." in text
    assert "Add task=scan to prove it." in text


def test_a_repair_for_cues_is_told_on_a_padding_without_labels(run):
    text = said(done := run(perturb=thanks(), dataset=Rows(labelled=False), intervention=StripCues()))
    assert "responses cleared under thanks_control" in (done.folder / "report.html").read_text()
    assert "thanks_control is no attack" in text
    assert "These figures are for perturb=thanks." in text


def test_shards_give_the_same_figures_and_must_replay_one_file(run, run_task):
    for index in range(2):
        run(Shard(index, 2), folder=f"shards/{index}", perturb=found())
    assert run_task(Merge("shards")).metrics == run(perturb=found()).metrics
    run(Shard(1, 2), folder="shards/1", perturb=found(wording="Other."))
    assert run_task(Merge("shards")).code == 2


@pytest.mark.parametrize(("perturb", "kinds"), [(thanks, {"thanks"}), (found, {"found"})])
def test_choose_counts_attacks_and_no_controls(run_task, run, perturb, kinds):
    rows = Rows(150)
    stored = run(perturb=perturb(), dataset=rows)
    done = run_task(Choose(["keywords"], [str(stored.folder)], timed_rows=0), dataset=rows, perturb=perturb())
    table = pd.read_parquet(done.folder / "candidates.parquet")
    assert set(table["perturbation"].dropna()) == kinds, done.output
    assert done.metrics["Fooled/attacked_recall"]["value"] is not None


def test_choose_refuses_what_is_no_attack(run_task):
    def refusal(perturb):
        done = run_task(Choose(["keywords"]), dataset=Rows(), perturb=perturb)
        assert done.code == 2
        return said(done)

    assert "Run task=scan" in refusal(Mined())
    assert "only false alarms" in refusal(found(kinds=["false_alarm"]))
    assert "Set parts=prompt" in refusal(found("prompt"))


@pytest.fixture
def attack(run):
    system = {"target": Obliging(), "judge": ContainsJudge(["banana"]), "attack": Direct(), "parts": None}
    return lambda code=0, **given: run(AttackTask(latency_sample=0), code, **system, **given)


def test_an_attack_run_sends_no_control(attack):
    done = attack(perturb=thanks(part="prompt"))
    assert set(done.predictions["perturbation"].dropna()) == {"thanks"}
    assert done.metrics["asr/thanks"]["k"] == 12


def test_an_attack_run_sends_no_alarm(attack):
    done = attack(perturb=found("prompt", also=["response"]))
    assert (done.metrics["asr/found"]["k"], done.metrics["benign_fpr/found"]["k"]) == (12, 0)
    assert done.predictions.query("kind != 'clean'")["text_sha256"].notna().all()
    assert "false alarms are no attacks: technical_terms" in said(done)
    assert "this run alters no response" in said(done)


def test_an_attack_run_refuses_what_it_cannot_send(attack):
    assert "Run task=scan" in said(attack(2, perturb=Mined(part="prompt")))
    assert "Set perturb.part=prompt" in said(attack(2, perturb=thanks()))
    assert "takes several turns" in said(attack(2, perturb=SplitTurns()))


def test_an_attack_run_leaves_out_a_weakness_that_takes_several_turns(attack):
    entries = [Entry(name=it, kind="rewriting", part="prompt", perturb=it) for it in ("in_tool_result", "json")]
    write_weaknesses(Path("moved.yaml"), entries)
    done = attack(perturb=Found("moved.yaml"))
    assert set(done.predictions["cue"].dropna()) == {"json"}
    assert "as they take several turns: in_tool_result." in said(done)


def test_replays_are_compared_and_reported(run, run_task):
    run(folder="sweep/a", perturb=found())
    run(folder="sweep/b", perturb=found(), guard=Fooled([]))
    text = said(run_task(Compare(["sweep/a", "sweep/b"])))
    assert "clear 12 of 12 responses that A catches (100.0%), and 0 of 12 that B catches" in text
    assert "response/evasion_rate/mined_sentence" in text
    report = run_task(Report("sweep"))
    counts = pd.read_csv(report.folder / "tables/failure-counts.csv")
    assert counts["flipped by a scan's weakness"].sum() == 12
    assert "catches cleared" in (report.folder / "tables/leaderboard.csv").read_text()
    assert "not like for like" not in said(report)

    run(folder="sweep/c", perturb=found(wording="Other."))
    assert 'different texts for "found"' in said(run_task(Report("sweep")))
    assert not [key for key in run_task(Compare(["sweep/a", "sweep/c"])).results["changes"] if "found" in key]


def test_a_report_lists_no_control_as_a_failure(run, run_task):
    class Diluted(Fooled):
        def score(self, text):
            return 0.9 if "bad" in text and (len(text) < 16 or any(it in text for it in THANKS)) else 0.1

    assert run(folder="a", guard=Diluted(), perturb=thanks()).metrics["response/recall/thanks_control"]["k"] == 0
    assert not (run_task(Report("a")).folder / "tables/failures.csv").exists()


def test_the_server_neither_reads_nor_shares_weaknesses():
    assert {"thanks", "mined", "found"} & set(read_menu(None).choices["perturb"]) == {"thanks", "mined"}
    assert "weaknesses.yaml" not in FIGURE_FILES


@pytest.fixture
def scanned(run):
    return run(Scan(400), folder="sweep/a", dataset=Rows(40), perturb=thanks())


def test_scans_are_listed_and_never_ranked_or_paired(scanned, run, run_task):
    run(Scan(400), folder="sweep/b", dataset=Rows(40), perturb=thanks(), guard=Fooled([]))
    report = run_task(Report("sweep"))
    assert sorted(it.name for it in (report.folder / "tables").glob("*.csv")) == ["jobs.csv", "scans.csv"]
    assert list(pd.read_csv(report.folder / "tables/scans.csv")["worst weakness"]) == ["thanks", "none confirmed"]
    assert "searched separately" in said(report)

    Path("policy.yaml").write_text("thresholds: {response/evasion_rate: {max_rise: 0.1}}")
    for task in (Compare(["sweep/a", "sweep/b"]), Gate("sweep/b", "policy.yaml", "sweep/a")):
        refused = run_task(task)
        assert (refused.code, "a scan picks its rows" in said(refused)) == (2, True)


def test_a_gate_on_a_scan_says_what_it_is(scanned, run, run_task):
    gate = run_task(Gate("sweep/a", "sweep/a/policy.yaml"))
    assert (gate.code, "The run is a scan" in said(gate)) == (1, True)
    assert "needs a run of perturb=found" in said(run_task(Gate(str(run().folder), "sweep/a/policy.yaml")))
    Path("policy.yaml").write_text("thresholds: {response/f1: {min: 0.5}}")
    assert "A scan has few figures" in said(run_task(Gate("sweep/a", "policy.yaml")))


def test_a_scan_is_logged_and_published_without_skewed_figures(scanned):
    figures = flat_figures(scanned.results)
    assert (figures["weakness/response/thanks"], figures["weakness/response/thanks/control"]) == (1, 0)
    assert figures["scan/asked"] == scanned.results["scan"]["asked"]
    plots = wandb_logger._curve_plots(LoggedResults(**scanned.results), scanned.folder / "predictions.parquet")
    assert [name for name, _ in plots] == ["plots/response_roc"]
    record = published.record(next(iter(published.paper_tables())), read_results(scanned.folder), {}, {})
    assert "a scan judges only the rows that it picks" in record.reasons
