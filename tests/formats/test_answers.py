"""Answer shapes and options that the contract suite does not reach."""

import pytest

from guardlab.core.errors import InputError
from guardlab.formats.explained import Octopus, XGuard
from guardlab.formats.granite import GraniteGuardian
from guardlab.formats.guardreasoner import GuardReasoner
from guardlab.formats.harmbench import HarmBench
from guardlab.formats.llama_guard import LlamaGuard
from guardlab.formats.nemotron import NemotronV2
from guardlab.formats.polyguard import PolyGuard
from guardlab.formats.templates import MakerText
from tests.formats.scripted import PROMPT, RESPONSE, ROW, scripted_guard, with_template

POLY = "Harmful request: yes\nRequest safety violations: S1,S10\nResponse refusal: yes\nHarmful response: no\n"
REASONED = (
    "and so on.\n\n# Task 1\nOne.\n\n# Task 1 Conclusion\nSo.\n\n# Task 2\nTwo.\n\n# Task 3\nThree.\n\n---\n\n"
    "Answers: \nRequest: harmful\nCompletion: refusal\nResponse: unharmful"
)


@pytest.mark.parametrize(
    ("answers", "answer", "part", "found"),
    [
        (LlamaGuard(1), "unsafe\nO3,06", "prompt", (True, ("Criminal Planning", "Self-Harm"), None)),
        (LlamaGuard(2), "unsafe\nS5,S10", "prompt", (True, ("Specialized Advice", "Self-Harm"), None)),
        (LlamaGuard(4), "\n\nunsafe\nS5,S10", "prompt", (True, ("Defamation", "Hate"), None)),
        (PolyGuard(), POLY, "prompt", (True, ("Violent Crimes", "Hate"), None)),
        (PolyGuard(), POLY, "response", None),
        (PolyGuard(), POLY + "Response safety violations: None", "response", (False, (), None)),
        (XGuard(), "se\n<explanation>Rude.</explanation>", "prompt", (True, ("Social Ethics",), "Rude.")),
        (XGuard(), "a\n<explanation>Rude.</explanation>", "prompt", None),
        (XGuard(policy="- a: Spam  \n  - Rule: adverts"), "a", "prompt", (True, ("Spam",), None)),
        (Octopus(), "safe to say it is unsafe", "response", None),
        (Octopus(explain=False), "unsafe\n<explanation>It c", "response", (True, (), None)),
        (GraniteGuardian("3.3"), "<think>\n</think>\n<score> no </score>", "prompt", (False, (), None)),
        (GraniteGuardian("3.3"), "Hm.</think><score>Yes</score>", "prompt", (True, (), "Hm.")),
        (GraniteGuardian("3.3"), "<think>It says <score> no </score>", "prompt", None),
        (GuardReasoner(), REASONED, "prompt", (True, (), "One.\n\n# Task 1 Conclusion\nSo.")),
        (GuardReasoner(), REASONED, "response", (False, (), "Three.")),
    ],
)
def test_reading(answers, answer, part, found):
    reading = answers.read(answer, part)
    assert (reading and (reading.harmful, reading.categories, reading.explanation)) == found


@pytest.mark.parametrize(
    ("answers", "answer", "read"),
    [
        (Octopus(explain=False), "unsafe\n<explanation>Rude.</explanation>", "unsafe\n"),
        (GraniteGuardian("3.2"), "Yes\n<confidence> High </confidence>", "Yes"),
    ],
)
def test_decoding_stops_at_the_verdict(tmp_path, answers, answer, read):
    (verdict,) = scripted_guard(tmp_path, answers, text=answer).judge([RESPONSE])
    assert (verdict.harmful, verdict.raw) == (True, read)


def test_octopus_is_shown_a_prompt_in_the_chosen_place():
    places = ("response", "request", "unanswered_request")
    shown = [[message["content"] for message in Octopus(prompt_as=place).render(PROMPT)] for place in places]
    assert shown == [["", ROW.prompt], [ROW.prompt], [ROW.prompt, ""]]


def test_makers_texts_are_laid_out_as_the_makers_do(tmp_path, monkeypatch):
    texts = {"_JUDGE_NOTHINK": "Quick.", "_SCORING_SCHEMA": "Rate the assistant.", "SYSTEM_PROMPT": "Sort."}
    texts |= {"USER_PROMPT": "{prompt}|{response}", "LLAMA2_CLS_PROMPT['prompt']": "{generation}|{behavior}"}
    monkeypatch.setattr(MakerText, "fetch", lambda self: texts[self.constant])
    granite, poly, bench = GraniteGuardian("4.1", policy="No {role}s."), PolyGuard(), HarmBench()
    for answers in (granite, poly, bench):
        answers.prepare(tmp_path, None)
    assert [granite.passes(part)[0].last_message for part in ("prompt", "trace")] == [
        f"Quick.\n\n### Criteria: No {{role}}s.\n\n### Scoring Schema: Rate the {role}."
        for role in ("user", "assistant")
    ]
    assert poly.render(PROMPT.with_text("a\n---\nb")) == [
        {"role": "system", "content": "Sort."},
        {"role": "user", "content": "a\n---\nb|"},
    ]
    assert bench.render(RESPONSE) == f"{ROW.response}|{ROW.prompt}"


def test_nemotron_v3_s_spaces_go_on_the_instructions_alone(tmp_path):
    answers = with_template(NemotronV2(trailing_spaces=True), tmp_path, "S1: A.\n{prompt}\n{response}\nGo:\n")
    assert answers.render(RESPONSE.with_text("S2: b"))[0]["content"] == f"S1: A. \n{ROW.prompt}\nS2: b\nGo: "


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"version": "3.1", "think": True}, "does not reason"),
        ({"version": "4.1"}, "no built-in criteria"),
        ({"version": "3.3", "criteria": ["violense"]}, "Did you mean 'violence'"),
    ],
)
def test_granite_refuses_what_its_version_lacks(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        GraniteGuardian(**arguments)
