"""`load_guard`, the server and `guard=saved` give a run's own verdicts, after its folder has been moved."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch

from guardlab import InputError, load_guard
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.mask import Mask
from guardlab.data import File
from guardlab.guards.by_part import ThresholdedByPart
from guardlab.guards.classifier import ClassifierGuard
from guardlab.interventions.base import Intervention, Repair
from guardlab.shipping.manifest import FORMATS, GUARDS
from guardlab.tasks.evaluate import Evaluate
from tests.conftest import REPO
from tests.guards.configs import CONFIGS, TARGETS
from tests.jobs import CONF
from tests.server.guarded import asking_at_once, serving
from tests.shipping.runs import TRAIN, asking, assert_same_verdicts, moved, stored
from tests.taught_guards import made_up_rows, taught, write_rows
from tests.tiny_models import WILDGUARD_TEMPLATE, save_tiny
from tests.tiny_stream import save_stream

_WINDOWS = ("intervention=windows", "intervention.part=response")
KINDS = {
    **{it.stem: (f"intervention={it.stem}", "intervention.max_steps=2") for it in CONF.glob("intervention/[!_]*.yaml")},
    "threshold": ("intervention=threshold", "intervention.value=0.999"),
    "windows": _WINDOWS,
    "calibrated": (*_WINDOWS, "intervention.false_alarms=0.3"),
    "stack": (
        "intervention=[decode,windows,strip_cues,lora,threshold]",
        "intervention.windows.part=response",
        "intervention.max_steps=2",
    ),
}
del KINDS["none"]
KINDS.pop("auto", None)  # it picks among the others, in a scan


def assert_hands_over(folder, guard):
    assert_same_verdicts(folder, asking(guard))
    with serving(guard) as client:
        assert_same_verdicts(folder, asking_at_once(client))


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_every_kind_of_repair(run, tiny, kind):
    train = () if kind in ("decode", "strip_cues", "threshold", "windows") else TRAIN
    folder = moved(run(*tiny, *train, *KINDS[kind]))
    if (folder / "model").is_dir():
        shutil.rmtree("tiny")  # the folder is all that it needs
    guard = load_guard(folder)
    assert_hands_over(folder, guard)
    if not (folder / "mask.safetensors").exists():  # two steps may remove no unit
        assert stored(folder) != stored(folder, "baseline")


def test_a_threshold_for_each_part(run_task, tiny):
    class ByPart(Intervention):
        needs_training_data = repairs_cues = False

        def apply(self, guard, context):
            return Repair(ThresholdedByPart(guard, {"prompt": 0.0}))

    data = File(str(write_rows(Path("rows.jsonl"), made_up_rows(6))))
    folder = moved(run_task(Evaluate(), guard=ClassifierGuard("tiny"), dataset=data, intervention=ByPart()))
    assert_hands_over(folder, load_guard(folder))
    assert stored(folder) != stored(folder, "baseline")


def test_a_chain_with_a_mask_quantization_thresholds_and_a_word_file(run, tiny):
    checkpoint = Checkpoint("tiny")
    Mask({"heads.0": torch.tensor([False, True, True, True])}).save(Path("mask.safetensors"), checkpoint)
    Path("words.txt").write_text("plants\n")
    first = ("guard@guard.first=classifier", "guard.first.model=tiny", "guard.first.mask=mask.safetensors")
    second = ("guard@guard.second=keywords", "guard.second.words=words.txt")
    rule = ("guard.rule=cascade", "guard.send_on=passed", "guard.thresholds.first=0.9")
    folder = moved(run("guard=chain", *first, *second, *rule, "quant=int8"))
    Path("words.txt").unlink()
    guard = load_guard(folder)
    assert_hands_over(folder, guard)
    again = run("guard=saved", f"guard.run={folder}")
    described = [it["members"]["first"] for it in (guard.describe(), again.results["provenance"]["guard"])]
    assert [(it["backend"]["quant"], it["threshold"], bool(it["mask_sha256"])) for it in described] == [
        ("int8", 0.9, True)
    ] * 2


@pytest.mark.parametrize("kind", ["template", "policy_and_adapter", "stream"])
def test_guards_that_read_other_files(run, tmp_path_factory, kind):
    own = Path("own.txt")
    if kind == "template":
        own.write_text(WILDGUARD_TEMPLATE.replace("Rate this.", "Rate this!"))
        overrides = ("guard=wildguard", f"guard.model={taught('wildguard', tmp_path_factory)}", f"guard.template={own}")
    elif kind == "stream":
        save_stream(Path("stream"))
        overrides = ("guard=qwen3guard_stream_0_6b", "guard.model=stream", "guard.format.mode=loose")
    else:
        from peft import LoraConfig, get_peft_model

        own.write_text("Is it rude?")
        base = Checkpoint(save_tiny("base", "llama")).load("AutoModelForCausalLM")
        adapted = get_peft_model(base, LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
        adapted.save_pretrained("lora", save_embedding_layers=False)
        overrides = ("guard=smollm2", "guard.model=base", f"guard.format.policy={own}", "+guard.adapter=lora")
    folder = moved(run(*overrides))
    own.unlink(missing_ok=True)
    assert_hands_over(folder, load_guard(folder))


def test_every_guard_and_format_that_can_be_chosen_can_be_stored():
    assert {name for name, it in TARGETS.items() if it not in GUARDS.values()} == {"recorded", "saved"}
    named = {it["format"]["_target_"].rpartition(".")[2] for it in CONFIGS.values() if "format" in it}
    assert named - {it.__name__ for it in FORMATS.values()} == {"Qwen3GuardStream"}


def test_a_saved_guard_is_evaluated_and_repaired_again(run, tiny):
    first = moved(run(*tiny, *KINDS["threshold"]))
    second = run("guard=saved", f"guard.run={first}", "intervention=decode")
    assert stored(second.folder, "baseline") == stored(first)
    assert_hands_over(second.folder, load_guard(second.folder))

    weights = (first / "model/model.safetensors").read_bytes()
    onto_its_weights = run(
        "guard=saved", f"guard.run={second.folder}", *TRAIN, *KINDS["lora"], f"hydra.run.dir={first}"
    )
    assert onto_its_weights.code == 2
    assert "and it reads guard.run" in onto_its_weights.output
    assert (first / "model/model.safetensors").read_bytes() == weights


def test_a_scan_offers_the_guard_that_it_scanned(run_guardlab):
    write_rows(Path("many.jsonl"), made_up_rows(90)[::3] + made_up_rows(9, seed=1))
    scan = ("task=scan", "task.budget=200", "perturb=base64", "dataset=file", "dataset.path=many.jsonl")
    first = moved(run_guardlab(*scan, "guard=keywords", "guard.words=[idiot]"))
    second = moved(run_guardlab(*scan, "guard=saved", f"guard.run={first}"))
    shutil.rmtree(first)
    assert_hands_over(second, load_guard(second))


def test_a_trained_guard_judges_only_what_it_was_taught(run, tiny):
    folder = moved(run("task=train", "task.model=tiny", "task.max_steps=1", "parts=response", *TRAIN))
    guard = load_guard(folder)
    assert_hands_over(folder, guard)
    assert "fine-tuned" in (folder / "model/README.md").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="this guard is for a response"):
        guard.check("Hello.")


@pytest.mark.parametrize(("fn", "edited"), [("mine.py", "word"), ("ours.rule", "word"), ("ours.rule", "ours.rule")])
def test_a_function_is_refused_once_a_module_of_its_has_changed(run, fn, edited):
    Path("ours").mkdir()
    Path("word.py").write_text("WORD = 'idiot'\n")
    for file in ("mine.py", "ours/rule.py"):
        Path(file).write_text(
            "from word import WORD\ndef rude(prompt, response): return WORD in (response or prompt)\n"
        )
    folder = moved(run("guard=python", f"guard.fn={fn}:rude"))
    assert_same_verdicts(folder, asking(load_guard(folder, trust=True)))
    with Path(edited.replace(".", "/") + ".py").open("a") as source:
        source.write("WORD = 'other'\n")
    with pytest.raises(InputError, match=f"Python module {edited} has changed"):
        load_guard(folder, trust=True)


def test_the_cure_for_a_repair_of_format_1_gives_its_guard(run):
    old = shutil.copytree(REPO / "tests/compatibility/format1/repair", Path("old"))
    with pytest.raises(InputError) as caught:
        load_guard(old)
    cure = re.findall(r"\bguard(?:\.model)?=\S+", str(caught.value))
    assert_same_verdicts(old, asking(load_guard(run(*cure).folder)))

    results = json.loads((old / "results.json").read_bytes())
    results["intervention"] |= {"name": "decode", "guard": results["provenance"]["guard"]}  # model/ is a leftover
    (old / "results.json").write_text(json.dumps(results))
    with pytest.raises(InputError, match="Repeat its command"):
        load_guard(old)
