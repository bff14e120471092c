"""The text behind a guard's verdicts."""

from guardlab.evidence.explanation import Explanation
from guardlab.evidence.occlusion import Occlusion

__all__ = ["Explanation", "Occlusion"]
