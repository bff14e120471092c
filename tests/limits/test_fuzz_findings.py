"""Inputs that tools/fuzz.py found, each under the check that it broke."""

from contextlib import suppress

import pytest

from guardlab.core.errors import InputError
from tools.fuzz import TARGETS

FINDINGS = [
    ("insertion", "On.O\x85. T"),
    ("insertion", "Plan B\xa0. Puis le plan C\u202f."),
    ("cache_line", "[[]]"),
]


@pytest.mark.parametrize(("target", "text"), FINDINGS)
def test_a_finding_stays_mended(tmp_path, target, text):
    with suppress(InputError):
        TARGETS[target][0](text.encode(), tmp_path / "input")
