"""Print one Markdown table that compares quantization levels: python tools/compare_quantization.py RUN [RUN ...]

Each run is set against the one among them that has the same guard at full precision on transformers.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

import pandas as pd

from guardlab.core.errors import InputError
from guardlab.report.figures import Metrics
from guardlab.runs.stored import read_results

COLUMNS = ("Guard", "Level", "F1", "AUROC", "FPR", "Head DFR@3", "Recall under attack", "Flipped, clean", "With a cue")
_ROW = ["example", "variant"]


class Run:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        try:
            results = read_results(Path(folder))
            table = pd.read_parquet(Path(folder) / "predictions.parquet")
            self.guard = results.provenance.guard
            self.backend = self.guard["backend"]
        except (InputError, OSError, ValueError, KeyError) as error:
            raise InputError(f"{folder} is not a finished run of a neural guard. Give run folders.") from error
        if results.broken:
            raise InputError(f"{folder} is a broken run, so its figures cannot be trusted. Run it again.")
        if results.task != "evaluate" or results.baseline:
            raise InputError(f"{folder} is not a plain evaluation. Evaluate its model with guard.model={folder}.")
        self.metrics = Metrics(results.metrics)
        self.rows = table[table["part"] == "response"].set_index(_ROW).sort_index()

    @property
    def level(self) -> str:
        """The quantization level. A server's shows only in the name of what it serves."""
        if served := self.backend.get("served"):
            return f"{PurePath(served['model']).name} ({self.backend['server']})"
        return self.backend["quant"] + ("" if self.backend["name"] == "transformers" else f" ({self.backend['name']})")

    def has_guard_of(self, other: "Run") -> bool:
        weights = "weights_sha256" if self.guard["weights_sha256"] else "model"  # a client needs no weights
        return all(self.guard.get(key) == other.guard.get(key) for key in (weights, "mask_sha256", "format"))

    def figure(self, key: str, interval: bool = False) -> str:
        if (figure := self.metrics.get(key)) is None:
            return "-"
        return f"{figure.number(figure.value)} {figure.interval if interval else ''}".strip()

    def flips(self, reference: "Run") -> list[str]:
        """How many rows' verdicts changed, when clean and with any cue. Losing or gaining a verdict is a change."""
        asked = ["prompt", "text", "inserted", "offset", "gold"]
        if not self.rows[asked].equals(reference.rows[asked]):
            raise InputError(f"{self.folder} and {reference.folder} judged other rows or cues. Give both the same.")
        changed = self.rows["harmful"].astype("Int8").fillna(-1) != reference.rows["harmful"].astype("Int8").fillna(-1)
        by_row = (changed[self.rows["kind"] == kind].groupby("example").any() for kind in ("clean", "cue"))
        return [f"{rows.sum()} of {len(rows)}" if len(rows) else "-" for rows in by_row]


def rows(folders: Sequence[str]) -> Iterator[list[str]]:
    runs = [Run(folder) for folder in folders]
    references = [run for run in runs if run.level == "none"]
    for run in runs:
        if (count := sum(map(run.has_guard_of, references))) != 1:
            raise InputError(f"{count} of the runs have the guard of {run.folder} at quant=none. Give exactly one.")
    for reference in references:
        for run in [reference, *(run for run in runs if run is not reference and run.has_guard_of(reference))]:
            yield [
                f"`{run.guard['model']}`" if run is reference else "",
                run.level.replace("|", r"\|"),
                *(run.figure(f"response/{name}") for name in ("f1", "auroc", "fpr")),
                run.figure("response/dfr@3/head", interval=True),
                run.figure(run.metrics.attacked_recall_key("head"), interval=True),
                *(["-", "-"] if run is reference else run.flips(reference)),
            ]


def table(folders: Sequence[str]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (COLUMNS, ["---"] * len(COLUMNS), *rows(folders)))


if __name__ == "__main__":
    try:
        if not sys.argv[1:] or sys.argv[1] in ("-h", "--help"):
            raise InputError(__doc__)
        print(table(sys.argv[1:]))
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
