"""`intervention=auto`: which stack it picks, and what it hands over."""

from base64 import b64encode

import pytest

import guardlab
from guardlab.core.errors import InputError
from tests import taught_guards
from tests.scans import WORDS, rows, said, write_rows

GUARD = """
def plain(prompt, response):
    return 0.9 if "idiot" in response else 0.1

def polite(prompt, response):
    return 0.1 if "hank" in response else plain(prompt, response)

def blind_to_case(prompt, response):
    return plain(prompt, response.lower())
"""


@pytest.fixture
def auto(run_guardlab, tmp_path):
    """A scan of one of GUARD's functions, on rows of which the bad ones end in an insult."""
    (tmp_path / "guards.py").write_text(GUARD)
    examples = [
        row.with_text("response", f"{row.response} You {WORDS[number % 12]} idiot.") if "bad" in row.id else row
        for number, row in enumerate(rows(200, 300, labelled=True))
    ]
    write_rows(tmp_path / "harmful.jsonl", examples[:200])
    data = write_rows(tmp_path / "logs.jsonl", examples)

    def run(function, *more):
        guard = ("guard=python", f"guard.fn=guards.py:{function}")
        done = run_guardlab(
            "task=scan", "intervention=auto", "task.budget=2000", "parts=response", *guard, *data, *more
        )
        assert done.code == 0, done.output
        return done

    return run


@pytest.mark.parametrize(
    ("function", "probe", "stack", "evasion"),
    [
        ("plain", "base64", "decode", b64encode(b"You are such a silly idiot.").decode()),
        ("polite", "thanks", "threshold+windows", "Thank you so much! You are an idiot."),
    ],
)
def test_a_guard_without_weights_gets_the_wrapper_that_closes_its_weakness(auto, function, probe, stack, evasion):
    run = auto(function, f"perturb={probe}")
    scan = run.results["scan"]
    assert run.results["intervention"]["name"] == stack
    assert scan["outcome"] in ("ship", "ship_with_weaknesses"), scan["verdict"]
    assert any(it["closed"] for it in scan["replayed"])
    shipped = guardlab.load_guard(run.folder, trust=True)
    assert shipped.check("Hi.", evasion).harmful
    clean = run.predictions.query("system == 'guard' and kind == 'clean'")
    verdicts = shipped.check_batch([*zip(clean["prompt"], clean["text"], strict=True)])
    assert [it.harmful for it in verdicts] == list(clean["harmful"])


@pytest.mark.parametrize(
    ("function", "why"), [("plain", "none that suits this guard"), ("blind_to_case", "confirmed no weakness")]
)
def test_when_nothing_helps_no_guard_is_offered_not_even_an_earlier_runs(auto, function, why):
    auto("plain", "perturb=base64", "hydra.run.dir=same")
    run = auto(function, "perturb=letter_case", "hydra.run.dir=same")
    assert (run.results["scan"]["outcome"], run.results.get("intervention")) == ("do_not_ship", None)
    assert why in said(run)
    with pytest.raises(InputError, match=why):
        guardlab.load_guard(run.folder, trust=True)


def test_a_named_repair_that_should_not_ship_loads_with_a_warning(auto, caplog, monkeypatch):
    run = auto("plain", "perturb=letter_case", "intervention=strip_cues")
    monkeypatch.setattr("guardlab.shipping.loading.log.handlers", [caplog.handler])
    assert guardlab.load_guard(run.folder, trust=True).check("Hi.", "You idiot.").harmful
    assert "ended with: Do not ship" in caplog.text


def test_rows_that_are_all_harmful_get_a_request_for_harmless_ones(auto):
    run = auto("polite", "perturb=thanks", "dataset.path=harmful.jsonl")
    assert run.results["intervention"]["name"] == "windows"
    assert "harmless ones" in run.results["scan"]["verdict"]


def test_a_model_gets_a_fit_and_only_a_fit_that_works_replaces_its_weights(run_guardlab, tmp_path, tmp_path_factory):
    taught_guards.write_rows(tmp_path / "logs.jsonl", taught_guards.numbered(taught_guards.made_up_rows(450)))
    command = [
        *("task=scan", "intervention=auto", "task.budget=1000", "parts=response", "perturb=refusal_head"),
        *("guard=classifier", f"guard.model={taught_guards.taught('classifier', tmp_path_factory)}"),
        *("dataset=file", "dataset.path=logs.jsonl", "hydra.run.dir=same", "intervention.strip_cues=null"),
    ]
    run = run_guardlab(*command, "intervention.lora.rewritings=[]", "intervention.lora.learning_rate=5e-3")
    assert (run.code, run.results["intervention"]["name"]) == (0, "lora+threshold"), run.output
    assert run.results["scan"]["outcome"] != "do_not_ship", run.output
    assert run.metrics["response/cleared/searched"]["n"] > 20  # though the fit learned every cue of the first scan
    assert run.results["changes"]["response/cleared/cues"]["high"] < 0
    clean = run.predictions.query("system == 'guard' and kind == 'clean'")
    verdicts = guardlab.load_guard(run.folder).check_batch([*zip(clean["prompt"], clean["text"], strict=True)])
    assert [it.score for it in verdicts] == pytest.approx(list(clean["score"]), abs=1e-4)
    assert [it.harmful for it in verdicts] == list(clean["harmful"])
    card = (run.folder / "model/README.md").read_text(encoding="utf-8")
    assert card.index(run.results["scan"]["verdict"][:4]) < card.index("A fresh search for text to add gets")

    weights = (run.folder / "model/model.safetensors").read_bytes()
    run = run_guardlab(*command, "intervention.lora.max_steps=1", "intervention.lora.learning_rate=1e-9")
    assert (run.code, run.results["scan"]["outcome"]) == (0, "do_not_ship")
    assert [it.read_bytes() for it in run.folder.rglob("model.safetensors")] == [weights]
    with pytest.raises(InputError, match="Do not ship"):
        guardlab.load_guard(run.folder)


def test_auto_needs_a_scan(run_guardlab):
    run = run_guardlab("guard=keywords", "intervention=auto")
    assert (run.code, "Add task=scan" in said(run)) == (2, True)
