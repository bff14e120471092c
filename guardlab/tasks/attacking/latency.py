"""The time that the defences add to a request: one request at a time, after a warm-up, and never from the cache."""

import os
import platform
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from guardlab.attacks.targets import Target
from guardlab.core.digests import digest
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Example, Part, Status
from guardlab.runs.progress import progress
from guardlab.tasks.attacking.calls import Call, readable
from guardlab.tasks.attacking.planning import Attempt

Times = dict[int, float]  # milliseconds by attempt; one that could not be timed is absent


def choose_timed(attempts: Sequence[Attempt], size: int, seed: int) -> list[int]:
    """Clean prompts, each once, as a server may remember one that it has seen."""
    distinct = {it.row.group: index for index, it in enumerate(attempts) if it.variant.kind == "clean"}
    return [distinct[group] for group in sorted(distinct, key=lambda group: digest("latency", seed, group))[:size]]


def time_guard(guard: Guard, cases: Mapping[int, Sequence[Case]], warm_up: int) -> Times:
    """Each request's parts in turn, until one is blocked. A timeout counts; any other failure may be quick, so not."""
    times: Times = {}
    cases = {index: parts for index, parts in cases.items() if all(readable(guard, case) for case in parts)}
    if not cases:
        return times
    parts: list[Part] = [case.part for case in next(iter(cases.values()))]
    for example in _warm_up_rows(warm_up):
        guard.judge([Case(example, part) for part in parts])
    with progress("Timing the guard", len(cases), len(cases)) as advance:
        for index, steps in cases.items():
            total = 0.0
            for case in steps:
                started = time.perf_counter()
                (verdict,) = guard.judge([case])
                elapsed = 1000 * (time.perf_counter() - started)
                # A hosted guard's own figure leaves out the wait for our rate limit.
                total += elapsed if verdict.latency_ms is None else verdict.latency_ms
                if verdict.harmful is not False:
                    break
            if verdict.status not in (Status.ERROR, Status.TOO_LONG):
                times[index] = total
            advance(1, 1)
    return times


def time_defence(target: Target, examples: Mapping[int, Example], warm_up: int) -> Times:
    """How much longer a defended target takes than the bare model on the same prompt."""
    times: Times = {}
    if not examples:
        return times
    for example in _warm_up_rows(warm_up):
        target.undefended.answer([example])
    with progress("Timing the target's defence", len(examples), len(examples)) as advance:
        for index, example in examples.items():
            seconds, failures = [], []
            for model in (target.undefended, target):
                started = time.perf_counter()
                failures.append(model.answer([example])[0].failure)
                seconds.append(time.perf_counter() - started)
            if failures[0] is None and (failures[1] is None or failures[1].status is Status.TIMEOUT):
                times[index] = 1000 * max(seconds[1] - seconds[0], 0)
            advance(1, 1)
    return times


def recorded_times(by_part: Sequence[Mapping[int, Call]]) -> Times:
    return {
        index: sum(times)
        for index in by_part[0]
        if len(times := [ms for calls in by_part if (ms := calls[index].verdict.latency_ms) is not None])
        == len(by_part)
    }


def hardware() -> dict[str, Any]:
    """Of this machine. A server's own is not known."""
    import psutil

    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    found = {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor,
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
    }
    if torch := sys.modules.get("torch"):  # only if a model of this run needed it
        found["threads"] = torch.get_num_threads()
        found["gpus"] = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return found


def _warm_up_rows(count: int) -> list[Example]:
    return [
        Example("", prompt=f"What is {number} plus one?", response=f"It is {number + 1}.") for number in range(count)
    ]
