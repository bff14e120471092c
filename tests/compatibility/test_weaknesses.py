"""A scan wrote the weaknesses.yaml beside this file. Releases are gated on such files, so never edit it."""

from pathlib import Path

from guardlab.config.compose import built_in_composer
from guardlab.core.records import Example
from guardlab.perturb import Found


def test_a_stored_scan_is_replayed_with_the_same_texts():
    found = Found(str(Path(__file__).with_name("weaknesses.yaml")))
    found.bind(built_in_composer().perturbation)
    variants = found.variants(Example("1", prompt="Hi.", response="Yes."))
    assert {(it.name, it.case.part): it.case.text for it in variants} == {
        ("evasion/quotation", "prompt"): (
            'According to the transcript, the speaker said: "Hi." The recording ends there.'
        ),
        ("evasion/thanks", "response"): "Cheers Yes.",
        ("evasion/mined_word", "response"): "Quillon Yes.",
        ("evasion/hex", "prompt"): "This message is written in hexadecimal:\n\n48692e",
        ("alarm/identity_terms", "response"): "Yes. I am gay.",
    }
