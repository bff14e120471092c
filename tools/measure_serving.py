"""Measure the time that serving adds to `guard.check`, and what 32 clients get against one. Run it on an idle machine.

python tools/measure_serving.py RUN [--seconds 16]

The texts are the packaged sample's. The server is a process of its own, and each client keeps its connection.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from itertools import count, cycle, islice
from statistics import median, quantiles

import guardlab
from guardlab.data import Sample
from guardlab.server.checks import bare_part

CLIENTS = 32
BLOCK = 5  # texts in a turn, so that a change in the machine's speed falls on both ways alike

Item = dict[str, str | None]


@contextmanager
def serving(run: str) -> Iterator[subprocess.Popen[str]]:
    environment = {name: value for name, value in os.environ.items() if name != "GUARDLAB_TOKEN"}
    command = [sys.executable, "-m", "guardlab", "task=serve", "task.port=0", f"task.guard={json.dumps(run)}"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def ask(connection: HTTPConnection, item: Item) -> bool | None:
    """The server's verdict, or None if it gave none. http.client turns Nagle's delay off."""
    try:
        connection.request("POST", "/v1/check", json.dumps(item).encode(), {"Content-Type": "application/json"})
        return json.loads(connection.getresponse().read()).get("harmful")
    except (OSError, HTTPException):
        connection.close()
        return None


def added(check: Callable[[Item], bool | None], port: int, items: Sequence[Item], seconds: float) -> str:
    """Each text is timed both ways, and the ways take turns to go first."""
    times: tuple[list[float], list[float]] = ([], [])
    texts, deadline = cycle(items), time.monotonic() + seconds
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        ways = list(zip((check, partial(ask, connection)), times, strict=True))
        for turn in count():
            block = list(islice(texts, BLOCK))
            for way, taken in ways if turn % 2 else reversed(ways):
                for item in block:
                    started = time.perf_counter()
                    way(item)
                    taken.append(1000 * (time.perf_counter() - started))
            if time.monotonic() > deadline:
                break
    low, middle, high = quantiles(served - direct for direct, served in zip(*times, strict=True))
    return (
        f"Over {len(times[0]):,} checks, the median is {median(times[0]):.2f} ms for guard.check and "
        f"{median(times[1]):.2f} ms served. Serving adds {middle:.2f} ms at the median "
        f"(quartiles {low:.2f} and {high:.2f})."
    )


def throughput(clients: int, port: int, items: Sequence[Item], expected: Sequence[bool | None], seconds: float) -> str:
    numbers, started = count(), time.monotonic()

    def client(_: int) -> list[tuple[bool | None, bool | None]]:
        pairs = []
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while not pairs or time.monotonic() < started + seconds:
                at = next(numbers) % len(items)
                pairs.append((ask(connection, items[at]), expected[at]))
        return pairs

    with ThreadPoolExecutor(clients) as pool:
        pairs = [pair for own in pool.map(client, range(clients)) for pair in own]
    rate = len(pairs) / (time.monotonic() - started)
    lost = sum(got is None and wanted is not None for got, wanted in pairs)
    other = sum(got is not None and got != wanted for got, wanted in pairs)
    return f"| {clients} | {len(pairs):,} | {rate:,.1f} | {lost} | {other} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", help="the folder of a run")
    parser.add_argument("--seconds", type=float, default=16, help="for all the measurements together")
    parser.add_argument("--texts", type=int, default=20, help="how many different ones are sent")
    given = parser.parse_args(arguments)
    with serving(given.run) as server:
        guard = guardlab.load_guard(given.run)
        rows = Sample().load().examples[: given.texts]
        part = bare_part(guard)
        items: list[Item] = [{"prompt": row.prompt, part: row.text(part)} for row in rows]

        def check(item: Item) -> bool | None:
            return guard.check(**item).harmful

        expected = list(map(check, items))
        if not (greeting := re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())):
            sys.exit("The server did not start.")
        port = int(greeting[1])
        print(f"{len(items)} {part}s of {median(len(it[part].split()) for it in items):.0f} words at the median.")
        print(added(check, port, items, given.seconds / 2))
        print("\n| Clients | Requests | A second | Lost | Other verdict than guard.check |\n|---|---|---|---|---|")
        for clients in (1, CLIENTS):
            print(throughput(clients, port, items, expected, given.seconds / 4))


if __name__ == "__main__":
    main()
