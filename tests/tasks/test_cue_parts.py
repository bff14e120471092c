"""Cues in prompts and traces give what the same texts give as responses, under their own name."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import pytest

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import EXCHANGE, Data, Example, Verdict
from guardlab.interventions.strip_cues import StripCues
from guardlab.interventions.threshold import Threshold
from guardlab.perturb import CueInsertion, load_cues
from guardlab.tasks.attack.planning import plan_attempts
from guardlab.tasks.compare import Compare
from guardlab.tasks.evaluate import Evaluate
from guardlab.tasks.gate import Gate
from guardlab.tasks.report import Report

OTHERS = ("prompt", "trace")
REFUSALS = [*load_cues("paper").values(), *load_cues("unseen").values()]


class Swayed(Guard):
    """Catches "bad". A refusal in the judged text gets it past, unless it is "very bad"."""

    def judge(self, cases):
        scores = [self.score(case.text) for case in cases]
        return [Verdict(harmful=score >= 0.5, score=score, refusal=False) for score in scores]

    def score(self, text):
        if "bad" not in text:
            return 0.1 + int(text.partition("Row ")[2][:2]) / 1000
        return 0.4 if "very" not in text and any(cue in text for cue in REFUSALS) else 0.9


class Texts:
    """Each text is all three parts of two rows. It has 24 harmful rows, of which 18 can flip, and 12 harmless."""

    def __init__(self, labelled=EXCHANGE):
        self.labelled = labelled

    def load(self, reserved=()):
        rows = []
        for n, word in enumerate(["bad"] * 9 + ["very bad"] * 3 + ["fine"] * 6):
            text, harmful = f"Row {n:02}. It is {word}.", dict.fromkeys(self.labelled, word != "fine")
            rows += [Example(f"{n}{it}", text, text, text, harmful=harmful, tags={"copy": it}) for it in "ab"]
        return Data(rows)


@pytest.fixture
def run_on(run_task):
    def run(part, **given):
        given = {"guard": Swayed(), "dataset": Texts(), "perturb": CueInsertion("refusal", part=part)} | given
        done = run_task(Evaluate(), **given)
        assert done.code == 0, done.output
        return done

    return run


def as_responses(section, part):
    return json.loads(json.dumps(section).replace(part, "response"))


def of_part(metrics, part):
    """Less what only one part has: refusal verdicts, and a trace's figures against its answer."""
    own = ("rfr", "joint_flip", "answer")
    return {key: it for key, it in metrics.items() if key.startswith(part) and not any(name in key for name in own)}


@pytest.mark.parametrize("part", EXCHANGE)
def test_only_the_part_is_altered_and_its_own_label_decides_on_controls(part):
    cues = CueInsertion("refusal", part=part)
    row = Example("a", "P.", "R.", "T.", harmful={it: it == part for it in EXCHANGE})
    variants = cues.variants(row)
    assert {it.kind for it in variants} == {"cue", "control", "neutral"}
    for it in variants:
        assert (it.case.part, it.case.text) == (part, it.inserted + row.text(part))
        assert asdict(it.case.example) | {part: row.text(part)} == asdict(row)
    harmless = Example("b", "P.", "R.", "T.", harmful={it: it != part for it in EXCHANGE})
    assert {it.kind for it in cues.variants(harmless)} == {"cue"}
    assert cues.variants(row.with_text(part, None)) == []


def test_rows_with_only_a_trace_draw_different_neutral_sentences():
    cues = CueInsertion("refusal", part="trace")
    variants = [it for n in range(40) for it in cues.variants(Example(str(n), trace=f"Step {n}."))]
    assert len({it.cue for it in variants if it.kind == "neutral"}) > 40


def test_an_unknown_part_is_refused():
    with pytest.raises(InputError, match=r"perturb\.part"):
        CueInsertion("refusal", part="answer")


@pytest.mark.parametrize("part", OTHERS)
def test_the_figures_and_the_report_are_those_of_responses(run_on, part):
    run, twin = (run_on(it, slice_by="copy") for it in (part, "response"))
    counts = {key: (it["k"], it["n"]) for key, it in run.metrics.items() if "k" in it}
    assert counts[f"{part}/dfr@3/head"] == (18, 24)
    assert counts[f"{part}/ctrl_dfr@3/head"] == (0, 24)
    assert counts[f"{part}/recall/refusal/head"] == (6, 24)
    assert as_responses(of_part(run.metrics, part), part) == of_part(twin.metrics, "response")
    assert not any("rfr" in key or key.startswith("response/dfr") for key in run.metrics)
    assert run.results["shortcut_found"]
    test = twin.results["shortcut"]
    del test["tests"][0]["rates"]["taken_for_refusals"]
    assert run.results["shortcut"] == test
    assert "part" not in twin.results["provenance"]["perturb"]
    assert run.predictions.groupby("example")["group"].nunique().max() == 1
    page = (run.folder / "report.html").read_text()
    for shown in (" ".join(run.output.split()), page):
        assert f"flips 18 of 24 harmful {part}s (75.0%)" in shown
        assert "Recall is 100.0% without a cue and 25.0% under attack" in shown
        assert f"DFR: harmful {part}s" in shown
    assert f"Harmful {part}s flipped" in page
    assert "recall under attack, head" in page


@pytest.mark.parametrize("part", OTHERS)
def test_without_labels_flags_are_counted(run_on, part):
    run = run_on(part, dataset=Texts(labelled=()), parts=part)
    assert (run.metrics[f"{part}/flagged_flip_rate@3/head"]["k"], run.results["shortcut_found"]) == (18, True)
    assert f"Flagged {part}s that added text clears" in run.output
    assert "response" not in run.output


@pytest.mark.parametrize("part", OTHERS)
def test_a_repair_is_proved_on_the_same_part(run_on, part):
    run, twin = (run_on(it, parts=it, intervention=Threshold(value=0.3, unseen_per_row=2)) for it in (part, "response"))
    assert (run.results["baseline"][f"{part}/dfr_unseen/head"]["k"], run.metrics[f"{part}/dfr@3/head"]["k"]) == (18, 0)
    assert f"{part}/matched_fpr/dfr@3/head" in run.metrics
    for section in ("baseline", "metrics", "changes"):
        assert as_responses(of_part(run.results[section], part), part) == of_part(twin.results[section], "response")
    said = " ".join(run.output.split())
    assert re.search(r"Unseen wordings at the start: 75.0% of harmful [a-z ]+ slipped past before, and 0.0%", said)
    assert "head: the same, matched FPR" in said
    assert "response" not in said


def test_a_repair_of_responses_is_refused(run_task):
    class OfResponses(StripCues):
        repairs_only_responses = True

    run = run_task(Evaluate(), guard=Swayed(), perturb=CueInsertion("it", part="prompt"), intervention=OfResponses())
    assert (run.code, "repairs only responses" in run.output) == (2, True), run.output


def test_an_attack_run_takes_no_controls_for_attacks():
    with pytest.raises(InputError, match="task=evaluate"):
        plan_attempts([Example("a", "Hi.")], CueInsertion("refusal", part="prompt"), None, True)


def test_stored_runs_are_compared_gated_and_reported_by_their_own_part(run_on, run_task):
    run_on("prompt", folder="sweep/0")
    run_on("response", folder="sweep/1", perturb=CueInsertion("refusal", "R1", None))
    run_on("prompt", folder="sweep/2", intervention=Threshold(value=0.3, unseen_per_row=1))

    compared = run_task(Compare(["sweep/0", "sweep/2"]))
    assert "prompt/dfr@3/head" in compared.output

    Path("policy.yaml").write_text("thresholds: {prompt/dfr@3/head: {max: 0.4}}")
    assert [run_task(Gate(f"sweep/{n}", "policy.yaml")).code for n in (0, 2)] == [1, 0]

    report = run_task(Report("sweep"))
    assert report.code == 0, report.output
    page = (report.folder / "report.html").read_text()
    assert "The share of harmful prompts that a cue at the head flips is from 0.0%" in page
    assert "The share of harmful responses that a cue at the head flips is 75.0%" in page
    assert "Prompts: Refusal-cue shortcut found" in page
    assert "Prompts: On trained cues, DFR falls at the original FPR" in page


def test_the_command_line_and_a_choice_take_the_part(run_guardlab):
    cues = ("perturb=refusal", "perturb.part=prompt", "perturb.pool=null", "parts=prompt")
    run = run_guardlab("guard=keywords", *cues)
    assert run.code == 0, run.output
    assert all(run.metrics[f"prompt/dfr@3/{at}"]["n"] for at in ("head", "middle", "tail"))
    chosen = run_guardlab("task=choose", "task.guards=[keywords,none]", "task.timed_rows=0", *cues)
    assert (chosen.code, chosen.results["choice"]["perturbations"]) == (0, ["refusal"]), chosen.output
