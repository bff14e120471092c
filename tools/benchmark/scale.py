"""Whole commands in processes of their own: how time and memory grow with the rows, and how soon a command starts."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from guardlab.core.records import Example
from tools.benchmark.goals import Outcome
from tools.benchmark.subjects import Setup

_STARTS = 5
_QUICK = {"`--help`": ["--help"], "`task=list`": ["task=list"], "a config error": ["guard=wildgard"]}


def scale(setup: Setup, rows: int = 100_000) -> Outcome:
    examples = setup.all_rows()
    lines = ["| Rows | File, MB | Seconds | Times the first | Peak memory, GB |", "|---|---|---|---|---|"]
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (rows, 10 * rows):
            file = _write_rows(Path(folder, "rows.csv"), examples, count)
            command = ["guard=keywords", "dataset=file", f"dataset.path={file}", "logger=none", "hydra.run.dir=run"]
            command.append("perturb.pool=null")
            seconds, peak = _measure(command, folder)
            times.append(seconds)
            size = file.stat().st_size
            lines.append(
                f"| {count:,} | {size / 1e6:.0f} | {seconds:.1f} | {seconds / times[0]:.1f} | {peak / 1e9:.2f} |"
            )
    return Outcome("\n".join(lines))


def long_chats(setup: Setup, rows: int = 300) -> Outcome:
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


def start_up(setup: Setup, rows: int = _STARTS) -> Outcome:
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


def _measure(arguments: Sequence[str], folder: str) -> tuple[float, int]:
    """The seconds that a guardlab command takes, and its peak memory in bytes."""
    started, peak = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, "-m", "guardlab", *arguments], cwd=folder, stdout=subprocess.DEVNULL)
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
