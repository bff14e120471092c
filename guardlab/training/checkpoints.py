"""A fit's checkpoint on disk: written whole, and checked before it is trusted."""

import logging
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from guardlab.core.files import atomic

log = logging.getLogger(__name__)


class WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own way copies a checkpoint in memory and again in /tmp, where a kill leaves it."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        # Given a name in place of a file, torch does not say why a write failed.
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)


def sound_checkpoint(path: Path) -> Path | None:
    """None if it is absent or damaged. torch writes a checksum for each tensor, but does not read them."""
    if not path.exists():
        return None
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # damage shows as errors of many kinds
        if archive.testzip() is None:
            return path
    log.warning("The checkpoint %s is damaged, so the fit starts again.", path)
    return None
