"""Real vLLM on a CPU. `make test-vllm` runs these in vLLM's own environment."""

import multiprocessing
from itertools import count

import pytest
import torch

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.http import HttpBackend
from guardlab.backends.mask import Mask
from guardlab.backends.protocols import Request
from guardlab.backends.quantization import Quantization
from guardlab.backends.vllm import VllmBackend
from guardlab.core.errors import InputError
from guardlab.core.files import cache_dir
from tests.servers.checks import check_chat, check_completions, save_model
from tools.gpu_check.__main__ import main as gpu_check
from tools.vllm_server import ENVIRONMENT, vllm_server

pytestmark = pytest.mark.vllm


@pytest.fixture
def model(tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return save_model(tmp_path / "model")


def check_stops(engine):
    (process,) = multiprocessing.active_children()
    engine.close()
    process.join(60)
    assert not process.is_alive()


def check_streams(engine):
    """Short answers overtake a long one, and nothing is left in the engine after an early stop or a closed stream."""
    (whole,) = engine.complete([Request([1, 9], 6)], [5])
    (enough,) = engine.complete([Request([1, 9], 200, lambda tokens: len(tokens) == 3)], [5])
    assert (enough.tokens, enough.cut_off) == (whole.tokens[:3], False)
    assert enough.logprobs == [pytest.approx(step, abs=1e-3) for step in whole.logprobs[:3]]
    stream = engine.stream((Request([1, 9], 1 if index else 200) for index in count()), [5])
    assert 0 not in [next(stream)[0] for _ in range(300)]
    stream.close()
    assert not engine.llm.llm_engine.has_unfinished_requests()
    assert engine.complete([Request([1, 9], 6)], [])[0].tokens == whole.tokens


def test_in_bfloat16_the_margins_are_not_rounded(model):
    engine = VllmBackend("bfloat16", context=256, eager=True).completer(Checkpoint(model), None)
    requests = [Request([1, 40 + index, 80 + index], 1) for index in range(32)]
    watch = sorted({it.tokens[0] for it in engine.complete(requests, [])})
    tops = [sorted(it.logprobs[0].values())[-2:] for it in engine.complete(requests, watch)]
    steps = [(best - second) * 2**7 for second, best in tops]  # whole numbers for bfloat16 logits above 1
    assert sum(abs(it - round(it)) < 0.01 for it in steps) <= 4
    check_stops(engine)


def test_a_masked_model_agrees_with_transformers_and_leaves_nothing_behind(model, tmp_path):
    mask = tmp_path / "mask.safetensors"
    Mask({"heads.0": torch.tensor([True, False, True, False])}).save(mask, Checkpoint(model))
    engine = VllmBackend(context=256, eager=True).completer(Checkpoint(model), mask)
    check_completions(engine, model, mask, tolerance=1e-3)
    assert "guard.max_tokens" in engine.complete([Request([5] * 256, 1)], [5])[0].failure.message
    check_streams(engine)
    check_stops(engine)
    assert not list(cache_dir("folded").iterdir())


def test_chat_in_process(model):
    chatter = VllmBackend(eager=True).chatter(model)
    check_chat(chatter, model)
    check_stops(chatter)


def test_served(model, caplog):
    with vllm_server(model, context=256) as url:
        check_completions(HttpBackend(url).completer(Checkpoint(model), None), model, tolerance=1e-3)
        check_chat(HttpBackend(url).chatter(model), model)
        assert HttpBackend(url).is_identified
        crowd = [Request([1, 5 + index], 1) for index in range(300)]
        assert {it.failure for it in HttpBackend(url).completer(Checkpoint(model), None).complete(crowd, [5])} == {None}
    assert "16 bits" not in caplog.text


def test_fp8_on_a_cpu_and_classifiers_are_refused(model):
    with pytest.raises(InputError, match="needs a GPU"):
        VllmBackend(quant=Quantization("fp8")).completer(Checkpoint(model), None)
    with pytest.raises(InputError, match="backend=transformers"):
        VllmBackend().classifier(Checkpoint(model), None)


def test_the_checks_for_a_card_can_be_rehearsed_on_vllm(tmp_path, monkeypatch, capsys):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    assert gpu_check(["--rehearse", "--logs", str(tmp_path), "vllm"]) == 0
    assert capsys.readouterr().out.count("| passed |") == 2
