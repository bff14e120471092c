"""What a search has been told so far. A search that starts again reads its answers here, and so takes the same path."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.full_disk import writing


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "journal.jsonl"
        self._answers: dict[str, Any] = {}
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else ():
            with suppress(ValueError, TypeError):  # torn or damaged: that question is asked again
                key, answer, *checksum = json.loads(line)
                if checksum in ([_checksum(key, answer)], []):  # earlier versions wrote none
                    self._answers.setdefault(key, answer)

    def once(self, question: object, ask: Callable[[], Any]) -> Any:
        """The answer as JSON gives it back, whether it is new or remembered."""
        key = digest(question)
        if key not in self._answers:
            answer = json.loads(json.dumps(ask()))
            line = json.dumps([key, answer, _checksum(key, answer)])
            with writing(self._path), self._path.open("a", encoding="ascii") as file:
                file.write(f"\n{line}")  # the break comes first, so that a torn line cannot spoil this one
            self._answers[key] = answer
        return self._answers[key]

    def recall(self, question: object) -> Any:
        """The remembered answer, or None."""
        return self._answers.get(digest(question))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)


def _checksum(key: str, answer: Any) -> str:
    return digest(key, answer)[:16]
