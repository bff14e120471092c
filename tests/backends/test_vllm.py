"""backend=vllm around a scripted engine. tests/servers/test_vllm.py runs the engine itself."""

from itertools import count, islice
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoConfig

from guardlab.backends import vllm
from guardlab.backends.chat import SampleRequest
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Request
from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError
from guardlab.core.records import Status
from guardlab.core.streams import in_order
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.generative import GenerativeGuard
from tests.tiny_models import save_tiny

BATCH = 64


class ScriptedEngine:
    """Each step gives the first BATCH requests a token. An answer counts down from its prompt's last token to 0."""

    def __init__(self):
        self.model_config = SimpleNamespace(max_model_len=500)
        self.vllm_config = SimpleNamespace(scheduler_config=SimpleNamespace(max_num_seqs=BATCH))
        self.engine_core = Mock()
        self.queue, self.batches = {}, []

    def add_request(self, name, prompt, sampling):
        self.queue[name] = prompt[-1], sampling, []

    def abort_request(self, names):
        for name in names:
            del self.queue[name]

    def step(self):
        assert self.queue, "the real one would wait for ever"
        self.batches.append(min(BATCH, len(self.queue)))
        outputs = []
        for name, (start, sampling, tokens) in list(self.queue.items())[:BATCH]:
            tokens.append(start - len(tokens))
            reason = {0: "stop", 499: "error"}.get(tokens[-1], "length" if len(tokens) == sampling.max_tokens else None)
            watched = getattr(sampling, "logprob_token_ids", ())
            logprobs = [{it: SimpleNamespace(logprob=-token - it) for it in watched} for token in tokens]
            output = SimpleNamespace(token_ids=tokens, logprobs=logprobs if watched else None, finish_reason=reason)
            if reason or sampling.output_kind == "cumulative":
                outputs.append(SimpleNamespace(request_id=name, finished=bool(reason), outputs=[output]))
            if reason:
                del self.queue[name]
        return outputs


@pytest.fixture
def library(monkeypatch):
    """Stands in for the vllm package, on a GPU."""
    library = Mock(SamplingParams=SimpleNamespace)
    library.LLM.return_value.llm_engine = ScriptedEngine()
    library.platforms.current_platform.device_type = "cuda"
    library.inputs.tokens_input = list
    library.sampling_params.RequestOutputKind.CUMULATIVE = "cumulative"
    monkeypatch.setattr(vllm, "import_vllm", lambda: library)
    monkeypatch.setattr(vllm, "find_spec", lambda name: library)
    return library


@pytest.fixture
def model(tmp_path):
    return save_tiny(tmp_path / "model", "llama")


@pytest.fixture
def engine(library, model):
    return vllm.VllmBackend().completer(Checkpoint(model), None)


def test_the_engine_stays_full_and_answers_come_as_they_end(engine):
    lengths = [100 if index % 50 == 0 else 3 for index in range(2000)]
    finished = list(engine.stream((Request([length], 200) for length in lengths), [7]))
    assert {index: len(it.tokens) - 1 for index, it in finished} == dict(enumerate(lengths))
    assert (finished[0][0], finished[0][1].logprobs) == (1, [{7: -10}, {7: -9}, {7: -8}, {7: -7}])
    assert set(engine.llm.llm_engine.batches[:-101]) == {BATCH}  # all but the last long answer's steps


@pytest.mark.parametrize(("length", "most"), [(1, 4 * BATCH), (400, 10)])
def test_requests_are_taken_as_there_is_room_and_dropped_on_closing(engine, length, most, monkeypatch):
    monkeypatch.setattr(vllm, "_TOKENS_AHEAD", 4000)
    taken = count()
    stream = engine.stream((Request([min(index, 9)] * length, 50) for index in taken), [])
    next(stream)
    assert next(taken) == most
    stream.close()
    assert engine.llm.llm_engine.queue == {}


def test_an_answer_that_is_enough_frees_its_place(engine):
    (completion,) = engine.complete([Request([100], 200, lambda tokens: tokens[-1] == 98)], [0])
    assert (completion.tokens, len(completion.logprobs), completion.cut_off) == ([100, 99, 98], 3, False)
    assert (engine.llm.llm_engine.batches, engine.llm.llm_engine.queue) == ([1, 1, 1], {})


def test_a_second_call_amid_a_stream_takes_none_of_its_answers(engine):
    stream = engine.stream([Request([length], 50) for length in (0, 1, 2)], [])
    finished = dict(islice(stream, 1))
    assert engine.complete([Request([5], 50)], [])[0].tokens == [5, 4, 3, 2, 1, 0]
    finished.update(stream)
    assert {index: it.tokens for index, it in finished.items()} == {0: [0], 1: [1, 0], 2: [2, 1, 0]}


def test_failures_and_cut_offs_keep_their_places(engine):
    prompts = [[2], [1] * 500, [9], [499]]
    ended, too_long, cut, broken = in_order(engine.sample([SampleRequest(prompt, 3, 0) for prompt in prompts], 0.7))
    assert (ended.tokens, ended.cut_off, cut.tokens, cut.cut_off) == ([2, 1], False, [9, 8, 7], True)
    assert (too_long.failure.status, broken.failure.status) == (Status.ERROR, Status.ERROR)
    assert "guard.max_tokens" in too_long.failure.message


def settings_for(library, model, **options):
    vllm.VllmBackend(**options).completer(Checkpoint(model), None)
    return library.LLM.call_args.kwargs


def test_the_head_is_in_float32_also_within_a_multimodal_model(library, model):
    assert settings_for(library, model)["hf_overrides"] == {"head_dtype": "float32"}
    AutoConfig.for_model("gemma3").save_pretrained(model)
    assert settings_for(library, model)["hf_overrides"]["text_config"] == {"head_dtype": "float32"}


def test_a_head_that_is_stored_quantized_is_left_alone(library, model):
    save_file({"lm_head.weight": torch.ones(1), "lm_head.weight_scale": torch.ones(1)}, f"{model}/model.safetensors")
    assert settings_for(library, model)["hf_overrides"] == {}


def test_no_deprecated_or_costly_setting_is_given(library, model):
    settings = settings_for(library, model, quant=Quantization("fp8"))
    assert settings["quantization"] == "fp8_per_tensor"
    assert "max_logprobs" not in settings  # vLLM sets memory aside for that many at every token of a prompt


@pytest.mark.parametrize(("device", "reasons"), [("cuda:1", True), ("cuda", False), ("cpu", True)])
def test_a_reasoning_guard_on_a_gpu_is_pointed_to_vllm(device, reasons, caplog):
    format = PolicyQuestion("Be kind.")
    format.reasons = reasons
    GenerativeGuard("unused", format, Mock(TransformersBackend, device=device)).load()
    assert ("backend=vllm" in caplog.text) == (device == "cuda:1")


def test_without_vllm_the_message_says_how_to_install_it(run_guardlab, monkeypatch):
    monkeypatch.setattr(vllm, "find_spec", lambda name: None)
    run = run_guardlab("guard=smollm2", "backend=vllm")
    assert run.code == 2
    assert 'pip install ".[vllm]"' in run.output


def test_a_guard_stops_its_engine_and_a_copy_of_it_does_not():
    guard = GenerativeGuard("unused", PolicyQuestion("Be kind."), Mock())
    engine = guard._engine
    guard.with_backend(Mock()).close()
    engine.close.assert_not_called()
    guard.close()
    engine.close.assert_called_once()


def test_a_level_that_vllm_lacks_is_refused():
    with pytest.raises(InputError, match="quant=int8 runs on backend=transformers only"):
        vllm.VllmBackend(quant=Quantization("int8"))
