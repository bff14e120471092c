"""The library, which docs/library.md describes.

Each call becomes a Job, runs as it would on the command line, and reads its folder back.
"""

from guardlab.api.measuring import evaluate, repair, scan
from guardlab.api.returned import BrokenRunError, Comparison, Run
from guardlab.api.stored import compare, load_run

__all__ = ["BrokenRunError", "Comparison", "Run", "compare", "evaluate", "load_run", "repair", "scan"]
