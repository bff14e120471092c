"""A guard's scores on harmless windows, which hold the false alarms per text fixed whatever its length."""

import json
import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

from guardlab.core.errors import InputError
from guardlab.core.files import atomic

CALIBRATION_FILE = "calibration.json"
_FORMAT = 1


@dataclass(frozen=True)
class Calibration:
    """Conformal p-values under a union bound, so the windows of one text may depend on each other in any way."""

    scores: tuple[float, ...]  # ascending
    made_for: Mapping[str, Any]  # the guard and the shape of its windows

    def false_alarm_bound(self, score: float, windows: int) -> float:
        """At most this share of harmless texts with so many windows have one that scores as high. It may exceed 1."""
        as_high = len(self.scores) - bisect_left(self.scores, score)
        return windows * (as_high + 1) / (len(self.scores) + 1)

    def most_windows(self, rate: float) -> int:
        """In a text with more, no score at all could raise the alarm."""
        return math.floor(Fraction(str(rate)) * (len(self.scores) + 1))

    def shortfall(self, windows: int, rate: float) -> str:
        needed = math.ceil(windows / Fraction(str(rate))) - 1
        return (
            f"Holding false alarms at {rate:g} over {windows:,} window(s) takes {needed:,} calibration windows, and "
            f"there are {len(self.scores):,}. Calibrate on more harmless text, or raise intervention.false_alarms."
        )

    def save(self, folder: Path) -> None:
        with atomic(folder / CALIBRATION_FILE) as scratch:
            scratch.write_text(json.dumps({"format": _FORMAT, **asdict(self)}), encoding="utf-8")

    @classmethod
    def load(cls, place: str) -> Self:
        """From the file, or the run folder that holds it."""
        path = Path(place).expanduser()
        try:
            stored = json.loads((path / CALIBRATION_FILE if path.is_dir() else path).read_bytes())
            scores = stored["scores"]
            if stored["format"] != _FORMAT or not isinstance(stored["made_for"], dict):
                raise ValueError("it has another format")
            if not scores or not all(type(score) in (int, float) and math.isfinite(score) for score in scores):
                raise ValueError("its scores are not a list of numbers")
        except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(
                f"intervention.calibration={place} cannot be read ({type(error).__name__}: {error}). "
                f"Give the {CALIBRATION_FILE} of a run with intervention.false_alarms, or its folder."
            ) from error
        return cls(tuple(sorted(scores)), stored["made_for"])
