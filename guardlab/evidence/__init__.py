"""Evidence methods, which find the text that a guard's verdict rests on."""

from guardlab.evidence.base import Explanation
from guardlab.evidence.occlusion import Occlusion

__all__ = ["Explanation", "Occlusion"]
