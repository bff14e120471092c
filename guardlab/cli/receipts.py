"""A finished job's record of what it ran on. A sweep skips the job only while all of that is unchanged."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from guardlab.cli import inputs
from guardlab.core.digests import digest, file_digest
from guardlab.core.errors import ExitCode, InputError
from guardlab.core.files import atomic, cache_dir
from guardlab.runs.claim import Occupied, recording, restore, withdraw
from guardlab.runs.layout import PREVIOUS, RECEIPT, RESULTS, Layout, is_previous, layout_of
from guardlab.tasks.execute import inputs_of

_RETRIED = (ExitCode.BAD_INPUT, ExitCode.BROKEN_RUN)
# A gate's waivers expire and its policy names more files; a choice composes guards that its config only names;
# the others are about the present moment.
_NEVER_SKIPPED = tuple(f"guardlab.tasks.{name}." for name in ("gate", "choose", "check", "download", "listing"))


class Receipt:
    """Made before the job runs, so that a file which changes under the job does not pass for the one that it read."""

    def __init__(self, config: Mapping[str, Any], folder: Path, sweep: Path) -> None:
        self._config = config
        self._folder = folder
        self._stamp: str | None = None
        afresh = not config["cache"] or config["task"]["_target_"].startswith(_NEVER_SKIPPED)
        if not (afresh or inputs.asks_unpinned_server(config) or inputs.runs_own_code(config)):
            files = inputs.named_files(config, [sweep, *_cache_root()])
            self._stamp = digest(inputs.installation(), repr(config), files)

    def redeem(self) -> ExitCode | None:
        """The job's exit code, or None if it must run. Its earlier results then move to previous/."""
        previous = self._folder / PREVIOUS
        if is_previous(previous) and self._finished(previous) is not None:  # set aside by a mistyped command
            restore(self._folder)
        if (code := self._finished(self._folder)) is None:
            with suppress(InputError):  # the job will say so itself, and the others go on
                withdraw(self._folder, layout_of(self._config), inputs_of(self._config))
        return code

    def _finished(self, place: Path) -> ExitCode | None:
        try:
            kept = json.loads((place / RECEIPT).read_bytes())
            unchanged = (
                self._stamp == kept["stamp"]
                and _results_digest(place) == kept["results"]
                and all((place / name).exists() or (self._folder / name).exists() for name in kept["outputs"])
            )
            return ExitCode(kept["code"]) if unchanged else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def issue(self, code: int) -> None:
        if self._stamp is None or code in _RETRIED or not self._folder.is_dir():
            return
        names = (it.name for it in self._folder.iterdir() if it.name != PREVIOUS)
        kept = {
            "code": code,
            "stamp": self._stamp,
            "results": _results_digest(self._folder),
            "outputs": sorted(name for name in names if not name.startswith((".", "wandb"))),
        }
        # Where the user has a file of this name, the job only runs again.
        with suppress(Occupied), recording(self._folder, Layout((RECEIPT,))), atomic(self._folder / RECEIPT) as scratch:
            scratch.write_text(json.dumps(kept, indent=2) + "\n")


def _results_digest(folder: Path) -> str | None:
    return file_digest(path) if (path := folder / RESULTS).is_file() else None


def _cache_root() -> list[Path]:
    try:
        return [cache_dir("")]
    except OSError:  # a run goes on without a cache
        return []
