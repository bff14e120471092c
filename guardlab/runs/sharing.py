"""TEMPORARY: use `runs.stored.shareable`, which takes and gives `Results`."""

from pathlib import Path
from typing import Any

from guardlab.runs import stored
from guardlab.runs.results import Results


def shareable(results: dict[str, Any], folder: Path) -> dict[str, Any]:
    return stored.shareable(Results.model_validate(results), folder).to_dict()
