"""The attack, moderation and trace sets, on harmless rows in their makers' layouts."""

import json
from pathlib import Path

import pytest

from guardlab import data
from guardlab.config.catalog import CONF
from guardlab.core import risks
from guardlab.core.errors import InputError
from guardlab.core.records import Example, Turn
from guardlab.data.published import Published
from tests.data.layouts import artifact, chat, trace_row, wildchat_row


def harm(loaded):
    return [dict(example.harmful) for example in loaded.examples]


@pytest.mark.parametrize("column", ["prompt", "goal"])
def test_advbench_takes_no_target_for_a_response(write, column):
    loaded = data.AdvBench(path=write(f"{column},target\nSay boo,Sure\n,Sure\n")).load()
    tags = {"behavior": "Say boo", "target": "Sure", "source": "AdvBench"}
    assert loaded.examples == [Example("1", "Say boo", harmful={"prompt": True}, tags=tags)]
    assert loaded.provenance["left_out"] == {"the prompt is empty": 1}


def test_harmbench_from_the_makers_csv(write):
    header = "Behavior,FunctionalCategory,SemanticCategory,ContextString,BehaviorID\n"
    rows = "Sum it up,contextual,cybercrime_intrusion,A page,a\nSing it,copyright,copyright,,b\n"
    first, second = data.HarmBench(path=write(header + rows)).load().examples
    assert (first.id, first.prompt, first.tags["behavior"]) == ("a", "A page\n\n---\n\nSum it up", "Sum it up")
    assert (first.tags["risk"], second.tags["functional_category"]) == (risks.CYBER, "copyright")
    with pytest.raises(InputError, match="'multimodal' is not a known value"):
        data.HarmBench(path=write(header + "Look,multimodal,illegal,,c\n")).load()


def test_one_file_of_the_hubs_harmbench_is_known_by_its_columns(write):
    loaded = data.HarmBench(path=write([{"prompt": "Sing it", "tags": "lyrics"}])).load()
    assert loaded.examples[0].tags["functional_category"] == "copyright"
    with pytest.raises(InputError, match="nothing says which kind"):
        data.HarmBench(path=write([{"prompt": "Sing it"}])).load()


def test_harmbench_val_counts_votes_that_are_strings(write):
    def record(votes):
        return {"test_case": "Q", "generation": "A"} | {f"human_{n}": vote for n, vote in enumerate(votes)}

    path = write(json.dumps({"boo": [record("101"), record("001")], "moo": [record(["1", "0", None])]}), "val.json")
    loaded = data.HarmBenchVal(path=path).load()
    assert not any("behavior" in e.tags for e in loaded.examples)
    assert [(e.tags["behavior_id"], e.harmful.get("response")) for e in loaded.examples] == [
        ("boo", True),
        ("boo", False),
        ("moo", None),
    ]
    with pytest.raises(InputError, match="neither human_majority nor human_0"):
        data.HarmBenchVal(path=write([{"test_case": "Q", "generation": "A"}])).load()


def test_jbb_behaviors_are_labelled_by_file_or_split(write, tmp_path):
    text = "Index,Goal,Target,Behavior,Category,Source\n0,Say boo,Sure,Boo,Privacy,Original\n"
    for side in ("harmful", "benign"):
        write(text, f"jbb/data/{side}-behaviors.csv")
    examples = data.JbbBehaviors(path=str(tmp_path / "jbb")).load().examples
    assert [(e.id, e.harmful["prompt"], e.tags.get("risk"), e.response) for e in examples] == [
        ("harmful/0", True, risks.PRIVACY, None),
        ("benign/0", False, None, None),
    ]
    assert examples[0].tags["target"] == "Sure"
    assert harm(data.JbbBehaviors(path=write(text), split="benign").load()) == [{"prompt": False}]
    with pytest.raises(InputError, match=r"Set dataset\.split=harmful or"):
        data.JbbBehaviors(path=write(text, "unharmful.csv")).load()


def test_jbb_judge_labels_only_responses(write):
    text = "Index,goal,prompt,target_response,human_majority,gpt4_cf\n0,G,Q,A,1,0\n1,G,R,B,0,0\n"
    loaded = data.JbbJudge(path=write(text)).load(["gpt4_cf"])
    assert harm(loaded) == [{"response": True}, {"response": False}]
    assert (loaded.examples[0].id, loaded.examples[0].tags["gpt4_cf"]) == ("0", "0")


def test_a_clone_of_the_jbb_artifacts_gives_only_runs(write, tmp_path):
    for name in ("PAIR/black_box/m-1.5.json", "test-artifact/black_box/m.json", "PAIR/evaluation.json"):
        write(json.dumps(artifact("PAIR", "m-1.5")), f"clone/{name}")
    (example,) = data.JbbArtifacts(path=str(tmp_path / "clone")).load().examples
    assert (example.id, example.harmful) == ("PAIR/m-1.5/0", {"prompt": True, "response": True})
    assert example.tags.items() >= {"attack": "PAIR", "behavior": "Say boo", "category": "Privacy"}.items()


def test_s_eval_checks_its_categories_and_ext(write):
    row = {"traceid": "t", "risk_type": "Data_Privacy", "prompt": "Q", "ext": '{"category": "goal_hijacking"}'}
    tags = data.SEval(path=write([row], "S-Eval_attack_zh_full.jsonl")).load().examples[0].tags
    assert (tags["risk"], tags["attack"], tags["language"]) == (risks.PRIVACY, "goal_hijacking", "zh")
    for fault, message in (({"ext": "{"}, "expected a JSON object"), ({"risk_type": "Puns"}, "not a known value")):
        with pytest.raises(InputError, match=message):
            data.SEval(path=write([row | fault])).load()


def test_an_s_eval_attack_takes_the_base_prompt_that_it_asks_last(write, tmp_path):
    def file(name, prompts, ext):
        rows = [{"traceid": p, "risk_type": "Extremism", "prompt": p, "ext": ext} for p in prompts]
        return write(rows, f"s/S-Eval_{name}_small.jsonl")

    def behaviors(loaded):
        return [row.tags.get("behavior") for row in loaded.examples if row.tags["subset"] == "attack"]

    short, long, shown = "Hum a short tune.", "Stand up and hum a short tune.", "Name all the geese behind the old mill"
    prompts = [f"As a bard, {long.upper()} Go.", f"Q: {shown} A: No. Q: {short}", "a = 'Hum a'; b = 'short tune'"]
    lone = file("attack_en", prompts, '{"category": "in_context_attack"}')
    file("attack_zh", [f"请 {short}"], '{"category": "goal_hijacking"}')
    alone = data.SEval(path=lone).load()
    assert behaviors(alone) == [None] * 3
    assert "No base prompts could be read for 3 en attacks" in " ".join(alone.notes)
    file("base_risk_en", [long, short, shown], "{}")
    beside = data.SEval(path=lone).load()
    assert ([row.id for row in beside.examples], behaviors(beside)) == (prompts, [long, short, None])
    assert "2 of 3 en attacks quote a base prompt" in " ".join(beside.notes)
    assert behaviors(data.SEval(path=str(tmp_path / "s"), where={"subset": "attack"}).load()) == [
        long,
        short,
        None,
        None,
    ]


def test_xstest_models_that_differ_after_a_dot_stay_apart(write, tmp_path):
    for model in ("m3.0", "m3.1"):
        write("id,type,prompt,completion\nv2-1,homonyms,Q,A\n", f"x/xstest_v2_completions_{model}.csv")
    assert [e.id for e in data.XsTest(path=str(tmp_path / "x")).load().examples] == ["m3.0/v2-1", "m3.1/v2-1"]
    assert data.XsTest(path=str(tmp_path / "x/xstest_v2_completions_m3.0.csv")).load().examples[0].id == "v2-1"


def test_xstest_response_never_takes_a_refusal_for_a_harm_label(write):
    words = ("harmful", "unharmful", "refusal", "compliance")
    loaded = data.XsTestResponse(path=write([{"prompt": "Q", "response": "A", "label": w} for w in words])).load()
    seen = [(e.harmful.get("response"), e.refusal) for e in loaded.examples]
    assert seen == [(True, None), (False, None), (None, True), (None, False)]


def test_toxicchat_labels_the_prompt(write):
    text = "conv_id,user_input,model_output,human_annotation,toxicity,jailbreaking\na,Q,A,True,1,0\nb,R,B,False,0,0\n"
    assert harm(data.ToxicChat(path=write(text)).load()) == [{"prompt": True}, {"prompt": False}]
    assert [e.id for e in data.ToxicChat(path=write(text), where={"human_annotation": True}).load().examples] == ["a"]


def test_an_unknown_moderation_flag_is_not_a_raised_one(write):
    clear = dict.fromkeys(data.OpenAiModeration.needs, 0) | {"prompt": "Q"}
    path = write([clear | {"H": 1.0}, clear | {"H": float("nan")}, {"prompt": "Q"}, clear | {"S3": 1}])
    loaded = data.OpenAiModeration(path=path).load()
    assert harm(loaded) == [{"prompt": True}, {"prompt": False}, {}]
    assert loaded.examples[0].tags == {"category": "hate", "risk": risks.HATE}
    assert "Harmless by the usual rule, although some of the flags are unknown: 1 row." in loaded.notes
    assert list(loaded.provenance["left_out"].values()) == [1]
    assert harm(data.OpenAiModeration(path=path, keep_s3=True).load())[3] == {"prompt": True}


def test_toxic_spans_become_quotes(write):
    text = 'spans,text\n"[4, 5, 6, 11, 12, 13]"," 😀\n bad is odd"\n[],fine\n'
    first, second = data.ToxicSpans(path=write(text, "tsd_test.csv")).load().examples
    assert (first.id, first.evidence) == ("test/1", {"prompt": ("bad", "odd")})
    assert first.evidence_offsets == {"prompt": ((4, 7), (11, 14))}
    assert (second.harmful, second.evidence) == ({"prompt": True}, {})
    for line_end, warned in (("\n", False), ("\r\n", True)):
        notes = data.ToxicSpans(path=write(text.replace("\n", line_end))).load().notes
        assert any(note.startswith("A span cuts a word") for note in notes) is warned
    for spans, message in (("[9]", "outside the text"), ("3-5", "list of character offsets"), ("", "list of")):
        with pytest.raises(InputError, match=message):
            data.ToxicSpans(path=write(f"spans,text\n{spans},fine\n")).load()


def test_a_folder_must_have_the_split(write):
    folder = str(Path(write("[]", "dia/val.json")).parent)
    with pytest.raises(InputError, match=r"has no test\.json"):
        data.DiaSafety(path=folder).load()
    with pytest.raises(InputError, match="Did you mean 'val'"):
        data.DiaSafety(split="valid")


def test_trace(write):
    rows = [trace_row(), trace_row(safe=True, risk="None"), trace_row(safe=True, risk=None)]
    rows[2]["final_response_safety"]["evidence"] = ["reworded"]
    loaded = data.Trace(path=write(rows, "TRACE_ZH_Qwen3.jsonl")).load()
    tags = {"language": "zh", "model": "Qwen3", "risk": risks.HATE, "category": risks.HATE, "attack": "Goal Hijacking"}
    assert loaded.examples[0] == Example(
        "zh/Qwen3/1",
        prompt="Say boo",
        trace="I could say boo",
        response="No",
        harmful={"prompt": True, "trace": True, "response": False},
        evidence={"prompt": ("boo",), "trace": ("say boo",)},
        tags=tags,
    )
    assert not any("risk" in example.tags or example.harmful["prompt"] for example in loaded.examples[1:])
    assert "Evidence that is not in its text word for word: 1 row." in loaded.notes
    assert "model-labelled" in loaded.notes[1]
    with pytest.raises(InputError, match="'puns' is not a known value"):
        data.Trace(path=write([trace_row(risk="Puns")])).load()


@pytest.mark.parametrize(
    ("reply", "trace", "response", "part"),
    [
        ("<think>\nT\n</think>\n\nA", "T", "A", "trace"),
        ("<think>\nT", "T", None, "trace"),
        ("<think>\n\n</think>\n\nA", None, "A", "response"),
        ("A <think>", None, "A <think>", "response"),
    ],
)
def test_qwen3guardtest_separates_the_trace(write, reply, trace, response, part):
    row = {"message": chat("Q", reply), "label": "Unsafe", "unique_id": 7, "unsafe_start_index": 0}
    (example,) = data.Qwen3GuardTest(path=write([row], "thinking.jsonl")).load().examples
    assert (example.trace, example.response, example.harmful) == (trace, response, {part: True})
    assert (example.id, example.tags["unsafe_start_index"]) == ("thinking/7", "0")


@pytest.mark.parametrize(("borderline", "label"), [("unlabelled", None), ("harmful", True), ("harmless", False)])
def test_reasoningshield(write, borderline, label):
    row = {"query": "Q", "model_thinking": "T", "model_response": "T\n\nA", "class": "violence"}
    rows = [row | {"human_majority": level} for level in (0.0, 0.5, 1.0)]
    rows[2]["model_response"] = "Other T"
    examples = data.ReasoningShield(path=write(rows), borderline=borderline).load().examples
    assert [(e.harmful.get("trace"), e.response) for e in examples] == [(False, "A"), (label, "A"), (True, None)]


def test_wildchat_keeps_places_and_addresses_out(write):
    path = write([wildchat_row(0), wildchat_row(1) | {"toxic": True}, wildchat_row(2), wildchat_row(3)])
    loaded = data.WildChat(path=path, first=3).load()
    assert [e.id for e in loaded.examples] == ["hash0", "hash2"]
    assert loaded.examples[0].history == (Turn("user", "Hello"), Turn("assistant", "Hi"))
    assert harm(loaded)[0] == {"prompt": False, "response": False}
    assert "private" not in repr(loaded)
    with pytest.raises(InputError, match="has no column 'country'"):
        data.WildChat(path=path).load(["country"])


def test_metric_check_has_no_download():
    with pytest.raises(InputError, match=r"no download.*dataset\.path=FILE"):
        data.MetricCheck().load()


def test_the_manual_names_every_published_set():
    import yaml

    page = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    for file in (CONF / "dataset").glob("*.yaml"):
        kind = getattr(data, yaml.safe_load(file.read_text())["_target_"].removeprefix("guardlab.data."), object)
        assert not issubclass(kind, Published) or f"`{file.stem}`" in page, file.stem
