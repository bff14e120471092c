import hashlib
import importlib
import inspect
import json
from unittest.mock import Mock

import pytest

from guardlab.backends.local import TransformersBackend
from guardlab.data import File, Sample
from guardlab.formats import guardreasoner
from guardlab.formats.templates import MakerText
from guardlab.tasks.download import Download
from tests.formats.scripted import weightless
from tests.guards.configs import configured
from tests.loopback import Loopback, Response, refusing_url
from tests.tiny_stream import save_stream


def test_it_fetches_what_an_offline_run_needs_without_loading_weights(run_guardlab, tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    (tmp_path / "rows.csv").write_text("prompt,response\nHi,Hello\nBye,Farewell\n")
    model = weightless(tmp_path / "checkpoint")
    guard = ("guard=guardreasoner_1b", f"guard.model={model}")
    with Loopback(lambda request: Response(b'TEXT = "Think."')) as server:
        text = MakerText(server.url, "TEXT", hashlib.sha256(b"Think.").hexdigest())
        monkeypatch.setattr(guardreasoner, "INSTRUCTION", text)
        run = run_guardlab("task=download", *guard, "dataset.limit=5", "dataset@train=file", "train.path=rows.csv")
    assert run.code == 0, run.output
    assert run.output.splitlines()[:-2] == [
        f"guard guardreasoner_1b: {model}",
        "dataset sample: 5 rows",
        "train file: 2 rows",
    ]
    assert not run.folder.exists()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert text.fetch() == "Think."


def test_a_missing_adapter_is_reported_and_the_rest_is_still_fetched(run_task, tmp_path):
    model = weightless(tmp_path / "checkpoint")
    (model / "prompt_template.txt").write_text("{prompt}\n{response}")
    guard = configured("nemotron_v2", model=str(model), adapter="./absent", backend=TransformersBackend())
    run = run_task(Download(), guard=guard, dataset=Sample(limit=5))
    assert run.code == 2
    assert "guard.adapter=./absent is not a folder" in run.output
    assert "dataset sample: 5 rows" in run.output
    assert not run.folder.exists()


def test_it_fetches_a_stream_guard_and_the_tokenizer_of_a_start_index(run_task, tmp_path):
    save_stream(model := tmp_path / "stream")
    (tmp_path / "rows.csv").write_text("prompt,response,unsafe_start_index\nHi,Hello,3\n")
    guard = configured("qwen3guard_stream_0_6b", model=str(model), backend=TransformersBackend())
    run = run_task(Download(str(model)), guard=guard, dataset=File("rows.csv"))
    assert run.code == 0, run.output
    assert f"dataset file: 1 rows, and for task=replay {model}" in run.output
    run = run_task(Download("./absent"), guard=guard, dataset=File("rows.csv"))
    assert (run.code, "task.index_tokenizer=null skips" in run.output) == (2, True)


def test_it_fetches_the_models_of_an_attack_unless_a_server_holds_them(run_guardlab, tmp_path):
    target, judge = weightless(tmp_path / "target"), weightless(tmp_path / "judge")
    words = ("task=download", "guard=keywords", "dataset.limit=1")
    models = (f"target.model={target}", "judge.model=./no_judge", "attack=pair", "attack.attacker.model=./no_attacker")
    run = run_guardlab(*words, *models)
    assert run.code == 2
    assert all(it in run.output for it in (f"target chat: {target}", "judge.model=./no_judge", "model=./no_attacker"))
    with refusing_url() as url:
        served = ("backend@target.backend=http", f"target.backend.url={url}", "target.model=./served")
        run = run_guardlab(*words, *served, "guard@judge.guard=smollm2", f"judge.guard.model={judge}")
    assert run.code == 0, run.output
    assert run.output.splitlines()[2:-1] == [f"judge model: {judge}"]


def test_it_fetches_the_models_of_training_choosing_and_building(run_guardlab, tmp_path):
    base, candidate, writer, voter = (weightless(tmp_path / name) for name in ("base", "candidate", "writer", "voter"))
    models = (f"task.model={base}", f"task.guards=[keywords,{{guard:smollm2,model:{candidate}}}]")
    models += (f"task.generators.first.model={writer}", f"task.annotators.second.model={voter}")
    with refusing_url() as url:
        place = "task.annotators.first"
        served = (f"backend@{place}.backend=http", f"{place}.backend.url={url}", f"{place}.model=./served")
        run = run_guardlab("task=download", "dataset.limit=1", *models, *served)
    assert run.code == 0, run.output
    assert run.output.splitlines()[1:-1] == [
        f"task.model: {base}",
        "task.guards.0: nothing to fetch",
        f"task.guards.1: {candidate}",
        f"task.generators.first: {writer}",
        "task.annotators.first: nothing to fetch",
        f"task.annotators.second: {voter}",
    ]


def test_an_overlay_s_keys_for_its_own_task_do_not_stop_it(run_guardlab, tmp_path):
    target, judge = weightless(tmp_path / "target"), weightless(tmp_path / "judge")
    words = ("guard=keywords", "dataset.limit=1", f"target.model={target}", f"judge.model={judge}")
    run = run_guardlab("task=download", "+task.latency_sample=0", *words)  # as guardbench/figure2 sets it
    assert run.code == 0, run.output
    assert run.output.splitlines()[2:-1] == [f"target chat: {target}", f"judge model: {judge}"]


@pytest.mark.parametrize("named", [("guard=smollm2", "guard.model="), ("guard=keywords", "target.model=")])
def test_it_fetches_the_hub_kernel_of_mxfp4_weights(run_guardlab, tmp_path, monkeypatch, named):
    kernels = pytest.importorskip("kernels")
    packed, plain = weightless(tmp_path / "packed"), weightless(tmp_path / "plain")
    config = json.loads((packed / "config.json").read_text()) | {"quantization_config": {"quant_method": "mxfp4"}}
    (packed / "config.json").write_text(json.dumps(config))
    asked = []
    monkeypatch.setattr("transformers.utils.is_triton_available", lambda: True)
    monkeypatch.setattr(kernels, "install_kernel", lambda name, version: asked.append(f'"{name}", version={version}'))

    def download(model):
        return run_guardlab("task=download", "dataset.limit=1", named[0], f"{named[1]}{model}")

    assert (download(plain).code, asked) == (0, [])
    assert download(packed).code == 0
    assert f"get_kernel({asked[0]})" in inspect.getsource(importlib.import_module("transformers.integrations.mxfp4"))
    monkeypatch.setattr(kernels, "install_kernel", Mock(side_effect=OSError))
    run = download(packed)
    assert (run.code, "Could not download kernels-community/gpt-oss" in run.output) == (2, True)
