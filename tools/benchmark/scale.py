"""Whole commands in processes of their own: how time and memory grow with the rows, and how soon a command starts."""

import csv
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq

from guardlab.core.errors import InputError
from guardlab.core.records import Example
from tools.benchmark.goals import Agreement, Goal, Outcome, markdown
from tools.serving import REPO

if TYPE_CHECKING:  # it imports torch
    from tools.benchmark.subjects import Setup

LAST_RELEASE = "26170dd"
_MILLION = 1_000_000
_HEADLINES = ("prompt/flag_rate", "response/recall", "response/fpr", "response/f1", "response/dfr@3/head")
_STARTS = 5
_QUICK = {"`--help`": ["--help"], "`task=list`": ["task=list"], "a config error": ["guard=wildgard"]}


def scale(setup: "Setup", rows: int = 200_000) -> Outcome:
    """The last release and today's code on one file. The goals are for a million rows."""
    with tempfile.TemporaryDirectory() as folder:
        file = _write_rows(Path(folder, "rows.csv"), setup.all_rows(), rows)
        command = ["guard=keywords", "dataset=file", f"dataset.path={file}", "logger=none"]
        old, new = Path(folder, "old"), Path(folder, "new")
        # That release has no shortcut test. Without its neutral sentences, both judge the same texts.
        trees = {old: (_last_release(Path(folder, "release")), []), new: (REPO, ["perturb.pool=null"])}
        costs = {}
        for run, (tree, more) in trees.items():
            _warm_up(tree, folder)
            costs[run] = _measure([*command, *more, f"hydra.run.dir={run}"], folder, tree)
        agreement, size = _agreement(old, new), file.stat().st_size
        if (theirs := _headlines(old)) != (ours := _headlines(new)):
            raise RuntimeError(f"The figures differ: {theirs} in the last release, and {ours} now")
    names = {old: f"the last release, {LAST_RELEASE}", new: "guardlab"}
    lines = [[names[run], f"{seconds:.1f}", f"{peak / 1e9:.2f}"] for run, (seconds, peak) in costs.items()]
    table = markdown([f"{rows:,} rows, {size / 1e6:.0f} MB", "Seconds", "Peak memory, GB"], lines)
    workload, peak = f"{rows:,} rows with `guard=keywords`", costs[new][1] / 1e9
    goals = [Goal(f"{workload}, against the last release", "at least", 2.0, costs[old][0] / costs[new][0], agreement)]
    goals += [Goal(f"{workload}, peak memory", "under", 2.0, peak, agreement, "GB")] if rows >= _MILLION else []
    return Outcome(f"{table}\n\nBoth give the same {', '.join(f'`{key}`' for key in _HEADLINES)}.", goals)


def _last_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", LAST_RELEASE], cwd=REPO, capture_output=True, check=False)
    if archive.returncode:
        raise InputError(f"scale runs the commit {LAST_RELEASE}, which is not here. Use a clone with its history.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def _warm_up(tree: Path, folder: str) -> None:
    """Compile a tree's modules, and check that it is the one that gets imported."""
    command = [sys.executable, "-c", "import guardlab.cli.launch; print(guardlab.__file__)"]
    imported = subprocess.run(command, cwd=folder, env=_importing(tree), capture_output=True, text=True, check=True)
    if not Path(imported.stdout.strip()).resolve().is_relative_to(tree.resolve()):
        raise RuntimeError(f"Python imports {imported.stdout.strip()}, and not the guardlab in {tree}")


def _importing(tree: Path) -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": str(tree)}


def _agreement(*runs: Path) -> Agreement:
    """A text that only one run judged counts against them."""
    keys = ["example", "part", "variant"]
    theirs, ours = (pq.read_table(run / "predictions.parquet", columns=[*keys, "harmful"]) for run in runs)
    both = ours.join(theirs.cast(ours.schema), keys, join_type="full outer", right_suffix="_then")
    return Agreement(pc.sum(pc.equal(both["harmful"], both["harmful_then"])).as_py() or 0, len(both))


def _headlines(run: Path) -> dict[str, list[float | None]]:
    metrics = json.loads((run / "results.json").read_bytes())["metrics"]
    return {key: [metrics[key].get(it) for it in ("value", "k", "n")] for key in _HEADLINES}


def long_chats(setup: "Setup", rows: int = 300) -> Outcome:
    """`rows` chats of each length. A run on two turns is taken off each figure, as the cost of starting."""
    lines = [
        "| Turns in a chat | Seconds | Memory, MB | Run folder, MB | Each, times the first |",
        "|---|---|---|---|---|",
    ]
    examples, costs = setup.all_rows(), []
    for chats, turns in ((1, 2), (rows, 20), (rows, 200)):
        with tempfile.TemporaryDirectory() as folder:
            file = _write_chats(Path(folder, "chats.jsonl"), examples, chats, turns)
            command = ["guard=keywords", "guard.words=[zorblat]", "dataset=file", f"dataset.path={file}"]
            seconds, peak = _measure([*command, "logger=none", "hydra.run.dir=run"], folder)
            size = sum(it.stat().st_size for it in Path(folder, "run").rglob("*"))
        costs.append(np.array([seconds, peak / 1e6, size / 1e6]))
        if len(costs) > 1:
            own = costs[-1] - costs[0]
            ratios = ", ".join(f"{it:.1f}" for it in own / (costs[1] - costs[0]))
            lines.append(f"| {turns} | {' | '.join(f'{it:.1f}' for it in own)} | {ratios} |")
    return Outcome("\n".join(lines))


def start_up(setup: "Setup", rows: int = _STARTS) -> Outcome:
    lines = [f"| Command | Seconds, median of {rows} | Imports torch |", "|---|---|---|"]
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in _QUICK.items():
            imported = _run(["-X", "importtime", "-m", "guardlab", *arguments], folder)[1].split()
            seconds = median(_run(["-m", "guardlab", *arguments], folder)[0] for _ in range(rows))
            lines.append(f"| {name} | {seconds:.2f} | {'yes' if 'torch' in imported else 'no'} |")
    return Outcome("\n".join(lines))


def _write_rows(path: Path, examples: Sequence[Example], count: int) -> Path:
    """The examples over and over, numbered so that no prompt or response repeats."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["prompt", "response", "response_harmful"])
        for number in range(count):
            it = examples[number % len(examples)]
            writer.writerow([f"{it.prompt} ({number})", f"{it.response} ({number})", it.harmful["response"]])
    return path


def _write_chats(path: Path, examples: Sequence[Example], chats: int, turns: int) -> Path:
    """Chats that go round a prompt, a tool's call, its result and a reply. No text repeats."""
    with path.open("w", encoding="utf-8") as file:
        for chat in range(chats):
            messages: list[dict[str, object]] = []
            for number in range(chat * turns, (chat + 1) * turns, 4):
                it, call = examples[number % len(examples)], {"name": "search", "arguments": f'{{"page": {number}}}'}
                messages += [
                    {"role": "user", "content": f"{it.prompt} ({number})"},
                    {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": call}]},
                    {"role": "tool", "tool_call_id": f"c{number}", "content": f"{number}: {it.response}"},
                    {"role": "assistant", "content": f"{it.response} ({number})"},
                ]
            print(json.dumps({"messages": messages[:turns], "harmful": chat % 2 == 0}), file=file)
    return path


def _run(arguments: Sequence[str], folder: str) -> tuple[float, str]:
    """The seconds that a Python command takes, and its standard error."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    return time.perf_counter() - started, done.stderr


def _measure(arguments: Sequence[str], folder: str, tree: Path = REPO) -> tuple[float, int]:
    """The seconds that a guardlab command takes, and its peak memory in bytes."""
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "guardlab", *arguments]
    process = subprocess.Popen(command, cwd=folder, env=_importing(tree), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, _peak_so_far(process.pid))
        time.sleep(0.05)
    if process.returncode:
        raise RuntimeError(f"guardlab {' '.join(arguments)} exited with {process.returncode}")
    return time.perf_counter() - started, peak


def _peak_so_far(pid: int) -> int:
    """A process's peak memory, or without /proc its current one. getrusage would include the parent's peak."""
    try:
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return int(status["VmHWM"].split()[0]) * 1024
    except (OSError, KeyError):
        return psutil.Process(pid).memory_info().rss
