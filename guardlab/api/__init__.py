"""The library, which docs/library.md describes.

Each call becomes a Job, runs as it would on the command line, and reads its folder back.
"""

from guardlab.api.choosing import choose
from guardlab.api.measuring import evaluate, repair, scan
from guardlab.api.returned import BrokenRunError, Choice, Comparison, GateResult, Run
from guardlab.api.stored import compare, gate, load_run

__all__ = [
    "BrokenRunError",
    "Choice",
    "Comparison",
    "GateResult",
    "Run",
    "choose",
    "compare",
    "evaluate",
    "gate",
    "load_run",
    "repair",
    "scan",
]
