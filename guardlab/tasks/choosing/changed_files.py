"""Whether a finished run's guard is still the one that its config would load.

File times decide, since a run's config is never built into objects.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from guardlab.core.files import MODEL_FOLDER
from guardlab.runs.stored import StoredRun

_ROUNDING_S = 1  # of a run's `created`


def changed_since(run: StoredRun, guard: dict[str, Any]) -> list[str]:
    """The settings that name a file or model which was written after the run began."""
    ended = datetime.fromisoformat(run.provenance["created"]).timestamp()
    began = ended - run.provenance["seconds"] + _ROUNDING_S
    return [text for text in _texts(guard) if any(time > began for time in _write_times(text))]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str) and value.strip("./~"):
        yield value


def _write_times(text: str) -> Iterator[float]:
    module = text.rpartition(":")[0]  # of guard.fn
    for name in (text, module, f"{module.replace('.', '/')}.py") if module else (text,):
        with suppress(OSError, ValueError, RuntimeError):  # text that is no path
            path = Path(name).expanduser()
            folder = path / MODEL_FOLDER if (path / MODEL_FOLDER).is_dir() else path
            files = folder.iterdir() if (folder / "config.json").is_file() else [path]
            yield from (file.stat().st_mtime for file in files if file.is_file())
