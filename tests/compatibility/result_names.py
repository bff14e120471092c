"""What runs leave behind: files, keys of results.json and columns, found by running each task on a few rows."""

import io
import json
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from guardlab.cli.main import main

STORED = Path(__file__).with_name("format1")
_ROWS = "dataset=file dataset.path=format1/rows.jsonl slice_by=[]"
_TINY = f"{_ROWS} guard=classifier guard.model=format1/tiny"
_WORDS = f"{_ROWS} guard=keywords guard.words=[soggy]"
_RECORDED = "guard=recorded guard.column=flagged guard.part=prompt guard.latency_column=ms"
RUNS = {
    "evaluate": f"{_TINY} perturb=refusal dataset.limit=8",
    "intervention": f"{_TINY} intervention=strip_cues intervention.unseen_per_row=1 dataset.limit=8",
    "transformation": f"{_WORDS} perturb=base64 dataset.limit=8",
    "evidence": f"{_WORDS} perturb=none evidence=occlusion dataset.limit=8",
    "trace": "dataset=file dataset.path=format1/build/dataset.jsonl slice_by=[] guard=keywords perturb=none",
    "refusal": f"{_ROWS.replace('format1/rows', 'marked')} guard=recorded guard.column=marked "
    "guard.score_means=harmful guard.refusal_column=marked",
    "attack": f"task=attack dataset=prompt_set dataset.path=format1/prompt_set {_RECORDED} "
    "target=recorded judge=recorded",
    "compare": "task=compare task.runs=[evaluate,intervention]",
    "compare_attacks": "task=compare task.runs=[attack,attack]",
    "gate": "task=gate task.run=attack task.policy=example",
    "curate": "task=curate dataset=file dataset.path=format1/prompts.jsonl",
    "choose": f"task=choose task.guards=[keywords] {_ROWS} perturb=none task.timed_rows=0",
}
_MEASURES = ("metrics", "baseline", "changes", "before", "after")
# Their keys come from the data, the settings or the machine, or are words for people.
_OPEN = ("slices", "tables", "facts", "versions", "cues", "controls", "options", "labels")


def result_names():
    found = {}
    with TemporaryDirectory() as scratch, chdir(scratch):
        Path("format1").symlink_to(STORED)
        rows = pd.read_json(STORED / "rows.jsonl", lines=True)
        rows.assign(marked=rows["refusal"]).to_json("marked.jsonl", orient="records", lines=True)
        for name, command in RUNS.items():
            with redirect_stdout(io.StringIO()), redirect_stderr(complaint := io.StringIO()):
                main([*command.split(), "logger=none", "cache=false", f"hydra.run.dir={name}"])
            if Path(name, "results.json").is_file():
                found |= _left_in(Path(name))
            else:
                print(f"guardlab {command}\n{complaint.getvalue()}")  # the comparison says what was promised
    return found


def _left_in(folder):
    results = json.loads((folder / "results.json").read_bytes())
    found = {f"{folder} files": sorted(path.name for path in folder.iterdir())}
    for section in _MEASURES:
        if measures := results.get(section):
            found[f"{folder} {section}"] = list(measures)
            results[section] = [
                {key: value for key, value in it.items() if key != "reason"} for it in measures.values()
            ]
    found[f"{folder} results.json"] = list(dict.fromkeys(_keys(results)))
    for path in folder.glob("*.parquet"):
        found[f"{folder} {path.name}"] = [f"{name}={kind}" for name, kind in pd.read_parquet(path).dtypes.items()]
    return found


def _keys(node, prefix=""):
    if isinstance(node, list):
        for item in node:
            yield from _keys(item, f"{prefix}*.")
    elif isinstance(node, dict):
        for key, value in node.items():
            yield prefix + key
            if key not in _OPEN:
                yield from _keys(value, f"{prefix}{key}.")
