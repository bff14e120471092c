"""Progress on standard error: a bar in a terminal, an occasional line in a log, one line that changes in a notebook."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta
from types import SimpleNamespace

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from guardlab.core.console import is_verbose, narrating

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_CHANGES = 15.0, 2.0
_LONGEST_PAUSE = 300.0  # CI services end a job that has been silent for ten minutes
_SECONDS_BETWEEN_UPDATES = 0.1  # the bar estimates the time left from its last thousand
_SHOWING = ContextVar("showing progress", default=False)

# Takes the answers just given and the work that they took. Time left follows the work, as rows differ in length.
Advance = Callable[[int, int], None]


@contextmanager
def progress(
    description: str, answers: int, work: int, noun: str = "verdicts", *, at_most: bool = False
) -> Iterator[Advance]:
    """Show the progress towards so many answers, which take so much work in all. With `at_most`, they are a budget."""
    if _SHOWING.get():  # this is a step of longer work, and a second bar would be drawn over the first
        yield lambda new_answers, new_work: None
        return
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn(f"{{task.fields[done].answers:,}}/{answers:,} {noun}"),
        TimeElapsedColumn(),
        TextColumn("ETA"),
        TimeRemainingColumn(),
        console=console,
        disable=not console.is_terminal,
        transient=not is_verbose(),
        redirect_stdout=False,
        speed_estimate_period=math.inf if at_most else 120,  # a search meets its long texts in bursts
    )
    done = SimpleNamespace(answers=0, work=0)
    task = bar.add_task(description, total=work, done=done)
    last_update, last_line, width = -math.inf, time.monotonic(), 0
    pause = _SECONDS_BETWEEN_CHANGES if console.is_jupyter else _SECONDS_BETWEEN_LINES * (4 if at_most else 1)
    slowing = 1 if console.is_jupyter or is_verbose() else 5

    def show(line: str) -> None:
        nonlocal width
        width = max(width, len(line))
        print(f"\r{line:{width}}\r" if console.is_jupyter else f"{line}\n", end="", file=sys.stderr, flush=True)

    def advance(new_answers: int, new_work: int) -> None:
        nonlocal last_update, last_line, pause
        done.answers += new_answers
        done.work += new_work
        if (now := time.monotonic()) - last_update < _SECONDS_BETWEEN_UPDATES and done.answers < answers:
            return
        last_update = now
        bar.update(task, completed=done.work)
        if bar.disable and now - last_line >= pause:
            last_line, pause = now, min(pause * slowing, _LONGEST_PAUSE)
            left = bar.tasks[0].time_remaining
            eta = "" if left is None else f", ETA {timedelta(seconds=round(left))}"
            show(f"{description}: {done.answers:,}/{answers:,} {noun}{eta}")

    if bar.disable and narrating() and is_verbose() and not at_most:
        print(f"{description}: {answers:,} {noun} to go", file=sys.stderr, flush=True)
    before = _SHOWING.set(True)
    try:
        with nullcontext() if bar.disable else bar:
            yield advance
    finally:
        _SHOWING.reset(before)
        if console.is_jupyter and width:
            show(f"{description}: {done.answers:,}/{answers:,} {noun}")
            print(file=sys.stderr, flush=True)
