"""The library. Its public names are those of `guardlab` itself, and docs/library.md describes them."""

from guardlab.api.calls import compare, evaluate, load_run, repair
from guardlab.api.outcomes import BrokenRunError, Comparison, Run

__all__ = ["BrokenRunError", "Comparison", "Run", "compare", "evaluate", "load_run", "repair"]
