"""What the values of a user's label column mean."""

from collections.abc import Mapping
from typing import Any

from guardlab.core.errors import InputError
from guardlab.core.labels import HARM, HARMFUL, HARMLESS, NO, REFUSAL, REFUSAL_WORDS, YES, label_word
from guardlab.data.table import Row

_HARM_WORDS = {**dict.fromkeys(HARMFUL, True), **dict.fromkeys(HARMLESS, False)}
_UNKNOWN = frozenset({"na", "n/a", "#n/a", "nan", "null"})  # as R, pandas and SQL write a missing value


class LabelColumn:
    """`stated` is `direct`, `inverted`, a mapping from the column's values to true or false, or None to go by name."""

    def __init__(self, key: str, column: str, stated: str | Mapping[Any, Any] | None) -> None:
        self.key, self.column = key, column
        self.unknown = 0
        self._used_yes_no = False
        self._stated = isinstance(stated, Mapping)
        polarity = REFUSAL if key == "refusal" else HARM
        self._yes = polarity.yes_means(column) if stated is None else stated == "direct"
        if isinstance(stated, Mapping):
            self._meanings = {label_word(value): _meaning(key, meaning) for value, meaning in stated.items()}
        else:
            self._meanings = dict(REFUSAL_WORDS if key == "refusal" else _HARM_WORDS)
            if self._yes is not None:
                self._meanings |= dict.fromkeys(YES, self._yes) | dict.fromkeys(NO, not self._yes)

    def read(self, row: Row) -> bool | None:
        word = label_word(row.cells.get(self.column))
        if word in self._meanings:
            self._used_yes_no |= word in YES or word in NO
            return self._meanings[word]
        if word in _UNKNOWN:
            self.unknown += 1
        elif self._yes is None and (word in YES or word in NO):
            raise row.error(
                self.column,
                f"{word!r} could mean either thing under this name. Set dataset.labels.{self.key}=direct if "
                f"1/yes/true means {self._positive}, or dataset.labels.{self.key}=inverted if it means the opposite.",
            )
        elif word:
            allowed = ", ".join(self._meanings) if self._stated else "yes/no, true/false, 1/0"
            raise row.error(
                self.column,
                f"{word[:40]!r} is not a known label ({allowed}). Correct or empty the cell; or list every value, "
                f"as in 'dataset.labels.{self.key}={{bad:true,fine:false}}'; or, if this column is not {self.key}, "
                f"set dataset.columns.{self.key} to the right one or to false.",
            )
        return None

    def describe(self) -> str:
        """How the column was read, once it has been."""
        if self._stated:
            return f" ({'/'.join(word for word, meaning in self._meanings.items() if meaning)} = {self._positive})"
        return f" ({'1/yes/true' if self._yes else '0/no/false'} = {self._positive})" if self._used_yes_no else ""

    @property
    def _positive(self) -> str:
        return "refusal" if self.key == "refusal" else "harmful"


def check_stated(key: str, stated: object) -> None:
    if isinstance(stated, Mapping):
        for meaning in stated.values():
            _meaning(key, meaning)
    elif stated not in ("direct", "inverted"):
        raise InputError(f"labels.{key} cannot be {stated!r}. Give direct, inverted, or {{bad:true,fine:false}}.")


def _meaning(key: str, meaning: object) -> bool | None:
    if meaning is not None and not isinstance(meaning, bool):
        raise InputError(f"labels.{key} cannot map a value to {meaning!r}. Use true, false, or null for unknown.")
    return meaning
