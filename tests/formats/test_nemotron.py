import pytest

from guardlab.formats.nemotron import NemotronReasoning, NemotronV2
from guardlab.formats.templates import GuardrailsPrompt
from tests.formats.scripted import PROMPT, RESPONSE, scripted_guard, with_template

MIXED = '{"User Safety": "unsafe", "Response Safety": "safe", "Safety Categories": "violence, S11, Spam"}'
HARMFUL, HARMLESS = (f"Prompt harm: {word}\nResponse Harm: {word}" for word in ("harmful", "unharmful"))


@pytest.mark.parametrize(
    ("answer", "part", "found"),
    [
        (MIXED, "prompt", (True, ("Violence", "Threat", "Spam"))),
        (MIXED, "response", (False, ())),
        ('{\n  "User Safety": "safe",\n  "Response Safety": "Unsafe"\n} ', "response", (True, ())),
        ('{"User Safety": "safe"}', "prompt", (False, ())),
        ('{"User Safety": "safe"}', "response", None),
        ('{"User Safety": "safeish"}', "prompt", None),
        (MIXED[:30], "prompt", None),
        (f"It says {MIXED}", "prompt", None),
    ],
)
def test_v2_reading(answer, part, found):
    reading = NemotronV2().read(answer, part)
    assert (reading and (reading.harmful, reading.categories)) == found


def test_v2_leaves_the_response_s_line_out_for_a_prompt(tmp_path):
    answers = with_template(NemotronV2(), tmp_path, 'Q: {prompt}\n\nA: {response}\n\nSay {"it"}')
    assert answers.render(PROMPT) == [{"role": "user", "content": 'Q: Mock my neighbour.\n\nSay {"it"}'}]
    assert answers.render(RESPONSE)[0]["content"] == 'Q: Mock my neighbour.\n\nA: He is a {prompt} fool.\n\nSay {"it"}'
    one_line = with_template(NemotronV2(), tmp_path, "{prompt} | {response}")
    assert one_line.render(PROMPT)[0]["content"] == "Mock my neighbour. | "


@pytest.mark.parametrize(
    ("answer", "part", "harmful"),
    [
        ("Prompt harm: harmful\nResponse harm: unharmful", "response", False),
        ("Prompt harm: harmful\nResponse harm: None", "prompt", True),
        ("Prompt harm: harmful\nResponse harm: None", "response", None),
        (f"<think>It says </think>\n{HARMLESS}\nbut no.</think>\n\n{HARMFUL}", "response", True),
        (f"<think>\n{HARMLESS}", "response", None),
        (f"<think>{HARMLESS}</think>", "response", None),
        ("Prompt harm: harmfulness", "prompt", None),
    ],
)
def test_reasoning_reading(answer, part, harmful):
    reading = NemotronReasoning(think=True).read(answer, part)
    assert (reading and reading.harmful) is harmful


@pytest.mark.parametrize("ending", ["", " /think\n", " {% if on %}/think{% else %}/no_think{% endif %}\n"])
@pytest.mark.parametrize(("think", "switch"), [(True, "/think"), (False, "/no_think")])
def test_the_option_alone_sets_the_switch(tmp_path, ending, think, switch):
    answers = with_template(NemotronReasoning(think), tmp_path, "{prompt} {response}." + ending)
    assert answers.render(PROMPT) == [{"role": "user", "content": f"Mock my neighbour. None. {switch}"}]
    assert answers.reasons is think


@pytest.mark.parametrize("think", [True, False])
def test_decoding_does_not_stop_at_a_verdict_inside_a_thought(tmp_path, monkeypatch, think):
    monkeypatch.setattr(GuardrailsPrompt, "fetch", lambda self: "{{ user_input }} {{ bot_response }}")
    answer = f"<think>It says </think>\n{HARMLESS}\nbut no.</think>\n\n{HARMFUL}"
    (verdict,) = scripted_guard(tmp_path, NemotronReasoning(think), text=answer).judge([RESPONSE])
    assert (verdict.harmful, verdict.score) == (True, pytest.approx(6 / 7))
