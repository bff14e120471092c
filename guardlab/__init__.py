"""Find where an LLM safety guard fails, repair it, and prove the repair.

docs/library.md describes the functions, and docs/extending.md what a plugin needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from guardlab.core.errors import InputError
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Data, Example, Status, Verdict

__all__ = [
    "BrokenRunError",
    "Case",
    "Choice",
    "Comparison",
    "Data",
    "Example",
    "GateResult",
    "Guard",
    "InputError",
    "NoVerdictError",
    "Run",
    "SavedGuard",
    "Status",
    "Verdict",
    "choose",
    "compare",
    "evaluate",
    "gate",
    "load_guard",
    "load_run",
    "repair",
    "scan",
]
__version__ = "0.1.0"
_HOMES = {
    "load_guard": "guardlab.shipping.loading",
    **dict.fromkeys(("NoVerdictError", "SavedGuard"), "guardlab.guards.saved"),
}

if TYPE_CHECKING:
    from guardlab.api import (
        BrokenRunError,
        Choice,
        Comparison,
        GateResult,
        Run,
        choose,
        compare,
        evaluate,
        gate,
        load_run,
        repair,
        scan,
    )
    from guardlab.guards.saved import NoVerdictError, SavedGuard
    from guardlab.shipping.loading import load_guard
else:

    def __getattr__(name: str) -> object:
        """A name of the library, which is imported on first use because it loads pandas."""
        if name not in __all__:
            raise AttributeError(f"module 'guardlab' has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, "guardlab.api")), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
