"""What a job's exit code means, and which of its files can be fetched."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from guardlab.core.errors import ExitCode
from guardlab.core.privacy import holds_row_text
from guardlab.server.messages import Decision, Record

RESULTS = "results.json"
FIGURE_FILES = {
    RESULTS: "application/json",
    "report.html": "text/html",
    "junit.xml": "application/xml",
    "summary.md": "text/markdown",
}
_PAGES = ("report.html", "summary.md")  # they repeat the slices, and cannot be filtered
# The rows themselves, and the operator's paths, addresses and prompts.
TEXT_FILES = {
    "predictions.parquet": "application/vnd.apache.parquet",
    "flipped.parquet": "application/vnd.apache.parquet",
    "rows.html": "text/html",
    "relabel.csv": "text/csv",
    "config.yaml": "application/yaml",
}

_DECISIONS: dict[int | None, Decision] = {
    ExitCode.DONE: "pass",
    ExitCode.GATE_FAILED: "fail",
    ExitCode.GATE_INCONCLUSIVE: "inconclusive",
}


def outcome(task: str, code: int | None, folder: Path) -> dict[str, Any]:
    """A record's fields. The code alone is not enough: Python, too, exits with 1 when it cannot start."""
    if (folder / RESULTS).is_file():
        if task == "gate" and code in _DECISIONS:
            return {"state": "done", "exit_code": code, "decision": _DECISIONS[code]}
        if code == ExitCode.DONE:
            return {"state": "done", "exit_code": code}
    if code == ExitCode.BAD_INPUT:
        return {"state": "rejected", "exit_code": code, "detail": "Bad input or configuration. The log says what."}
    how = "was killed" if code is None or code < 0 else "crashed, or its results cannot be trusted"
    return {"state": "broken", "exit_code": code, "detail": f"The job {how}. See its log."}


def files_of(record: Record, folder: Path, share_text: bool) -> list[str]:
    """A job that was stopped offers none, whatever it wrote in its last moments."""
    if record.state not in ("done", "broken"):
        return []
    names = [*FIGURE_FILES, *(TEXT_FILES if share_text else ())]
    present = [name for name in names if (folder / name).is_file() and not (folder / name).is_symlink()]
    if share_text:
        return present
    private = _PAGES if RESULTS in present and filtered_results(folder) else ()
    return [name for name in present if name not in private and not holds_row_text(folder / name)]


def filtered_results(folder: Path) -> dict[str, Any] | None:
    """A job's results less what clients must not see, or None if the file can go out as it is."""
    return _filtered(folder, (folder / RESULTS).stat().st_mtime_ns)


@lru_cache(maxsize=1024)
def _filtered(folder: Path, _version: int) -> dict[str, Any] | None:
    from guardlab.runs.sharing import shareable  # the server starts without pandas

    try:
        results = json.loads((folder / RESULTS).read_bytes())
        filtered = shareable(results, folder) if results["slices"] or "judge" in results["provenance"] else results
    except (OSError, ValueError, KeyError, TypeError, AttributeError):  # it is no run's or gate's, so it has no slices
        return None
    return None if filtered == results else filtered
