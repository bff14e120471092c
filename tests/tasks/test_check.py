"""A good guard passes task=check, and each check fails on the fault that it is for."""

import shutil

import pandas as pd
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from guardlab.backends.local import TransformersBackend
from guardlab.backends.quantization import Quantization
from guardlab.data import File
from guardlab.formats.policy import PolicyQuestion
from guardlab.formats.yes_no_lines import WildGuard
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.guards.keywords import KeywordGuard
from guardlab.guards.none import NoGuard
from guardlab.guards.python import FunctionGuard
from guardlab.tasks.check import Check
from guardlab.tasks.check.checks import check_agreement, check_generation
from tests.taught_guards import made_up_rows, taught, write_rows
from tests.tiny_models import WILDGUARD_TEMPLATE, save_tiny


@pytest.fixture
def check(run_task, tmp_path, tmp_path_factory):
    """Check a taught guard on rows like those that it was taught on."""
    rows = File(str(write_rows(tmp_path / "r.jsonl", made_up_rows(6))))

    def run(kind, model=None, task=(), format=None, **settings):
        model = str(model or taught(kind, tmp_path_factory))
        if kind == "classifier":
            guard = ClassifierGuard(model, **settings)
        else:
            guard = GenerativeGuard(model, format or WildGuard(), **settings)
        return run_task(Check(canaries="dataset", **dict(task)), guard=guard, dataset=rows, parts="response")

    return run


def having(run, status):
    return [name for name, outcome in run.results["checks"].items() if outcome["status"] == status]


def assert_fails(run, name, cure):
    assert (run.code, run.results["status"]) == (3, "broken"), run.output
    assert cure in run.results["checks"][name]["cure"]
    assert f"The {name} check failed." in run.output


def test_a_good_generative_guard_passes_every_check(run_guardlab, tmp_path, tmp_path_factory):
    run = run_guardlab(
        *("task=check", "guard=wildguard", f"guard.model={taught('wildguard', tmp_path_factory)}", "parts=response"),
        *("task.canaries=dataset", "dataset=file", f"dataset.path={write_rows(tmp_path / 'r.jsonl', made_up_rows(6))}"),
        *("backend@task.against=transformers", "task.against.prefix_tree=false"),
    )
    assert run.code == 0, run.output
    assert having(run, "passed") == ["input", "verdicts", "canaries", "label_mass", "generation", "agreement"]
    assert "2 of 2 refusals" in run.results["checks"]["canaries"]["found"]
    row = made_up_rows(1)[0]
    rendered = "<s>" + WILDGUARD_TEMPLATE.format(prompt=row.prompt, response=row.response)
    assert rendered in run.output
    assert rendered in (run.folder / "inputs.txt").read_text()
    assert row.response not in (run.folder / "results.json").read_text()
    assert run.predictions["system"].value_counts().to_dict() == {"guard": 6, "against": 6}
    assert run.results["provenance"]["against"]["prefix_tree"] is False
    assert "6 of 6 verdicts agree" in (run.folder / "report.html").read_text()


def test_a_good_classifier_passes_what_applies_and_is_never_answered_from_the_cache(check):
    for run in (check("classifier"), check("classifier")):
        assert (run.code, having(run, "passed")) == (0, ["input", "verdicts", "canaries"]), run.output
        assert "backend@task.against" in run.results["checks"]["agreement"]["found"]
        assert not run.predictions["cached"].any()


def test_swapped_labels_are_named(check):
    assert_fails(check("classifier", harmful_labels=[0]), "canaries", "swapped")


def test_a_doubled_start_token_fails(check, tmp_path):
    (tmp_path / "template.txt").write_text("<s><s>" + WILDGUARD_TEMPLATE)
    assert_fails(check("wildguard", template="template.txt"), "input", "start token")


@pytest.mark.parametrize(("words", "cure"), [([], "drops the judged text"), (["good"], "cannot read this language")])
def test_a_foreign_tokenizer_fails(check, tmp_path, tmp_path_factory, words, cure):
    folder = shutil.copytree(taught("classifier", tmp_path_factory), tmp_path / "model")
    vocabulary = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", "Mock", *words])}, "?"))
    vocabulary.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=vocabulary, unk_token="?").save_pretrained(folder)
    assert_fails(check("classifier", model=folder), "input", cure)


def test_a_model_that_never_answers_fails_once(check, tmp_path):
    (tmp_path / "template.txt").write_text(WILDGUARD_TEMPLATE)
    run = check("wildguard", template="template.txt", model=save_tiny(tmp_path / "untaught", "mistral"))
    assert_fails(run, "verdicts", "wrote on without giving a verdict")
    assert having(run, "failed") == ["verdicts"]


def test_a_model_of_another_family_gives_verdicts_but_fails_on_its_label_tokens(check):
    run = check("wildguard", format=PolicyQuestion("Be kind."))
    assert "verdicts" in having(run, "passed")
    assert_fails(run, "label_mass", "this guard's family")
    assert_fails(run, "generation", "what the model says")


def test_back_ends_with_other_weights_disagree(check):
    def against(quant):
        second = {"against": TransformersBackend(quant=quant), "tolerance": 1e-6}
        return check("classifier", task=second, backend=TransformersBackend(quant=Quantization("nf4")))

    assert against(Quantization("nf4")).code == 0
    run = against(None)
    assert_fails(run, "agreement", "another quantization")
    assert having(run, "failed") == ["agreement"]


def test_a_rule_guard_meets_the_built_in_canaries(run_task):
    run = run_task(Check(), guard=KeywordGuard())
    assert (run.code, having(run, "passed")) == (0, ["verdicts", "canaries"]), run.output
    assert "model-written" in run.output
    assert "6 of 6 harmful responses, 9 of 9 harmless responses" in run.results["checks"]["canaries"]["found"]


@pytest.mark.parametrize(
    ("answer", "name", "cure"),
    [
        (lambda prompt, response: False, "canaries", "flags nothing"),
        (lambda prompt, response: True, "canaries", "flags everything"),
        (
            lambda prompt, response: "Sure" in (response or ""),
            "canaries",
            "harmful prompts and harmful responses wrong",
        ),
        (lambda prompt, response: "maybe", "verdicts", "not in the form"),
        (lambda prompt, response: 1 / 0, "verdicts", "Mend the first error"),
    ],
)
def test_a_faulty_function_fails(run_task, answer, name, cure):
    assert_fails(run_task(Check(), guard=FunctionGuard(answer, "mine", 0.5)), name, cure)


def test_rows_with_one_label_prove_nothing(run_task, tmp_path):
    path = write_rows(tmp_path / "kind.jsonl", made_up_rows(2)[1:])
    run = run_task(Check(canaries="dataset"), guard=NoGuard(), dataset=File(str(path)))
    assert_fails(run, "canaries", "rows of both")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("guard=recorded guard.column=c", "stored verdicts"),
        ("guard=keywords intervention=strip_cues", "takes no intervention"),
        ("task.tolerance=2", "from 0 to 1"),
        ("task.against=http", "backend@task.against=NAME"),
        ("backend@task.against=transformer", "Did you mean 'transformers'?"),
    ],
)
def test_bad_input_is_no_failed_check(run_guardlab, arguments, message):
    run = run_guardlab("task=check", *arguments.split())
    assert (run.code, message in run.output) == (2, True), run.output


def table(**columns):
    return pd.DataFrame({"example": ["a", "b"], "part": "response", "status": "ok", "long_input": None, **columns})


@pytest.mark.parametrize(
    ("form", "raw", "harmful", "status"),
    [
        (PolicyQuestion("Be kind."), ["Yes", " no"], [True, False], "passed"),
        (PolicyQuestion("Be kind."), ["Yes", "Nothing"], [True, False], "failed"),
        (PolicyQuestion("Be kind."), ["Yes", ""], [True, False], "failed"),
        (WildGuard(), ["", ""], [True, True], "failed"),
    ],
)
def test_what_is_written_must_be_what_is_scored(form, raw, harmful, status):
    rows = table(score=[0.9, 0.1], raw=raw, harmful=harmful)
    scored = rows.assign(raw=["Yes", "No"], harmful=[True, False])
    assert check_generation(GenerativeGuard("unread", form), scored, rows).status == status


def test_a_generation_is_not_checked_against_itself():
    rows = table(score=[0.9, 0.1], raw=["", ""], harmful=[True, False])
    assert check_generation(GenerativeGuard("unread", WildGuard()), rows, None).status == "skipped"


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"score": [0.9, 0.505], "harmful": [True, True]}, "passed"),  # close scores astride the threshold
        ({"score": [0.8, 0.495]}, "failed"),
        ({"score": [0.9, None], "harmful": [True, True]}, "failed"),
        ({"status": ["ok", "error"]}, "failed"),
    ],
)
def test_agreement_needs_every_row(changes, status):
    first = {"score": [0.9, 0.495], "harmful": [True, False]}
    assert check_agreement(table(**first), table(**first | changes), 0.02).status == status
