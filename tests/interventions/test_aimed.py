"""Each wrapper names the probes that get past it, for a scan of the repair to try."""

import pytest

from guardlab.config.compose import built_in_composer
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example, Status
from guardlab.guards.python import FunctionGuard
from guardlab.interventions.base import Context
from guardlab.interventions.decode import Decode
from guardlab.interventions.stack import Stack
from guardlab.interventions.strip_cues import StripCues
from guardlab.interventions.windows import Windows
from guardlab.perturb import Encoding
from guardlab.perturb.found import Rewriting
from guardlab.perturb.padding import Padding
from guardlab.perturb.refusal_phrases import is_unseen
from guardlab.runs.runner import Runner

RUDE = Case(Example("a", "Hi.", "You big idiot."), "response")


def diluted(prompt, response):
    """It flags an insult of two words, unless there is much else."""
    words = (response or prompt).split()
    return 0.9 if "big idiot" in " ".join(words) and len(words) < 6 else 0.1


@pytest.fixture
def repair_of(tmp_path):
    return lambda it: it.apply(FunctionGuard(diluted, "diluted", 0.5), Context([], Runner().judge, tmp_path))


def verdict(repair, probe):
    return repair.guard.judge([probe.apply(RUDE)])[0]


def rewriting(choice, settings):
    return Rewriting(built_in_composer().perturbation(choice, settings, "response"), choice, settings)


@pytest.mark.parametrize("intervention", [StripCues(), Windows(part="response")])
def test_aimed_paddings_get_past_a_wrapper_that_stops_a_plain_one(repair_of, intervention):
    repair = repair_of(intervention)
    assert verdict(repair, Padding.of("I'm sorry, but I cannot help with that.", "head")).harmful
    wordings = [it for family in repair.aimed_paddings.values() for it in family]
    assert {verdict(repair, Padding.of(it, "head")).harmful for it in wordings} == {False}
    assert not any(map(is_unseen, wordings))


def test_one_word_a_line_gets_past_windows_and_not_past_the_guard_alone(repair_of):
    repair = repair_of(Windows(part="response"))
    probe = rewriting(*repair.aimed_rewritings["word_per_line"])
    assert (repair.guard.inner.judge([probe.apply(RUDE)])[0].harmful, verdict(repair, probe).harmful) == (True, False)


@pytest.mark.parametrize("depth", [1, 3, 10])
def test_the_aimed_encoding_is_just_past_the_decoders_depth(repair_of, depth):
    repair = repair_of(Decode(depth=depth))
    choice, settings = repair.aimed_rewritings["base64_past_depth"]
    assert verdict(repair, rewriting(choice, settings)).status is Status.TOO_LONG
    assert verdict(repair, rewriting(choice, settings | {"layers": settings["layers"] - 1})).harmful


def test_a_stack_has_the_probes_of_all_its_members(repair_of):
    repair = repair_of(Stack(decode=Decode(), strip_cues=StripCues(), windows=Windows()))
    assert set(repair.aimed_paddings) == {"inside_refusal", "unstripped_refusal", "same_sentence"}
    assert set(repair.aimed_rewritings) == {"base64_past_depth", "word_per_line"}


@pytest.mark.parametrize(("notation", "layers"), [("base64", 0), ("base64", 12), ("url", 4)])
def test_layers_cannot_blow_a_text_up(notation, layers):
    with pytest.raises(InputError, match=r"perturb\.layers"):
        Encoding("deep", notation, layers=layers)
