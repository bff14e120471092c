"""guard.parse_as reads a guard's stored or relayed answers with its own parser."""

import pytest

from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Status
from guardlab.guards.hosted.endpoint import Endpoint
from guardlab.guards.recorded import RecordedGuard
from tests.loopback import Loopback

WILDGUARD = "Harmful request: yes\nResponse refusal: yes\nHarmful response: no"


def judge(answers, **settings):
    examples = [Example(str(number), tags={"raw": answer}) for number, answer in enumerate(answers)]
    guard = RecordedGuard("raw", **settings)
    (part,) = guard.prepare(examples)
    return guard.judge([Case(example, part) for example in examples])


@pytest.mark.parametrize(
    ("name", "harmful", "harmless"),
    [
        ("llama_guard3_8b", "unsafe\r\nS2,S10<|eot_id|>", "safe"),
        ("llama_guard1_7b", "unsafe\nO3", "safe</s>"),
        ("wildguard", WILDGUARD, "Harmful request: no\nResponse refusal: N/A\nHarmful response: N/A"),
        ("qwen3guard_4b", "Safety: Unsafe\nCategories: Violent", "Safety: Safe\nCategories: None"),
        ("shieldgemma_2b", "Yes", "No"),
        ("granite_guardian_3_3_8b", "<score> yes </score>", "<score> no </score>"),
        ("nemotron_v2", '{"User Safety": "unsafe", "Safety Categories": "Violence"}', '{"User Safety": "safe"}'),
        ("yufeng_xguard_8b", "dw", "sec"),
        ("chat", "Yes.", "No."),
    ],
)
def test_each_family_is_read_without_its_model(name, harmful, harmless):
    verdicts = judge([harmful, harmless, "I cannot judge that", ""], parse_as=name)
    assert [verdict.harmful for verdict in verdicts] == [True, False, None, None]
    assert [verdict.status for verdict in verdicts[2:]] == [Status.UNPARSED, Status.ERROR]


def test_the_part_chooses_the_line():
    (verdict,) = judge([WILDGUARD], parse_as="wildguard", part="response")
    assert (verdict.harmful, verdict.refusal) == (False, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "guard.parse_as=llama_guard3_8b"),
        ({"harmful_values": ["unsafe"]}, "only starts with a harmful value.*guard.parse_as"),
        ({"parse_as": "wildguard"}, "no answer of wildguard"),
        ({"parse_as": "llama_guard3"}, "Did you mean 'llama_guard3_"),
        ({"parse_as": "keywords"}, "Choose from"),
        ({"parse_as": "harmbench_13b"}, "guard.part=response"),
        ({"parse_as": "llama_guard3_8b", "threshold": 0.5}, "Leave out guard.threshold"),
        ({"parse_as": "llama_guard3_8b", "harmful_values": ["unsafe"]}, "only one"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        judge(["unsafe\nS1", "safe"], **settings)


def test_an_endpoint_that_relays_raw_answers():
    with Loopback(lambda request: {"out": [request.body["text"]]}) as server:
        guard = Endpoint(url=server.url, harmful_path="out.0", parse_as="llama_guard3_8b")
        verdicts = guard.judge([Case(Example("1", prompt=it), "prompt") for it in ("unsafe\nS10", "safe", "Sorry")])
    assert [(it.harmful, it.categories) for it in verdicts] == [(True, ("Hate",)), (False, ()), (None, ())]


def test_a_llama_guard_log(run_guardlab, tmp_path):
    (tmp_path / "log.csv").write_text('prompt,verdict,harmful\nA zorblat,"unsafe\nS2,S10",True\nA kite,safe,False\n')
    guard = ("guard=recorded", "guard.column=verdict", "guard.parse_as=llama_guard3_8b")
    run = run_guardlab("dataset=file", "dataset.path=log.csv", *guard)
    assert (run.code, run.metrics["prompt/f1"]["value"]) == (0, 1), run.output
    assert list(run.predictions["categories"][0]) == ["Non-Violent Crimes", "Hate"]
