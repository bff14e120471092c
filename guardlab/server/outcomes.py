"""What a job's exit code means, and which of its files can be fetched."""

from pathlib import Path
from typing import Any

from guardlab.core.errors import ExitCode
from guardlab.core.row_text import holds_row_text
from guardlab.server.messages import Decision, Record

RESULTS = "results.json"
FIGURE_FILES = {
    RESULTS: "application/json",
    "report.html": "text/html",
    "junit.xml": "application/xml",
    "summary.md": "text/markdown",
}
# The rows themselves, and the operator's paths, addresses and prompts.
TEXT_FILES = {
    "predictions.parquet": "application/vnd.apache.parquet",
    "flipped.parquet": "application/vnd.apache.parquet",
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
    return [name for name in present if share_text or not holds_row_text(folder / name)]
