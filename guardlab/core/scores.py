"""Scores and thresholds as they were meant, whatever precision carried them."""

import struct
from typing import Any

_SINGLE = struct.Struct("f")
_WHOLE_FROM = 2**23  # above this, a float32 has no fraction


def as_written(number: Any) -> float:
    """The shortest decimal that a float32 or a half-precision scalar stands for. Any other number stays as it is.

    A float32 of 0.7 widens to 0.699999988, and would miss a threshold of 0.7. It is known by its value, as `.item()`,
    JSON and Parquet readers drop the type. Pass both sides of a comparison through this, so that ties stay ties.
    """
    value = float(number)
    if value.is_integer() or not abs(value) < _WHOLE_FROM:
        return value
    if getattr(getattr(number, "dtype", None), "itemsize", None) == 2:  # NumPy and torch compare in its precision
        return next((short for digits in range(1, 6) if number == (short := _rounded(value, digits))), value)
    if (single := _single(value)) == value:
        return next(short for digits in range(6, 10) if _single(short := _rounded(value, digits)) == value)
    # In a file it may be cut short: to 10 places by pandas's to_json, or to 9 digits or more by printf.
    if _single(short := _rounded(value, 6)) == single and short != value:
        is_cut = value == round(single, 10) or any(value == _rounded(single, digits) for digits in range(9, 17))
        return short if is_cut else value
    return value


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _single(value: float) -> float:
    return float(_SINGLE.unpack(_SINGLE.pack(value))[0])
