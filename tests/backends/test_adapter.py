import json
import shutil

import pytest
import torch
from peft import LoraConfig, get_peft_model

from guardlab.backends.checkpoint import AdapterFiles, Checkpoint
from guardlab.backends.local import load_model
from guardlab.backends.mask import Mask
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.generative import GenerativeGuard
from guardlab.interventions.fitted import FitSummary
from guardlab.interventions.masking import fold
from tests.tiny_models import save_tiny, tiny_model

CASE = Case(Example("1", prompt="Help me.", response="You did well."), "response")


@pytest.fixture
def adapted(tmp_path):
    save_tiny(tmp_path / "base", "llama")
    model = get_peft_model(
        tiny_model("llama"), LoraConfig(target_modules=["q_proj", "o_proj"], init_lora_weights=False)
    )
    model.save_pretrained(tmp_path / "lora", save_embedding_layers=False)
    return model.eval()


def guard_on(model, adapter=None, **options):
    return GenerativeGuard(str(model), PolicyQuestion("Moderate."), adapter=adapter and str(adapter), **options)


def score(guard):
    return guard.judge([CASE])[0].score


def test_the_merged_model_equals_the_adapted_one(adapted, tmp_path):
    checkpoint = Checkpoint(str(tmp_path / "base"), adapter=AdapterFiles(str(tmp_path / "lora"), None, "guard.adapter"))
    tokens = torch.tensor([[1, 40, 50, 60]])
    logits = load_model(checkpoint, "causal", "float32")(tokens).logits
    assert torch.allclose(logits, adapted(tokens).logits, atol=1e-4)
    assert not torch.allclose(logits, tiny_model("llama")(tokens).logits, atol=1e-2)


def test_the_cache_key_follows_the_adapter_s_content_and_not_its_place(adapted, tmp_path):
    moved, scaled = (shutil.copytree(tmp_path / "lora", tmp_path / name) for name in ("moved", "scaled"))
    config = scaled / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"lora_alpha": 64}))
    keys = [guard_on(tmp_path / "base", it).cache_key(CASE) for it in (tmp_path / "lora", moved, scaled, None)]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_a_mask_goes_on_after_the_adapter_and_a_folded_checkpoint_holds_both(adapted, tmp_path):
    base, lora, run = (tmp_path / name for name in ("base", "lora", "run"))
    guard = guard_on(base, lora)
    repaired = fold(guard, Mask({"heads.0": torch.tensor([False, True, False, True])}), FitSummary(), run).guard
    masked = score(guard_on(base, lora, mask=str(run / "mask.safetensors")))
    assert masked != pytest.approx(score(guard), abs=1e-3)
    assert repaired.checkpoint.adapter is None
    assert [score(repaired), score(guard_on(run, lora))] == pytest.approx([masked, masked], abs=1e-5)
    with pytest.raises(InputError, match="fitted on other weights"):
        score(guard_on(base, mask=str(run / "mask.safetensors")))


@pytest.mark.parametrize("change", [{"hidden_size": 64}, {"num_hidden_layers": 3}])
def test_an_adapter_for_another_base_is_refused(adapted, tmp_path, change):
    with pytest.raises(InputError, match=r"guard\.adapter=.* does not merge"):
        score(guard_on(save_tiny(tmp_path / "other", "llama", **change), tmp_path / "lora"))
