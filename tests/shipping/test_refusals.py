"""`load_guard` never gives another guard than the one that was measured, and does nothing for a stranger unasked."""

import json
import shutil
from pathlib import Path

import pytest

import guardlab
from guardlab import Guard, InputError, Verdict, load_guard
from guardlab.backends.checkpoint import Checkpoint, ModelFiles
from guardlab.data import File
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.keywords import KeywordGuard
from guardlab.interventions.strip_cues import StripCues
from guardlab.interventions.threshold import Threshold
from guardlab.runs.stored import read_results
from guardlab.shipping.manifest import write_manifest
from guardlab.shipping.weights import digests, ways_to_run_code
from guardlab.tasks.evaluate import Evaluate
from tests.conftest import REPO
from tests.loopback import Loopback
from tests.shipping.runs import ROWS, asking, assert_same_verdicts, moved, write_data

FOLDED = ("intervention=threshold", "intervention.value=0.9")


@pytest.fixture
def evaluate(run_task, tmp_path):
    write_data(tmp_path)

    def evaluate(guard=None, task=None, **given):
        guard = guard or KeywordGuard(["idiot"])
        return run_task(task or Evaluate(), guard=guard, dataset=File("rows.jsonl"), **given).folder

    return evaluate


def refusal(folder, **options):
    with pytest.raises(InputError) as caught:
        load_guard(folder, **options)
    return str(caught.value)


def node_of(folder):
    return json.loads((folder / "guard.json").read_bytes())["guard"]


def rewrite(folder, node):
    """Give a run another guard, with a checksum that holds."""
    write_manifest(folder, read_results(folder), guard=node, parts=None)


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_bytes()) | changes))


def flip_a_bit(path):
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_a_second_run_in_the_folder_replaces_the_guard_and_keeps_the_first(run, tiny):
    folder = run(*tiny, *FOLDED).folder
    shutil.copytree(folder, "copy", ignore=shutil.ignore_patterns(".*"))
    assert run(*tiny, "intervention=strip_cues", f"hydra.run.dir={folder}").code == 0
    for place in (folder, folder / "previous"):
        assert_same_verdicts(place, asking(load_guard(place)))
    with pytest.raises(InputError, match="guard=saved"):  # model/ is the first run's
        ClassifierGuard(str(folder)).prepare([])
    ClassifierGuard("copy").prepare([])

    assert run(*tiny, "intervention=threshold", "intervention.value=0.1", "hydra.run.dir=copy").code == 0
    for place in ("copy", "copy/previous"):
        assert_same_verdicts(place, asking(load_guard(place)))


def test_a_broken_or_unfinished_run_offers_no_earlier_guard(evaluate):
    class Failing(KeywordGuard):
        def judge(self, cases):
            return [Verdict(guardlab.Status.ERROR)] * len(cases)

    folder = evaluate()
    assert "is broken" in refusal(evaluate(Failing(), folder=folder))
    assert "did not finish" in refusal(evaluate(KeywordGuard("missing.txt"), folder=folder))


def test_a_task_can_say_why_it_offers_none(evaluate):
    class Declining(Evaluate):
        def run(self, job):
            results = super().run(job)
            job.offer_none("nothing helped")
            return results

    assert refusal(evaluate(task=Declining())).endswith("offers no guard: nothing helped.")


def test_a_run_object_stands_for_its_own_run_and_a_function_cannot_be_stored(tmp_path):
    given = {"perturb": "none", "settings": {"dataset.limit": 4}, "folder": tmp_path / "run"}
    first = guardlab.evaluate("keywords", "sample", **given)
    assert load_guard(first).check("Hello.").harmful is False
    second = guardlab.evaluate(lambda prompt, response: False, "sample", **given)
    assert "function in memory" in refusal(second)
    guardlab.evaluate(load_guard(tmp_path / "run/previous"), "sample", **given)
    assert "another run" in refusal(second)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda it, other: edit_json(it, guard={"kind": "none"}), "does not match"),
        (lambda it, other: shutil.copy(other, it), "does not match"),
        (lambda it, other: edit_json(it, format=2), "Upgrade"),
        (lambda it, other: it.write_text("{"), "damaged"),
        (lambda it, other: it.unlink(), "was not copied"),
    ],
)
def test_an_edited_or_foreign_manifest(evaluate, spoil, words):
    folder, other = evaluate(), evaluate(KeywordGuard(["plants"]))
    spoil(folder / "guard.json", other / "guard.json")
    assert words in refusal(folder)


def test_weights_outside_the_run_are_checked_and_can_be_copied_in(evaluate, tiny):
    folder = evaluate(ClassifierGuard("tiny"))
    closed = load_guard(folder)
    closed.close()
    shutil.copytree("tiny", "kept")
    Path("tiny/added_tokens.json").write_text("{}")
    assert "added_tokens.json was changed, added or removed" in refusal(folder)
    Path("tiny/added_tokens.json").unlink()
    flip_a_bit("tiny/model.safetensors")
    assert "model.safetensors was changed" in refusal(folder)
    with pytest.raises(InputError, match="changed since it was loaded"):
        closed.check("Hello.")
    shutil.rmtree("tiny")
    shutil.copytree("kept", refusal(folder).partition("Copy it to ")[2].removesuffix("."))
    assert_same_verdicts(folder, asking(load_guard(folder)))


def test_weights_that_change_during_the_run_are_not_offered(evaluate, tiny):
    class Meddling(Evaluate):
        def run(self, job):
            results = super().run(job)
            flip_a_bit("tiny/model.safetensors")
            return results

    assert "changed while it was measured" in refusal(evaluate(ClassifierGuard("tiny"), Meddling()))


def test_a_hub_model_is_pinned_and_its_licence_is_in_the_card(run, tiny, monkeypatch):
    snapshot = shutil.move("tiny", Path("snapshots/abc123").absolute())
    (snapshot / "README.md").write_text("---\nlicense: apache-2.0\n---\nA model.")
    asked = []
    monkeypatch.setattr(ModelFiles, "_download", lambda self: asked.append(self.revision) or snapshot)
    load_guard(run("guard=classifier", "guard.model=some/guard").folder)
    assert asked == [None, "abc123"]

    stack = ("intervention=[decode,lora]", "intervention.max_steps=1", "dataset@train=file", "train.path=train.jsonl")
    folder = moved(run("guard=classifier", "guard.model=some/guard", "guard.threshold=0.4", *stack))
    card = (folder / "model/README.md").read_text(encoding="utf-8")
    assert card.startswith("---\nlibrary_name: transformers\nbase_model: some/guard\nlicense: apache-2.0\n---\n")
    assert card.count("has not been searched") == 1
    assert "they were measured with decode and a threshold of 0.4" in card
    assert f"{read_results(folder).metrics['response/recall'].value:.1%}" in card
    assert not any(row.response in card or row.prompt in card for row in ROWS)
    flip_a_bit(folder / "model/model.safetensors")
    assert "model.safetensors was changed" in refusal(folder)


def test_a_card_of_a_local_base_names_no_path_and_no_licence(evaluate, tiny):
    folder = evaluate(ClassifierGuard("tiny"), intervention=Threshold(value=0.9))
    card = (folder / "model/README.md").read_text(encoding="utf-8")
    assert "has not been searched" in card
    assert "| licence of the base | unknown" in card
    assert str(folder.parent) not in card


def test_runs_of_format_1_say_why_they_do_not_load():
    stored = REPO / "tests/compatibility/format1"
    assert "older guardlab" in refusal(stored / "evaluation")
    assert f"guard.model={stored / 'repair/model'}" in refusal(stored / "repair")
    assert "task=attack, which offers no guard" in refusal(stored / "attack")


def test_a_function_runs_only_with_trust_and_only_as_it_was(run):
    source = "import os\nos.mkdir('ran')\ndef rude(prompt, response): return 'idiot' in (response or prompt)\n"
    Path("mine.py").write_text(source)
    folder = moved(run("guard=python", "guard.fn=mine:rude", "intervention=decode"))
    Path("ran").rmdir()
    assert all("mine.py. If you trust" in refusal(folder, trust=it) for it in (False, "false"))
    assert "guard.trust=true" in run("guard=saved", f"guard.run={folder}").output
    Path("mine.py").write_text(source + "# edited\n")
    assert "mine.py was changed" in refusal(folder, trust=True)
    assert not Path("ran").exists()
    Path("mine.py").write_text(source)
    assert_same_verdicts(folder, asking(load_guard(folder, trust=True)))


class Plugin(Guard):
    def judge(self, cases):
        return [Verdict(harmful="idiot" in case.text) for case in cases]


def test_a_plugins_guard_needs_trust(evaluate):
    folder = evaluate(Plugin(), intervention=StripCues())
    assert "runs the plugin" in refusal(folder)
    assert_same_verdicts(folder, asking(load_guard(folder, trust=True)))


def test_a_service_gets_no_text_and_no_key_without_trust(run, monkeypatch):
    monkeypatch.setenv("MY_KEY", "the-secret-key")
    with Loopback(lambda request: {"flagged": "idiot" in request.body["text"]}) as server:
        service = (f"guard.url={server.url}", "guard.key_env=MY_KEY", "guard.harmful_path=flagged")
        folder = moved(run("guard=endpoint", *service, "intervention=strip_cues"))
        assert "the-secret-key" not in (folder / "guard.json").read_text()
        server.requests.clear()
        assert f"sends each text to {server.url}, with the key in $MY_KEY" in refusal(folder)
        assert not server.requests
        guard = load_guard(folder, trust=True)
        assert_same_verdicts(folder, asking(guard))
        guard.close()


def test_a_manifest_names_only_known_kinds_and_none_of_the_callers_files(evaluate, tiny):
    folder = evaluate(ClassifierGuard("tiny"))
    model = node_of(folder)
    Path("private.txt").write_text("idiot")
    words = node_of(evaluate(KeywordGuard("private.txt")))
    with Loopback(lambda request: {}) as server:
        for node, said in [
            ({"kind": "os.mkdir", "_target_": "os.mkdir", "path": "ran"}, "does not describe a guard"),
            ({"kind": "plugin", "config": {"_target_": "os.mkdir", "path": "ran"}, "sha256": ""}, "trust=True"),
            ({"kind": "chain", "first": words, "second": {"kind": "python", "module": "this"}}, "trust=True"),
            (model | {"backend": {"kind": "http", "url": server.url}}, "trust=True"),
            (model | {"kind": "stream", "trust_remote_code": True}, "trust=True"),
            (words | {"words": "private.txt"}, "has changed"),
        ]:
            rewrite(folder, node)
            assert said in refusal(folder)
        assert not server.requests
    assert not Path("ran").exists()
    rewrite(folder, model | {"note": "${oc.env:HOME}"})
    assert load_guard(folder).note == "${oc.env:HOME}"

    edit_json("tiny/config.json", attn_implementation="some/kernel")
    rewrite(folder, model | {"model": model["model"] | {"sha256": digests(Checkpoint("tiny"))}})
    assert "its config.json sets attn_implementation" in refusal(folder)


@pytest.mark.parametrize(
    "files",
    [
        {"model.safetensors": None, "pytorch_model.bin": {}},
        {"model.safetensors.index.json": {"weight_map": {"a": "other.bin"}}},
        {"config.json": {"text_config": {"_attn_implementation_internal": "some/kernel"}}},
        {"config.json": {"transformers_weights": "adapter_model.bin"}},
        {"adapter_config.json": {"r": 1}},
    ],
)
def test_a_checkpoint_that_leads_to_code_is_noticed(tmp_path, files):
    for name, content in ({"config.json": {"model_type": "bert"}, "model.safetensors": {}} | files).items():
        if content is not None:
            (tmp_path / name).write_text(json.dumps(content))
    assert len(list(ways_to_run_code(Checkpoint(str(tmp_path))))) == 1
