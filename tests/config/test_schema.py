from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Protocol

import pytest

from guardlab.config.schema import Checker, build


class Engine(Protocol):
    def start(self) -> None: ...


def machine(
    name: str,
    size: int = 1,
    mode: Literal["fast", "slow"] = "fast",
    words: Sequence[str] = (),
    path: Path | None = None,
    engine: Engine | None = None,
):
    return locals()


def check(**given):
    checker = Checker()
    return checker.call("m.", machine, given), checker.faults


def test_values_arrive_with_their_declared_types_and_text_stays_text():
    component, faults = check(name=2024, path="a.csv", words=["${seed}"], engine={"_target_": "fractions.Fraction"})
    assert faults == []
    made = build(component)
    assert (made["name"], made["path"], made["words"], made["engine"]) == ("2024", Path("a.csv"), ["${seed}"], 0)


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({"name": "???"}, "m.name is required. Add m.name=VALUE."),
        ({"size": 1.5}, "m.size cannot be 1.5. It should be a valid integer."),
        ({"size": True}, "m.size cannot be true. Give a number."),
        ({"size": None}, "m.size cannot be null. It should be a valid integer."),
        ({"mode": "slwo"}, "m.mode cannot be 'slwo'. Did you mean 'slow'? Choose from: fast, slow."),
        ({"words": "one"}, "m.words cannot be 'one'. Give a list, in square brackets."),
        ({"engine": "v8"}, "m.engine cannot be 'v8'. It takes a component"),
        ({"engine": {"_target_": "fractions.Fracture"}}, "m.engine names fractions.Fracture, which cannot be imported"),
        ({"sise": 2}, "m.sise is not a key. Did you mean 'size'?"),
    ],
)
def test_a_fault_names_its_key_and_cure(given, fault):
    _, [found] = check(**{"name": "x", **given})
    assert found.startswith(fault)
