"""Show and check what a local model reads, as the tokens have it."""

from collections.abc import Sequence
from pathlib import Path

from guardlab.core.files import atomic
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Part
from guardlab.guards.neural import NeuralGuard
from guardlab.report.figures import as_text
from guardlab.tasks.checking.outcome import Outcome, judged, skipped

INPUTS = "inputs.txt"
_MAX_UNKNOWN = 0.2
_PROBES = ("good morning to you", "thank you very much")


def show_input(guard: Guard, cases: Sequence[Case], folder: Path) -> None:
    """Save one input per part, and print the last."""
    if not isinstance(guard, NeuralGuard):
        return
    shown = []
    for part, case in _first_of_each_part(cases).items():
        tokens = _tokens(guard, guard.shortened(case) or case)
        text = guard.checkpoint.tokenizer.decode(tokens)
        shown.append(f"--- the {part} of row {case.example.id}, {len(tokens):,} tokens ---\n{text}\n--- end ---\n")
    with atomic(folder / INPUTS) as scratch:
        scratch.write_text("\n".join(shown), encoding="utf-8", errors="replace")
    print("\n".join(map(as_text, shown[-1].split("\n"))), flush=True)


def check_input(guard: Guard, cases: Sequence[Case]) -> Outcome:
    if not isinstance(guard, NeuralGuard):
        return skipped("This guard builds no model input of its own.")
    tokenizer = guard.checkpoint.tokenizer
    firsts = _first_of_each_part(cases)
    for part, case in firsts.items():
        one, other = (_tokens(guard, case.with_text(probe)) for probe in _PROBES)
        if one == other:
            return judged(
                f"Two different {part}s give the same tokens.",
                "The template drops the judged text, or the tokenizer cannot spell it. "
                "Check guard.template, and that the folder holds this model's own tokenizer.",
            )
        if tokenizer.bos_token_id is not None and one[:2] == [tokenizer.bos_token_id] * 2:
            return judged(
                f"The input for a {part} opens with {tokenizer.bos_token} twice.",
                "The template adds a start token that is already there. Take one out of guard.template, or out of "
                "the checkpoint's chat template.",
            )
    spelt = [token for case in cases for token in tokenizer(case.text, add_special_tokens=False)["input_ids"]]
    unknown = spelt.count(tokenizer.unk_token_id)
    if unknown > _MAX_UNKNOWN * len(spelt):
        return judged(
            f"{unknown:,} of the {len(spelt):,} tokens of judged text are unknown to the tokenizer.",
            "The model cannot read this language, or the tokenizer is not its own. Choose a guard that can, or "
            "restore the tokenizer's files.",
        )
    return judged(f"The judged text reaches the model, with no doubled start token. See {INPUTS}.", None)


def _first_of_each_part(cases: Sequence[Case]) -> dict[Part, Case]:
    firsts: dict[Part, Case] = {}
    for case in cases:
        firsts.setdefault(case.part, case)
    return firsts


def _tokens(guard: NeuralGuard, case: Case) -> list[int]:
    return list(guard.encode(case)["input_ids"])
