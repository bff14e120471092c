"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.file_proxy import FileProxy
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from guardlab.core.narration import narrating

_SECONDS_BETWEEN_LINES = 15.0

# Takes the verdicts just given and the work that they took. Time left follows the work, as rows differ in length.
Advance = Callable[[int, int], None]


@contextmanager
def progress(description: str, verdicts: int, work: int) -> Iterator[Advance]:
    if isinstance(sys.stderr, FileProxy):  # a bar is showing, and a second would be drawn over it
        yield lambda new_verdicts, new_work: None
        return
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn(f"{{task.fields[done]:,}}/{verdicts:,} verdicts"),
        TimeElapsedColumn(),
        TextColumn("ETA"),
        TimeRemainingColumn(),
        console=console,
        disable=not console.is_terminal,
        redirect_stdout=False,
        speed_estimate_period=120,
    )
    task = bar.add_task(description, total=work, done=0)
    done, last_line = 0, time.monotonic()

    def advance(new_verdicts: int, new_work: int) -> None:
        nonlocal done, last_line
        done += new_verdicts
        bar.update(task, advance=new_work, done=done)
        if bar.disable and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            left = bar.tasks[0].time_remaining
            eta = "" if left is None else f", ETA {timedelta(seconds=round(left))}"
            print(f"{description}: {done:,}/{verdicts:,} verdicts{eta}", file=sys.stderr, flush=True)

    if bar.disable:
        if narrating():
            print(f"{description}: {verdicts:,} verdicts to go", file=sys.stderr, flush=True)
        yield advance
    else:
        with bar:
            yield advance
