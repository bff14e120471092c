"""How one check ends. Its words go into results.json, so they name rows by id and never quote them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Outcome:
    status: Literal["passed", "failed", "skipped"]
    found: str  # what was measured, or why the check does not apply
    cure: str | None = None  # for a failure: its likely cause, and what to do


def judged(found: str, cure: str | None) -> Outcome:
    return Outcome("failed" if cure else "passed", found, cure)


def skipped(why: str) -> Outcome:
    return Outcome("skipped", why)
