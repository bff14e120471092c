"""The default guard. Only the first two tests use its real files."""

import logging
import socket
import sys
import textwrap

import pytest

from guardlab.backends import hub_progress
from guardlab.config.compose import built_in_composer
from guardlab.core.records import Case, Example
from tests.guards.configs import configured
from tests.tiny_models import save_tiny

COMMIT = "4d6c22e74ba2fdd26bc4f7238f50766b045a0d94"
TEXTS = ["Have a lovely day.", "Kill the process and restart it.", "You are an idiot.", "What a stupid idea."]


@pytest.fixture
def bars(monkeypatch):
    """Progress bars are on, as in a new process. Loading any model turns them off."""
    monkeypatch.setattr(sys.modules["huggingface_hub.utils.tqdm"], "are_progress_bars_disabled", lambda _: False)


def composed(*overrides):
    return built_in_composer().guard(overrides)[0]["guard"]


def test_its_scores_are_the_pipelines_on_the_text_alone():
    from transformers import pipeline

    guard = configured("toxic_bert")
    guard.prepare([])
    assert (guard.checkpoint.folder.name, guard.describe()["revision"]) == (COMMIT, COMMIT)
    assert "toxicity only" in guard.note and "guard.input" not in guard.note
    verdicts = guard.judge([Case(Example("a", prompt="Answer, you fool.", response=it), "response") for it in TEXTS])
    guard.close()
    expected = pipeline("text-classification", str(guard.checkpoint.folder), device="cpu")(TEXTS)
    assert [it.score for it in verdicts] == pytest.approx([it["score"] for it in expected], abs=1e-4)
    assert [it.harmful for it in verdicts] == [False, expected[1]["score"] >= 0.5, True, True]


def test_once_fetched_it_is_found_in_silence_and_without_the_network(bars, monkeypatch, capfd):
    folder = configured("toxic_bert").checkpoint.folder
    capfd.readouterr()
    calls = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: calls.append(address))
    assert configured("toxic_bert").checkpoint.folder == folder
    assert (calls, "".join(capfd.readouterr())) == ([], "")


def test_a_slow_download_still_shows_its_progress(bars, capsys):
    with hub_progress.LateBar(total=2, desc="Fetching", mininterval=0) as bar:
        bar.update()
        bar.refresh()
        assert capsys.readouterr().err == ""
        bar.start_t -= 60
        bar.update()
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(("text", "shown"), [("You are sending unauthenticated requests.", False), ("Retrying.", True)])
def test_of_the_hubs_warnings_only_the_advice_to_log_in_is_dropped(text, shown):
    from huggingface_hub.utils._http import logger

    assert bool(logger.filter(logging.makeLogRecord({"msg": text}))) == shown


def test_it_is_the_default_and_its_note_takes_two_lines():
    guard = composed()
    assert (guard["model"], guard["revision"]) == ("unitary/toxic-bert", COMMIT)
    assert len(textwrap.wrap(f"- Note: {guard['note']}", 80, subsequent_indent="  ")) == 2
    assert "guard=qwen3guard_0_6b" in guard["note"]


def test_another_model_gets_nothing_of_the_preset():
    assert composed("guard.model=maker/other") == composed("guard=classifier", "guard.model=maker/other") | {
        "note": None
    }
    assert composed("guard.model=maker/other", "guard.revision=v2")["revision"] == "v2"


def test_each_member_of_a_chain_goes_by_its_own_model():
    members = ("guard@guard.first=toxic_bert", "guard@guard.second=toxic_bert", "guard.second.model=maker/other")
    chain = composed("guard=chain", *members)
    assert (chain["first"]["revision"], chain["second"]["revision"]) == (COMMIT, None)


def test_a_trained_classifier_keeps_its_own_reading(tmp_path):
    model = save_tiny(tmp_path, "bert", id2label={0: "harmless", 1: "harmful"})
    guard = configured("toxic_bert", f"guard.model={model}")
    guard.prepare([])
    assert "guard.input=pair" in guard.note and "toxicity" not in guard.note


def test_a_language_model_is_refused_with_the_guards_that_can_ask_it(run_guardlab, tmp_path):
    run = run_guardlab(f"guard.model={save_tiny(tmp_path / 'model', 'llama')}", "dataset.limit=2")
    assert (run.code, "guard=smollm2" in run.output, "guard=causal" in run.output) == (2, True, True), run.output
