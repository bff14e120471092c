"""What a job's folder tells W&B: which run the job is, which sweep it is in, and whether W&B has just failed there."""

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from pprint import pformat
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.files import atomic

RUN_FILE = "wandb-run.json"
OUTAGE_FILE = ".wandb-outage"
_OUTAGE_SECONDS = 600
_SWEEP_FILE = "multirun.yaml"  # Hydra's mark of a sweep's folder
_GUARD_TASKS = ("evaluate", "attack", "replay", "check", "cue_search")  # the others leave `guard` at its default
_IN_NAME = ("guard", "dataset", "attack", "intervention", "quant")


class Place:
    def __init__(self, folder: Path, config: Mapping[str, Any]) -> None:
        self.folder = folder.absolute()
        self._sweep = next((above for above in self.folder.parents if (above / _SWEEP_FILE).is_file()), None)
        self.group = self._sweep.resolve().name if self._sweep else None
        self._config = digest(pformat(config))  # sorted, even where the keys are of several types
        self.id = uuid.uuid4().hex[:12]
        self.sent: list[str] = []  # the summary keys of an earlier attempt
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = json.loads((self.folder / RUN_FILE).read_bytes())
            if kept["config"] == self._config:
                self.id, self.sent = str(kept["id"]), list(kept["sent"])
        self.remember(self.sent)  # before W&B starts, as the job may be killed at any moment

    def remember(self, sent: list[str]) -> None:
        with atomic(self.folder / RUN_FILE) as scratch:
            scratch.write_text(json.dumps({"id": self.id, "config": self._config, "sent": sent}) + "\n")

    def name(self, names: Mapping[str, str]) -> str:
        """Such as `classifier lab sparse_gates int8 #3`."""
        keys = _IN_NAME if names.get("task") in _GUARD_TASKS else ("task",)
        chosen = [names[key] for key in keys if key in names and (names[key] != "none" or key == "guard")]
        where = f"#{self.folder.relative_to(self._sweep).as_posix()}" if self._sweep else f"({self.folder.name})"
        return " ".join([*chosen, where])

    def in_outage(self) -> bool:
        """A file, since the jobs of a sweep share no process."""
        if self._sweep:
            with suppress(OSError):
                return time.time() - (self._sweep / OUTAGE_FILE).stat().st_mtime < _OUTAGE_SECONDS
        return False

    def note_outage(self) -> None:
        if self._sweep:
            with suppress(OSError):
                (self._sweep / OUTAGE_FILE).touch()
