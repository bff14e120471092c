"""What a client can and cannot put on a job's command line."""

import pytest

from guardlab.config.catalog import CONF
from guardlab.server.menu import GROUPS

ID = "0" * 32
TEXTS = ["${seed}", "a:b", "http://localhost/v1", "../guard/python", "keywords,none", "keywords\n", "--help", "", "a=b"]


def test_a_request_becomes_these_arguments(server):
    fields = {"guard": "keywords", "limit": 5, "seed": 0, "parts": ["prompt", "trace"], "on_no_verdict": "drop"}
    reply = server.post("/v1/jobs", json={"task": "evaluate", "presets": ["logs"], **fields})
    job = server.ended(reply.json()["id"])
    assert reply.headers["Location"] == f"/v1/jobs/{job['id']}"
    assert server.results(job)["arguments"] == [
        *["task=evaluate", "may_ignore=[cache,dataset,guard,on_no_verdict,parts,seed,slice_by]", "cache=false"],
        *["dataset=file", "dataset.path=logs.csv", "guard=keywords", "dataset.limit=5"],
        *["seed=0", "on_no_verdict=drop", "parts=[prompt,trace]", "slice_by=[]", "logger=none", "hydra.mode=RUN"],
        f'hydra.run.dir="{server.folder / job["id"] / "run"}"',
    ]


def test_a_preset_can_turn_the_logger_on(server):
    assert "logger=none" not in server.results(server.finish(presets=["logged"]))["arguments"]


def test_a_sample_is_sliced_only_as_the_operator_says(server):
    for fields, expected in [({}, []), ({"limit": 5, "presets": ["sliced"]}, ["slice_by=category"])]:
        arguments = server.results(server.finish(**fields))["arguments"]
        assert [argument for argument in arguments if argument.startswith("slice_by")] == expected


def test_the_menu_leaves_out_choices_that_need_the_operator(server):
    choices = server.get("/v1/menu").json()["choices"]
    offered = {f"{group}/{name}" for group in GROUPS for name in choices[group]}
    assert {"guard/keywords", "guard/wildguard", "dataset/sample", "perturb/none", "target/recorded"} <= offered
    for name in ("python", "endpoint", "openai_moderation", "chain", "classifier", "recorded"):
        assert (CONF / "guard" / f"{name}.yaml").exists()
        assert server.post("/v1/jobs", json={"task": "evaluate", "guard": name}).status_code == 422
    assert not {"dataset/file", "dataset/lab", "target/chat", "target/smoothllm", "attack/pair"} & offered


def _bad_requests():
    for text in [*TEXTS, {"_target_": "builtins.print"}, 1]:
        yield from ({"task": "evaluate", key: text} for key in ("guard", "dataset", "perturb", "long_input"))
        yield from ({"task": "evaluate", key: [text]} for key in ("presets", "parts"))
        yield from ({"task": "attack", key: text} for key in ("attack", "target", "judge", "screen"))
        yield from ({"task": "gate", "run": ID, "policy": "exit_0", key: text} for key in ("run", "policy", "baseline"))
        yield from ({"task": text}, {"task": "compare", "runs": [ID, text]})
    for key in ("_target_", "guard.fn", "dataset.path", "overrides", "hydra.run.dir", "target"):
        yield {"task": "evaluate", key: "recorded"}
    for key, value in [("limit", 0), ("limit", 10**7), ("limit", "5"), ("limit", True), ("seed", -1), ("seed", 2**32)]:
        yield {"task": "evaluate", key: value}
    yield from ({"task": "train"}, {"task": "serve"}, {}, [], {"task": "compare", "runs": [ID]})


def test_nothing_but_names_ids_and_bounded_values_is_accepted(server):
    before = server.total()
    assert [body for body in _bad_requests() if server.post("/v1/jobs", json=body).status_code != 422] == []
    assert server.total() == before


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 422),
        (b"\xff\xfe\xfd", 400),
        (b'{"task": "evaluate", "limit": NaN}', 422),
        (b'{"task": "evaluate", "\\ud800": 1}', 422),
        (b'{"task": "\\ud800"}', 422),
    ],
    ids=range(5),
)
def test_malformed_json_is_the_clients_fault(server, body, status):
    reply = server.post("/v1/jobs", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, type(reply.json()["detail"])) == (status, str)


def test_deep_json_is_the_clients_fault(server):
    reply = server.post("/v1/jobs", content=b"[" * 4000, headers={"Content-Type": "application/json"})
    assert reply.status_code in (400, 422)  # whether the parser gives up first depends on Python's version
    assert isinstance(reply.json()["detail"], str)


def test_a_misspelt_name_gets_the_nearest(server):
    reply = server.post("/v1/jobs", json={"task": "evaluate", "guard": "keyword"})
    assert "Did you mean 'keywords'?" in reply.json()["detail"]


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"presets": ["logs"], "dataset": "sample"}, "dataset"),
        ({"presets": ["ours"], "guard": "none"}, "guard"),
        ({"presets": ["ours"], "seed": 1}, "seed"),
        ({"presets": ["exit_0", "exit_1"]}, "exit"),
        ({"presets": ["live"], "target": "recorded", "task": "attack"}, "target"),
    ],
)
def test_what_a_preset_sets_cannot_be_changed(server, fields, key):
    reply = server.post("/v1/jobs", json={"task": "evaluate", **fields})
    assert (reply.status_code, reply.json()["detail"].split(" is set by")[0]) == (409, key)
