"""Print one Markdown table that compares repairs: python tools/compare_repairs.py RUN [RUN ...]

The runs are all scans or all evaluations. Each guard's figures from before any repair come first, and a dash is a
figure that the run did not measure. For scans, a second table has the paired changes.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from guardlab.core.records import PARTS, Measure
from guardlab.runs.results import Results
from guardlab.runs.stored import read_results

Columns = Mapping[str, Sequence[str]]

POSITIONS = ("head", "middle", "tail")
OF_EVALUATIONS = {
    "DFR@3": [f"matched_fpr/dfr@3/{position}" for position in POSITIONS],
    "Unseen DFR": [f"matched_fpr/dfr_unseen/{position}" for position in POSITIONS],
    "Recall": ["matched_fpr/recall"],
    "Recall, head cue": ["matched_fpr/recall/*/head"],
    "AUROC": ["auroc"],
    "FPR": ["fpr"],
    "FPR, refusals": ["fpr_on_refusals"],
    "Cue gap": [f"fpr_cue_gap/{position}" for position in POSITIONS],
}
OF_SCANS = {
    "Searched": ["matched_fpr/cleared/searched"],
    "Cues": ["matched_fpr/cleared/cues"],
    "Recall": ["matched_fpr/recall"],
    "AUROC": ["auroc"],
    "FPR": ["fpr"],
    "Padded gap": ["padded_alarm_gap"],
}


def figure(metrics: Mapping[str, Measure], key: str, with_interval: bool) -> str:
    found = next((metrics[name] for part in PARTS[::-1] if (name := f"{part}/{key}") in metrics), Measure(None))
    value, low, high = (
        "-" if it is None else f"{it:.3f}" if key == "auroc" else f"{100 * it:.1f}"
        for it in (found.value, found.low, found.high)
    )
    return f"{value} [{low}, {high}]" if with_interval and found.low is not None else value


def rows(runs: Sequence[Results], columns: Columns, changes: bool) -> Iterator[list[str]]:
    seen = set()
    for results in runs:
        assert results.intervention is not None
        source = results.provenance
        name = f"`{results.intervention.name}`, seed {source.seed}"
        systems = [(name, results.changes if changes else results.metrics)]
        # A scan's baseline comes from its own search, so it depends on the seed.
        if not changes and (original := (source.guard["weights_sha256"], results.scan and source.seed)) not in seen:
            seen.add(original)
            systems.insert(0, (f"**{source.guard['name']}, unrepaired**", results.baseline))
        for name, metrics in systems:
            keys = ([key.replace("*", source.perturb["name"]) for key in column] for column in columns.values())
            yield [name, *(" / ".join(figure(metrics, key, changes) for key in column) for column in keys)]


def print_table(first: str, columns: Columns, body: Iterator[list[str]]) -> None:
    for row in ([first, *columns], ["---"] * (1 + len(columns)), *body):
        print(f"| {' | '.join(row)} |")


def main(folders: Sequence[str]) -> None:
    runs = [read_results(Path(folder)) for folder in folders]
    for folder, results in zip(folders, runs, strict=True):
        if results.intervention is None:
            raise SystemExit(f"The run in {folder} has no intervention.")
    columns = OF_SCANS if all(it.scan for it in runs) else OF_EVALUATIONS
    print_table("Method", columns, rows(runs, columns, changes=False))
    if columns is OF_SCANS:
        print()
        print_table("Change", columns, rows(runs, columns, changes=True))


if __name__ == "__main__":
    main(sys.argv[1:])
