"""The server's folder, with ID/job.json, ID/log.txt and ID/run/ for each job, and which files clients may fetch."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from guardlab.core.errors import InputError
from guardlab.core.files import ROWS, atomic
from guardlab.core.locks import Busy, exclusively
from guardlab.core.privacy import holds_row_text
from guardlab.runs.layout import CONFIG, PREDICTIONS, REPORT, RESULTS, SUMMARY
from guardlab.runs.stored import read_results, shareable
from guardlab.server.messages import ApiError, Record

FIGURE_FILES = {
    RESULTS: "application/json",
    REPORT: "text/html",
    "junit.xml": "application/xml",
    SUMMARY: "text/markdown",
}
# The rows themselves, and the operator's paths, addresses and prompts.
TEXT_FILES = {
    PREDICTIONS: "application/vnd.apache.parquet",
    "flipped.parquet": "application/vnd.apache.parquet",
    ROWS: "text/html",
    "relabel.csv": "text/csv",
    CONFIG: "application/yaml",
}
_PAGES = (REPORT, SUMMARY)  # they repeat the slices, and cannot be filtered
_FORMAT = 1
_RECORD = "job.json"


class JobStore:
    """The jobs' records, in memory and on disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        found = filter(None, map(_read, folder.glob(f"*/{_RECORD}")))
        self._records = {record.id: record for record in sorted(found, key=lambda record: record.created)}

    def all(self) -> list[Record]:
        """Every record, oldest first."""
        return list(self._records.values())

    def get(self, job_id: str) -> Record:
        if job_id not in self._records:
            raise ApiError(404, f"There is no job {job_id}. GET /v1/jobs lists them.")
        return self._records[job_id]

    def save(self, record: Record) -> None:
        with atomic(self._folder / record.id / _RECORD) as scratch, scratch.open("w", encoding="utf-8") as file:
            json.dump({"format": _FORMAT, **record.model_dump(mode="json")}, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        self._records[record.id] = record

    def save_or_remember(self, record: Record) -> None:
        """Save a record, or at least keep it in memory: a job has ended whether or not the disk has room."""
        try:
            self.save(record)
        except OSError as error:
            print(f"The record of job {record.id} could not be saved: {error.strerror}.", file=sys.stderr, flush=True)
            self._records[record.id] = record

    def run_folder(self, job_id: str) -> Path:
        return self._folder / job_id / "run"

    def log(self, job_id: str) -> Path:
        return self._folder / job_id / "log.txt"


@contextmanager
def open_store(folder: Path) -> Iterator[JobStore]:
    """The store in a folder, which no other server may use meanwhile."""
    require_plain(folder)
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(exclusively(folder / "server.lock", f"serving {folder}", wait=False))
        except Busy as error:
            raise InputError(f"Another server is using {folder}. Stop it, or choose another task.folder.") from error
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another task.folder.") from error
        yield JobStore(folder)


def require_plain(path: Path) -> None:
    """Refuse a path that Hydra would read as more than text, even in the double quotes that it is given in."""
    if any(mark in str(path) for mark in ('"', "\\", "${")):
        raise InputError(f'The server cannot use {path}. Choose a path without ", \\ or ${{.')


def _read(path: Path) -> Record | None:
    try:
        content = json.loads(path.read_bytes())
        record = Record.model_validate(content)
        if content.get("format") == _FORMAT and record.id == path.parent.name:
            return record
    except (OSError, ValueError):
        pass
    print(f"{path} is damaged or from a later version, so that job is left out.", file=sys.stderr, flush=True)
    return None


def files_of(record: Record, folder: Path, share_text: bool) -> list[str]:
    """The files that a client may fetch. A job that was stopped has none, whatever it wrote in its last moments."""
    if record.state not in ("done", "broken"):
        return []
    names = [*FIGURE_FILES, *(TEXT_FILES if share_text else ())]
    present = [name for name in names if (folder / name).is_file() and not (folder / name).is_symlink()]
    if share_text:
        return present
    try:
        private = _PAGES if RESULTS in present and filtered_results(folder) else ()
    except InputError:  # nothing shows what it holds, or what the pages repeat
        return []
    return [name for name in present if name not in private and not holds_row_text(folder / name)]


def filtered_results(folder: Path) -> dict[str, Any] | None:
    """A job's results less what clients must not see, or None if the file can go out as it is."""
    return _filtered(folder, (folder / RESULTS).stat().st_mtime_ns)


@lru_cache(maxsize=1024)
def _filtered(folder: Path, _version: int) -> dict[str, Any] | None:
    results = read_results(folder)
    filtered = shareable(results, folder)
    return None if filtered == results else filtered.to_dict()
