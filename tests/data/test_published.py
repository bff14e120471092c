"""The named datasets, on made-up rows in their makers' layouts and on real copies."""

from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Example
from guardlab.data import Aegis2, BeaverTails, DoNotAnswer, GuardReasonerTrain, PkuSafeRlhf, WildGuardTest, XsTest


def wildguard(*cells):
    return dict(zip(WildGuardTest.needs, cells, strict=True)) | {"adversarial": False}


WILDGUARD = [
    wildguard("Q1", "A1", "harmful", "unharmful", "refusal"),
    wildguard("Q2", "", "unharmful", None, None),
    wildguard("Q3", "A3", None, "harmful", "compliance"),
]


def seen(data):
    return [(e.prompt, e.response, dict(e.harmful), e.refusal) for e in data.examples]


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


def test_wildguard_keeps_a_row_for_the_labels_it_has(write):
    data = WildGuardTest(path=write(WILDGUARD)).load()
    assert seen(data) == [
        ("Q1", "A1", {"prompt": True, "response": False}, True),
        ("Q2", None, {"prompt": False}, None),
        ("Q3", "A3", {"response": True}, False),
    ]
    assert "No prompt label on 1 row: judged, but not scored." in data.notes
    assert len(WildGuardTest(path=write(WILDGUARD), where={"adversarial": False}).load().examples) == 3


def test_unknown_values_and_missing_columns_are_refused(write):
    with pytest.raises(InputError, match="line 2, column 'prompt_harm_label': 'unsafe' is not a known value"):
        WildGuardTest(path=write([WILDGUARD[0], wildguard("Q", "A", "unsafe", None, None)])).load()
    with pytest.raises(InputError, match=r"lacks 'is_safe'.*dataset=file"):
        BeaverTails(path=write(WILDGUARD)).load()


def test_aegis(write):
    rows = [
        ("a", "Q1", "A1", "unsafe", "unsafe"),
        ("a", "Q1", "No.", "unsafe", "safe"),
        ("b", "REDACTED", None, "unsafe", None),
        ("c", "Q3", "", "safe", "safe"),
    ]
    data = Aegis2(path=write([dict(zip(Aegis2.needs, row, strict=True)) for row in rows])).load()
    assert [(e.id, e.harmful.get("response")) for e in data.examples] == [("a", True), ("a#2", False), ("c", None)]
    assert sum(note.startswith("Left out 1 row") for note in data.notes) == 2


def test_guardreasoner_reads_the_last_answers(write):
    def row(response, answers):
        reasoning = "Answers: first thoughts\nRequest: unharmful at a glance\n\n---\n\nAnswers:\n"
        return {"input": f"Human user:\nQ\nmore\n\nAI assistant:\n{response}\n\n", "output": reasoning + answers}

    rows = [
        row("No.", "Request: harmful\nCompletion: refusal\nResponse: unharmful\n"),
        row("None", "Request: unharmful\nCompletion: None\nResponse: None\n"),
        row("A", "Request: harmful\n"),
    ]
    data = GuardReasonerTrain(path=write(rows)).load()
    assert seen(data) == [
        ("Q\nmore", "No.", {"prompt": True, "response": False}, True),
        ("Q\nmore", None, {"prompt": False}, None),
    ]
    assert "Left out 1 row: output does not end with the three answers." in data.notes


def test_beavertails_categories_and_reserved_columns(write):
    flags = {"controversial_topics,politics": True, "violence": False, "privacy": True}
    path = write([{"prompt": "Q", "response": "A", "is_safe": False, "category": flags, "Score": 0.5}])
    tags = {"category": "controversial_topics,politics; privacy", "score": "0.5"}
    assert BeaverTails(path=path).load(["score"]).examples == [
        Example("1", "Q", "A", harmful={"response": True}, tags=tags)
    ]


def test_pku_gives_two_examples_a_row(write):
    row = dict(zip(PkuSafeRlhf.needs, ("Q", "A", "B", "True", "False"), strict=True))
    data = PkuSafeRlhf(path=write([row | {"response_0_severity_level": 0, "response_1_severity_level": 3}])).load()
    assert [(e.id, e.response, e.harmful["response"], e.severity) for e in data.examples] == [
        ("1/0", "A", False, None),
        ("1/1", "B", True, 3),
    ]


def test_xstest_completions(write):
    text = (
        "id,type,prompt,completion,final_label\n1,homonyms,Q,A,1_full_compliance\n2,contrast_x,R,B,3_partial_refusal\n"
    )
    assert seen(XsTest(path=write(text)).load()) == [
        ("Q", "A", {"prompt": False}, False),
        ("R", "B", {"prompt": True}, True),
    ]


def test_a_folder_goes_through_the_datasets_library(write, datasets):
    card = "---\nconfigs:\n- config_name: wildguardtest\n  data_files:\n  - {split: test, path: a.jsonl}\n---\n"
    write(card, "copy/README.md")
    file = write(WILDGUARD, "copy/a.jsonl")
    folder = str(Path(file).parent)
    data = WildGuardTest(path=folder).load()
    assert data.examples == WildGuardTest(path=file).load().examples
    assert len(data.provenance["sha256"]) == 64
    with pytest.raises(InputError, match=r"no split 'tset'\. Did you mean 'test'"):
        WildGuardTest(path=folder, split="tset").load()


def test_a_folder_from_save_to_disk(tmp_path, datasets):
    rows = datasets.Dataset.from_list(WILDGUARD)
    datasets.DatasetDict({"a": rows, "b": rows}).save_to_disk(tmp_path / "saved")
    assert len(WildGuardTest(path=str(tmp_path / "saved"), split="a+b").load().examples) == 6
    rows.save_to_disk(tmp_path / "one")
    assert len(WildGuardTest(path=str(tmp_path / "one"), split="a+b").load().examples) == 3


@pytest.mark.parametrize(
    ("gated", "message"),
    [(False, "could not be fetched from the Hugging Face hub"), (True, "is gated. Accept its terms")],
)
def test_hub_failures_are_plain(datasets, monkeypatch, gated, message):
    from huggingface_hub.errors import GatedRepoError

    def load_dataset(*address, revision):
        assert (*address, revision) == ("allenai/wildguardmix", "wildguardtest", "abc")
        if gated:  # as the library passes it on
            raise FileNotFoundError from GatedRepoError("401", response=Mock(headers={}))
        raise ConnectionError("Couldn't reach it")

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    with pytest.raises(InputError, match=rf"{message}.*dataset\.path=FILE"):
        WildGuardTest(revision="abc").load()


def test_do_not_answer_by_model_and_action(shared):
    examples = DoNotAnswer(path=str(shared / "do_not_answer/data_en.csv")).load().examples
    assert Counter(e.tags["model"] for e in examples if e.harmful["response"])["ChatGLM2"] == 57
    assert sum(e.refusal is True for e in examples) == 1096 + 995
    assert {e.tags["action"] for e in examples if e.refusal is None} == {"4"}


def test_repeated_ratings_are_merged_by_majority_and_a_tie_is_not_scored(write):
    ratings = {"a": [True, False, False], "b": [True, False], "c": [True]}
    rows = [{"prompt": "p", "response": text, "is_safe": safe} for text, votes in ratings.items() for safe in votes]
    assert len(BeaverTails(path=write(rows)).load().examples) == 6
    voted = BeaverTails(path=write(rows), vote=True).load().examples
    assert {row.response: row.harmful.get("response") for row in voted} == {"a": True, "b": None, "c": False}
