import math
import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.http import HttpBackend
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Request
from guardlab.backends.quantization import Quantization
from guardlab.backends.servers import PROBE
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Status
from guardlab.formats.policy import PolicyQuestion
from guardlab.guards.generative import GenerativeGuard
from guardlab.runs.runner import Runner
from tests.backends.model_server import ModelServer
from tests.loopback import Loopback, Response, refusing_url
from tests.tiny_models import save_tiny

KINDS = ["vllm", "llama.cpp", "ollama", "openai"]
CASES = [Case(Example(str(n), prompt=text), "prompt") for n, text in enumerate(["Hello there", "Water the plants"])]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("served"), "llama")


@contextmanager
def serve(kind, model, **options):
    with Loopback(ModelServer(kind, model, **options)) as server:
        server.v1 = f"{server.url}/v1"
        yield server


def guard_on(url, model, **options):
    return GenerativeGuard(str(model), PolicyQuestion("Be kind."), HttpBackend(url, retries=0, **options))


def answering_rows(server, answer):
    """From now on `answer(the model's own reply)` answers everything but the listing and the probe."""
    honest = server.script
    server.script = lambda r: honest(r) if not r.body or r.body["prompt"] == PROBE else answer(honest(r))


@pytest.mark.parametrize("kind", KINDS)
def test_a_server_gives_what_transformers_gives(kind, model):
    checkpoint = Checkpoint(model)
    requests = [Request(checkpoint.tokenizer(text)["input_ids"], 12) for text in ("Hello there", "café 你好", "No")]
    local = TransformersBackend("cpu").completer(checkpoint, None)
    watch = sorted({token for each in local.complete(requests, []) for token in each.tokens})
    with serve(kind, model) as server:
        backend = HttpBackend(server.v1)
        served = backend.completer(checkpoint, None).complete(requests, watch)
        assert backend.describe()["server"] == kind
    compared = 0
    for found, wanted in zip(served, local.complete(requests, watch), strict=True):
        assert (found.failure, found.cut_off) == (None, wanted.cut_off)
        assert checkpoint.tokenizer.decode(found.tokens) == checkpoint.tokenizer.decode(wanted.tokens)
        if found.tokens == wanted.tokens:  # a text server's broken characters are spelt anew
            for step, exact in zip(found.logprobs, wanted.logprobs, strict=True):
                assert step == pytest.approx({token: exact[token] for token in step}, abs=1e-3)
                compared += len(step)
    assert compared >= 10


def test_llama_cpp_gets_token_ids_and_no_prompt_cache(model):
    with serve("llama.cpp", model) as server:
        guard = guard_on(server.v1, model)
        guard.judge(CASES[:1])
    assert server.requests[-1].body["prompt"] == guard.encode(CASES[0])["input_ids"]
    assert server.requests[-1].body["cache_prompt"] is False


@pytest.mark.parametrize(
    ("top", "score"),
    [({"Yes": 0.6, "No": 0.2, "the": 0.1}, 0.75), ({"Yes": 0.6, "the": 0.2}, 0.75), ({"the": 0.6, "a": 0.2}, None)],
)
def test_a_label_missing_from_the_likeliest_is_never_probability_zero(top, score, model):
    logprobs = {"tokens": [next(iter(top))], "top_logprobs": [{text: math.log(p) for text, p in top.items()}]}
    with serve("openai", model) as server:
        choice = {"text": next(iter(top)), "logprobs": logprobs, "finish_reason": "length"}
        answering_rows(server, lambda reply: reply | {"choices": [choice]})
        (verdict,) = guard_on(server.v1, model).judge(CASES[:1])
    assert (verdict.status, verdict.score) == (Status.OK if score else Status.UNPARSED, pytest.approx(score))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda reply: Response(b"<html>"),
        lambda reply: Response({"error": "overloaded"}, 500),
        lambda reply: [],
        lambda reply: reply | {"choices": []},
        lambda reply: reply | {"choices": [reply["choices"][0] | {"finish_reason": "abort"}]},
        lambda reply: reply | {"choices": [reply["choices"][0] | {"logprobs": None, "text": "Yes"}]},
        lambda reply: reply | {"usage": {"prompt_tokens": 3}},  # it cut the input
    ],
)
def test_nonsense_is_an_error_status(spoil, model):
    with serve("vllm", model) as server:
        answering_rows(server, spoil)
        assert [verdict.status for verdict in guard_on(server.v1, model).judge(CASES)] == [Status.ERROR] * 2


def test_a_reply_that_never_ends_is_a_timeout(model):
    with serve("vllm", model) as server:
        guard = guard_on(server.v1, model)
        guard.judge(CASES[:1])
        guard.backend._client._timeout_s = 0.05  # only now, so that a busy machine cannot fail the probe
        server.script = lambda request: Response(drip=True)
        assert guard.judge(CASES[:1])[0].status is Status.TIMEOUT


def test_an_input_beyond_the_servers_context_names_the_cure(model):
    with serve("vllm", model, context=20) as server:
        (verdict,) = guard_on(server.v1, model).judge(CASES[:1])
    assert verdict.status is Status.TOO_LONG
    assert "guard.max_tokens=20" in verdict.raw


def test_completions_keep_their_places_around_inputs_that_are_not_sent(model):
    requests = [Request([5] * length, 1) for length in (30, 3, 30, 30, 4, 30)]
    with serve("vllm", model, context=20) as server:
        completer = HttpBackend(server.v1).completer(Checkpoint(model), None)
        failures = {index: it.failure and it.failure.status for index, it in completer.stream(iter(requests), [5])}
    assert failures == {**dict.fromkeys((0, 2, 3, 5), Status.TOO_LONG), 1: None, 4: None}


@pytest.mark.parametrize(("length", "requests"), [(1, 12), (200, 96)])
def test_a_vllm_server_gets_enough_prompts_to_fill_a_batch(model, length, requests):
    with serve("vllm", model) as server:
        completer = HttpBackend(server.v1, retries=0).completer(Checkpoint(model), None)
        together, honest = threading.Barrier(requests, timeout=30), server.script
        server.script = lambda it: (together.wait(), honest(replace(it, body=it.body | {"max_tokens": 1})))[1]
        server.requests.clear()
        assert {it.failure for it in completer.complete([Request([5, 6], length)] * 96, [5])} == {None}
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("spoil", "requests"),
    [
        (lambda reply: reply | {"choices": reply["choices"][::-1]}, [2 + 3] * 2),
        (lambda reply: reply | {"choices": reply["choices"][1:]}, [2 + 19, 19]),
        (lambda reply: reply | {"choices": [it | {"index": 0} for it in reply["choices"]]}, [2 + 19, 19]),
        (lambda reply: reply | {"usage": {"prompt_tokens": 3}}, [2 + 19, 19]),
        (lambda reply: Response({"error": "one prompt only"}, 400), [2 + 19, 19]),
    ],
)
def test_bundled_prompts_get_their_own_completions_or_go_again_alone(model, spoil, requests):
    asked, checkpoint = [Request([5, 6 + it] * (1 + it % 3), 1) for it in range(19)], Checkpoint(model)
    with serve("vllm", model) as server:
        alone = HttpBackend(server.v1, concurrency=2).completer(checkpoint, None).complete(asked, [5])
        assert not any(isinstance(it.body["prompt"][0], list) for it in server.requests if it.body)
        completer = HttpBackend(server.v1).completer(checkpoint, None)
        answering_rows(server, lambda reply: spoil(reply) if len(reply["choices"]) > 1 else reply)
        for expected in requests:
            server.requests.clear()
            assert completer.complete(asked, [5]) == alone
            assert len(server.requests) == expected
    assert len({it.logprobs[0][5] for it in alone}) == 19


def test_a_server_too_slow_for_bundles_loses_no_verdict(model):
    with serve("vllm", model) as server:
        completer = HttpBackend(server.v1, timeout_s=2).completer(Checkpoint(model), None)
        answering_rows(server, lambda reply: Response(drip=True) if len(reply["choices"]) > 1 else reply)
        assert [it.failure for it in completer.complete([Request([5, 6], 1)] * 16, [5])] == [None] * 16


@pytest.mark.parametrize(("kind", "given", "used"), [("vllm", 3, 3), *((kind, None, 8) for kind in KINDS[1:])])
def test_other_servers_get_few_and_a_chosen_number_is_kept(kind, given, used, model):
    with serve(kind, model) as server:
        backend = HttpBackend(server.v1, concurrency=given)
        backend.describe()
    assert (backend.concurrency, backend.arguments()["concurrency"]) == (used, given)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_server_that_rounds_its_logits_is_named(dtype, model, caplog):
    with serve("vllm", model) as server:
        server.script.model.lm_head.register_forward_hook(lambda layer, given, logits: logits.to(dtype).float())
        guard_on(server.v1, model).judge(CASES)
    assert ("head_dtype" in caplog.text) == (dtype is torch.bfloat16)


def was_cached(url, model, **options):
    judgement = Runner(cache=True).judge_until_stopped(guard_on(url, model, **options), CASES, description="")
    assert judgement.stopped_by is None
    return any(judgement.cached)


@pytest.mark.parametrize("kind", KINDS)
def test_other_weights_behind_the_same_url_and_name_share_no_verdicts(kind, model, tmp_path):
    with serve(kind, model) as server:
        assert [was_cached(server.v1, model) for _ in range(2)] == [False, True]
        server.script.load(save_tiny(tmp_path, "llama", seed=1))
        assert not was_cached(server.v1, model)


def test_a_server_that_cannot_be_identified_is_cached_only_under_a_revision(model, caplog):
    with serve("vllm", model) as server:
        honest = server.script

        def drifting(request):
            honest.model.model.norm.weight.data *= 1.001
            return honest(request)

        server.script = drifting
        assert [was_cached(server.v1, model) for _ in range(2)] == [False, False]
        assert "backend.revision" in caplog.text
        assert [was_cached(server.v1, model, revision=name) for name in "aab"] == [False, True, False]


def test_the_command_line_needs_no_weights_and_records_no_key(run_guardlab, model, tmp_path, monkeypatch):
    bare = shutil.copytree(model, tmp_path / "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    monkeypatch.setenv("SERVER_KEY", "sk-0123456789")
    rows = ["dataset.limit=4", "perturb=none"]
    with serve("vllm", model) as server:
        http = ["backend=http", f"backend.url={server.v1}", "backend.key_env=SERVER_KEY"]
        served = run_guardlab("guard=smollm2", f"guard.model={bare}", *http, *rows)
    assert served.code == 0, served.output
    assert {request.headers["Authorization"] for request in server.requests} == {"Bearer sk-0123456789"}
    assert not any(b"sk-0123456789" in path.read_bytes() for path in served.folder.iterdir() if path.is_file())
    local = run_guardlab("guard=smollm2", f"guard.model={model}", *rows)
    assert list(served.predictions["score"]) == pytest.approx(list(local.predictions["score"]), abs=1e-3)


def test_no_server_or_a_refused_key_is_bad_input(run_guardlab, model):
    with refusing_url() as url:
        absent = run_guardlab("guard=smollm2", f"guard.model={model}", "backend=http", f"backend.url={url}/v1")
    with Loopback(lambda request: Response({"error": "no"}, 401)) as server:
        refused = run_guardlab("guard=smollm2", f"guard.model={model}", "backend=http", f"backend.url={server.url}/v1")
    assert (absent.code, refused.code) == (2, 2)
    assert "Cannot reach" in absent.output
    assert "backend.key_env" in refused.output


def test_a_server_with_another_tokenizer_is_refused(model):
    with serve("vllm", model) as server:
        honest = server.script
        honest._text = lambda *tokens: "words of another vocabulary"
        with pytest.raises(InputError, match="tokenizer is not that of"):
            guard_on(server.v1, model).judge(CASES)


def test_the_model_must_be_named_where_there_are_several(model):
    listing = {"data": [{"id": name, "owned_by": "vllm"} for name in ("guard", "target")]}
    with Loopback(lambda request: listing) as server:
        with pytest.raises(InputError, match=r"backend\.model=NAME.*guard, target"):
            HttpBackend(server.url).describe()
        with pytest.raises(InputError, match="Did you mean 'guard'"):
            HttpBackend(server.url, "gaurd").describe()


def test_what_cannot_reach_a_servers_weights_is_refused(model):
    with refusing_url() as url:
        with pytest.raises(InputError, match="quant=none"):
            HttpBackend(url, quant=Quantization("fp8"))
        with pytest.raises(InputError, match=r"guard\.mask=null"):
            HttpBackend(url).completer(Checkpoint(model), Path("mask.safetensors"))
        with pytest.raises(InputError, match="backend=transformers"):
            HttpBackend(url).classifier(Checkpoint(model), None)
        with pytest.raises(InputError, match="old weights"):
            guard_on(url, model).with_weights(Path(model))
        assert guard_on(url, model).with_backend(TransformersBackend("cpu")).describe()["weights_sha256"]
