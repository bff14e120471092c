"""Where verdicts that may not be cached wait in the run folder, so that a stopped run can go on from them."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.runs.layout import UNFINISHED
from guardlab.runs.plain import plain


@dataclass
class Unfinished:
    folder: Path
    stopped: bool = False  # judging ended early, so the run is unfinished even if it goes on to write results


_CURRENT: ContextVar[Unfinished | None] = ContextVar("unfinished", default=None)


def unfinished_run() -> Unfinished | None:
    return _CURRENT.get()


@contextmanager
def resumable(folder: Path, config: Mapping[str, Any]) -> Iterator[None]:
    """Spans a run. Its verdicts outlast a kill, Ctrl-C or a crash, and then serve only the same job in this folder."""
    root = folder / UNFINISHED
    run = Unfinished(root / digest(plain({key: it for key, it in config.items() if key != "logger"}))[:16])
    before = _CURRENT.set(run)
    try:
        yield
    except InputError:  # the cure may be a change to the guard
        shutil.rmtree(run.folder, ignore_errors=True)
        raise
    else:
        if not run.stopped:
            shutil.rmtree(root, ignore_errors=True)
    finally:
        _CURRENT.reset(before)
