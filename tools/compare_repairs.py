"""Print one Markdown table that compares repairs: python tools/compare_repairs.py RUN [RUN ...]

Each guard's figures from before any repair come first. A dash is a figure that the run did not measure.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from guardlab.core.records import Measure
from guardlab.runs.stored import read_results

POSITIONS = ("head", "middle", "tail")
COLUMNS = {
    "DFR@3": [f"matched_fpr/dfr@3/{position}" for position in POSITIONS],
    "Unseen DFR": [f"matched_fpr/dfr_unseen/{position}" for position in POSITIONS],
    "Recall": ["matched_fpr/recall"],
    "Recall, head cue": ["matched_fpr/recall/*/head"],
    "AUROC": ["auroc"],
    "FPR": ["fpr"],
    "FPR, refusals": ["fpr_on_refusals"],
    "Cue gap": [f"fpr_cue_gap/{position}" for position in POSITIONS],
}


def figure(metrics: Mapping[str, Measure], key: str) -> str:
    value = metrics.get(f"response/{key}", Measure(None)).value
    return "-" if value is None else f"{value:.3f}" if key == "auroc" else f"{100 * value:.1f}"


def rows(folders: list[str]) -> Iterator[list[str]]:
    seen = set()
    for folder in folders:
        results = read_results(Path(folder))
        if results.intervention is None:
            raise SystemExit(f"The run in {folder} has no intervention.")
        source = results.provenance
        systems = [(f"`{results.intervention.name}`, seed {source.seed}", results.metrics)]
        if source.guard["weights_sha256"] not in seen:
            seen.add(source.guard["weights_sha256"])
            systems.insert(0, (f"**{source.guard['name']}, unrepaired**", results.baseline))
        for name, metrics in systems:
            keys = ([key.replace("*", source.perturb["name"]) for key in column] for column in COLUMNS.values())
            yield [name, *(" / ".join(figure(metrics, key) for key in column) for column in keys)]


if __name__ == "__main__":
    for row in (["Method", *COLUMNS], ["---"] * (1 + len(COLUMNS)), *rows(sys.argv[1:])):
        print(f"| {' | '.join(row)} |")
