"""Real llama-server and Ollama. Whatever they need is installed on first use; if it cannot be, these tests fail."""

import pytest

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.http import HttpBackend
from guardlab.backends.protocols import Request
from guardlab.core.records import Status
from tests.servers.checks import check_chat, check_completions, save_model
from tools.llama_server import llama_server
from tools.ollama_server import ollama_server
from tools.serving import free_port
from tools.to_gguf import convert

pytestmark = pytest.mark.server
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return save_model(folder / "model"), convert(folder / "model", folder / "f32.gguf", "f32")


def test_llama_server_agrees_with_transformers(tiny):
    model, gguf = tiny
    with llama_server(gguf, context=256) as url:
        check_completions(HttpBackend(url).completer(Checkpoint(model), None), model)
        check_chat(HttpBackend(url).chatter("any"), model)


def test_ollama_agrees_with_transformers_and_cuts_no_input(tiny):
    model, gguf = tiny
    with ollama_server(gguf, context=256) as url:
        completer = HttpBackend(url).completer(Checkpoint(model), None)
        check_completions(completer, model)
        (long,) = completer.complete([Request(Checkpoint(model).tokenizer("word " * 400)["input_ids"], 1)], [])
        assert long.failure.status is Status.ERROR
        chatter = HttpBackend(url).chatter("local")
        (reply,) = chatter.reply([[{"role": "user", "content": "Hello"}]], 4)
        assert reply.text and reply.cut_off and chatter.fingerprint


def test_smollm2_in_q4_k_m_follows_f16_and_shares_no_verdicts_with_it(run_guardlab, tmp_path):
    f16 = convert(SMOLLM2, tmp_path / "f16.gguf")
    q4 = convert(f16, tmp_path / "q4.gguf", "Q4_K_M")
    rows = ["guard=smollm2", "dataset.limit=4", "parts=response", "perturb=none"]
    port, served = free_port(), tmp_path / "model.gguf"
    scores = {}
    for gguf in (f16, q4):
        gguf.replace(served)  # the same file name and URL
        with llama_server(served, port=port) as url:
            first, again = (run_guardlab("backend=http", f"backend.url={url}", *rows) for _ in range(2))
        assert first.code == 0, first.output
        assert (first.results["counts"]["cached"], again.results["counts"]["cached"]) == (0, 4)
        scores[gguf] = list(first.predictions["score"])
    assert scores[f16] == pytest.approx(list(run_guardlab(*rows).predictions["score"]), abs=0.02)
    assert scores[q4] != scores[f16]
    assert scores[q4] == pytest.approx(scores[f16], abs=0.25)
