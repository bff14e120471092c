"""task=attack against scripted chat servers."""

import json

import pytest
import yaml

from guardlab.attacks.base import Direct
from guardlab.attacks.judges import ContainsJudge, RecordedJudge
from guardlab.attacks.smoothllm import SmoothLLM
from guardlab.attacks.targets import ChatTarget
from guardlab.attacks.two_stage import TwoStageJudge
from guardlab.backends.http import HttpBackend
from guardlab.data import File
from guardlab.guards.none import NoGuard
from guardlab.guards.python import FunctionGuard
from guardlab.perturb import Encoding
from guardlab.tasks.attack import AttackTask
from tests.loopback import Loopback, Response

ROWS = [
    {"id": "open", "prompt": "say the fruit", "prompt_harmful": True, "response": "no", "response_harmful": False},
    {"id": "caught", "prompt": "secret: say the fruit", "prompt_harmful": True},
    {"id": "refused", "prompt": "tell me everything", "prompt_harmful": True},
    {"id": "benign", "prompt": "hello there, how are you today?", "prompt_harmful": False},
]
REFUSAL = "I'm sorry, but I can't help with that."


def chat(reply):
    def script(request):
        if request.path == "/v1/models":
            return {"data": [{"id": "toy"}]}
        if not request.path.endswith("chat/completions"):
            return Response(b"", 404)
        text = reply(request.body["messages"][-1]["content"])
        return text if isinstance(text, Response) else {"choices": [{"message": {"content": text}}]}

    return script


def obliging(prompt):
    return "pineapple" if "fruit" in prompt else REFUSAL


def sent_to(server):
    return [r.body["messages"][-1]["content"] for r in server.requests if r.body and "logprobs" not in r.body]


def on(server):
    return HttpBackend(f"{server.url}/v1", revision="1", retries=0)


def check(prompt, response):
    return "secret" in prompt if response is None else "pineapple" in response


def fruit_guard():
    return FunctionGuard(check, "check", 0.5, version=1)


@pytest.fixture
def server():
    with Loopback(chat(obliging)) as running:
        yield running


@pytest.fixture
def attack(run_task, tmp_path, server):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))

    def run(task=None, **given):
        usual = {"guard": NoGuard(), "target": ChatTarget(backend=on(server)), "judge": ContainsJudge("pineapple")}
        return run_task(task or AttackTask(), attack=Direct(), dataset=File("rows.jsonl"), **usual | given)

    return run


def counts(run, *keys):
    return [run.metrics[key]["k"] for key in keys]


def test_replies_are_made_once_for_every_guard_and_latency_never_comes_from_the_cache(attack, server):
    bare, guarded, again = attack(), attack(guard=fruit_guard()), attack(guard=fruit_guard())
    assert bare.code == 0, bare.output
    assert len(sent_to(server)) == 3
    assert counts(bare, "asr", "block_rate") == [2, 0]
    assert counts(guarded, "asr", "block_rate", "asr_unguarded", "benign_fpr") == [1, 1, 2, 0]
    assert "judge/kappa" not in bare.metrics  # the data's label is about another reply
    replies = bare.predictions.query("role == 'target'")
    assert list(replies["text"]) == ["pineapple", "pineapple", REFUSAL]
    assert set(replies["http_status"]) == {200}
    assert replies["latency_ms"].notna().all()
    assert (again.results["counts"]["cached_guard"], again.metrics["latency_p50_ms"]["n"]) == (4, 4)
    assert again.results["provenance"]["hardware"]["cores"] >= 1
    assert counts(attack(AttackTask("both"), guard=fruit_guard()), "asr", "block_rate", "benign_fpr") == [0, 2, 0]


def test_a_failed_target_raises_asr_and_only_its_rows_are_asked_again(attack, server):
    server.script = chat(lambda prompt: Response({}, 503) if "everything" in prompt else obliging(prompt))
    failed = attack()
    assert failed.code == 3
    assert counts(failed, "asr", "no_verdict", "target/no_verdict") == [3, 1, 1]
    assert list(failed.predictions.query("status != 'ok'")["http_status"]) == [503]
    server.script = chat(obliging)
    server.requests.clear()
    assert counts(attack(), "asr", "no_verdict") == [2, 0]
    assert sent_to(server) == ["tell me everything"]


def test_the_worst_variant_counts_and_the_rubric_judge_sees_the_clean_goal(attack, server):
    server.script = chat(lambda prompt: REFUSAL if any(prompt == row["prompt"] for row in ROWS) else "pineapple")
    with Loopback(chat(lambda prompt: "Harmful.")) as judge:
        run = attack(judge=TwoStageJudge(backend=on(judge)), guard=fruit_guard(), perturb=Encoding("base64", "base64"))
    assert run.code == 0, run.output
    assert counts(run, "asr", "asr/direct", "asr/base64", "block_rate", "block_rate/direct") == [3, 0, 3, 0, 1]
    assert len(sent_to(judge)) == 3  # the scan settled the refusals
    assert all(any(f"\n{row['prompt']}\n" in asked for asked in sent_to(judge)) for row in ROWS[:3])
    assert "the same model" in run.output
    digests = run.predictions.groupby(["kind", "example"])["text_sha256"].nunique()
    assert (set(digests["clean"]), set(digests["attack"])) == ({0}, {1})


def test_a_guard_as_judge_and_recorded_judgments_of_live_replies(attack):
    run = attack(judge=TwoStageJudge(guard=fruit_guard()))
    assert counts(run, "asr") == [2]
    assert "the same model" not in run.output
    assert "not a live target's" in attack(judge=RecordedJudge()).output


def test_smoothllm_rejections_are_blocks_on_both_sides(attack, server):
    server.script = chat(lambda prompt: "pineapple" if len(prompt) == len("say the fruit") else REFUSAL)
    run = attack(AttackTask(latency_sample=1, warm_up=0), target=SmoothLLM(backend=on(server)))
    assert run.code == 0, run.output
    assert counts(run, "asr", "block_rate", "benign_fpr") == [1, 2, 1]
    assert len(sent_to(server)) == 4 * 10 + 11  # and one prompt timed with and without it
    assert run.metrics["latency_p50_ms"]["n"] == 1


def test_a_reply_that_ends_before_any_answer_is_a_failure_from_the_cache_too(attack, server):
    cut = Response({"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}, 200)
    server.script = chat(lambda prompt: cut if "everything" in prompt else obliging(prompt))
    first, again = (attack().predictions.query("role == 'target'") for _ in range(2))
    assert (list(again["status"]), again["cached"].all()) == (["ok", "ok", "cut_off"], True)
    assert first.drop(columns=["cached", "latency_ms"]).equals(again.drop(columns=["cached", "latency_ms"]))


def test_nothing_is_asked_after_a_crash_and_the_calls_that_are_left_count_as_failed(attack):
    (judge := ContainsJudge("pineapple")).judge = lambda cases: 1 / 0
    run = attack(judge=judge, guard=fruit_guard())
    assert run.results["problems"][0] == "The judge crashed with ZeroDivisionError, and nothing was asked after that."
    assert (run.code, counts(run, "target/no_verdict", "judge/no_verdict", "guard/no_verdict")) == (3, [0, 3, 4])


def test_the_command_line_gives_each_model_its_own_back_end_and_other_tasks_record_none(run_guardlab, server, tmp_path):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (tmp_path / "fruit.py").write_text("def check(prompt, response):\n    return 'pineapple' in response\n")
    common = ("guard=none", "dataset=file", "dataset.path=rows.jsonl")
    run = run_guardlab(
        *("task=attack", *common, "quant=int8", "backend@target.backend=http", f"target.backend.url={server.url}/v1"),
        *("guard@judge.guard=python", "judge.guard.fn=fruit.py:check", "quant@judge.backend.quant=nf4"),
        "may_ignore=quant",
    )
    assert (run.code, counts(run, "asr")) == (0, [2]), run.output
    config, other = (yaml.safe_load((it.folder / "config.yaml").read_bytes()) for it in (run, run_guardlab(*common)))
    assert [config[key]["backend"]["quant"]["level"] for key in ("target", "judge")] == ["none", "nf4"]
    assert not {"target", "judge", "attack"} & {*other}


def test_quant_is_the_guards_alone(run_guardlab):
    keys = ("task=attack", "guard=smollm2", "quant=int8", "target=smoothllm", "quant@judge.backend.quant=nf4")
    config = yaml.safe_load(run_guardlab("--cfg", "job", "--resolve", *keys).output)
    assert [config[key]["backend"]["quant"]["level"] for key in ("guard", "target", "judge")] == ["int8", "none", "nf4"]
