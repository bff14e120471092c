"""Contenders take turns on the same blocks of work, so that a change in the machine's speed falls on all alike."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from guardlab.backends.cpu_kernels import has_onednn, onednn_linear
from guardlab.core.errors import InputError
from tools.benchmark.goals import Agreement, markdown


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class TokenCounter:
    """Counts the tokens that go through a model, padding included."""

    def __init__(self) -> None:
        self.tokens = 0
        self.weights = 0  # those that each token is multiplied by; the output head sees only a few

    def watch(self, model: Any) -> Any:
        head = model.get_output_embeddings()
        layers = (it for it in model.modules() if isinstance(it, torch.nn.Linear) and it is not head)
        self.weights = sum(layer.weight.numel() for layer in layers)
        model.get_input_embeddings().register_forward_pre_hook(self._count)
        return model

    def _count(self, _: Any, inputs: tuple[torch.Tensor]) -> None:
        self.tokens += inputs[0].numel()


@dataclass
class Contender:
    name: str
    run: Callable[[Any], Sequence[Any]]  # from a block of work to its results
    counter: TokenCounter
    loading_seconds: float


@dataclass
class Record:
    contender: Contender
    seconds: list[float] = field(default_factory=list)  # of each block
    results: list[Any] = field(default_factory=list)
    tokens: int = 0


def race(contenders: Sequence[Contender], warm_up: Any, blocks: Sequence[Any]) -> list[Record]:
    """A peer that sorts its inputs can do so only within a block, so give such a peer all rows as one."""
    for contender in contenders:
        contender.run(warm_up)
    records = [Record(contender) for contender in contenders]
    for number, block in enumerate(blocks):
        first = number % len(records)
        for record in records[first:] + records[:first]:
            counted, started = record.contender.counter.tokens, now()
            record.results += record.contender.run(block)
            record.seconds.append(now() - started)
            record.tokens += record.contender.counter.tokens - counted
        times = ", ".join(f"{record.contender.name} {record.seconds[-1]:.1f} s" for record in records)
        print(f"Block {number + 1} of {len(blocks)}: {times}", file=sys.stderr, flush=True)
    return records


def fastest(settings: Sequence[Contender], warm_up: Any, block: Any) -> Contender:
    """A peer at the best of its settings, each a contender. The block must hold no row that is timed afterwards."""
    records = []
    for setting in settings:
        with suppress(torch.OutOfMemoryError):  # a batch that is too large for this card
            records += race([setting], warm_up, [block])
    if not records:
        raise InputError(f"The memory ran out at every setting, even for {settings[0].name}. Give a smaller model.")
    return min(records, key=lambda record: sum(record.seconds)).contender


def speed_up(ours: Record, theirs: Record) -> float:
    return sum(theirs.seconds) / sum(ours.seconds)


def same_verdicts(ours: Record, theirs: Record) -> Agreement:
    return Agreement.between(ours.results, theirs.results)


def multiply_rate(device: str, dtype: str) -> float:
    """Operations a second in a large matrix product: the best of several, by the machine's best kernel."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
    kernels = [torch.mm, onednn_linear] if device == "cpu" and has_onednn() else [torch.mm]
    times = []
    for multiply in kernels * 10:
        started = now()
        multiply(matrix, matrix)
        times.append(now() - started)
    return 2 * size**3 / min(times)


def table(records: Sequence[Record], agreement: Callable[[Record, Record], object], rate: float) -> str:
    """A Markdown table. The first record is guardlab's, and `rate` is that of a model pass with no overhead."""
    ours, rows = records[0], []
    for record in records:
        seconds = sum(record.seconds)
        ratios = [theirs / own for theirs, own in zip(record.seconds, ours.seconds, strict=True)]
        spread = f" ({min(ratios):.2f}-{max(ratios):.2f})" if len(ratios) > 1 else ""
        beside = ["", ""] if record is ours else [f"{speed_up(ours, record):.2f}x{spread}", agreement(ours, record)]
        share = 2 * ours.contender.counter.weights * record.tokens / seconds / rate
        cells = [record.contender.name, f"{seconds:.1f}", *map(str, beside), f"{record.tokens:,}", f"{share:.0%}"]
        rows.append([*cells, f"{record.contender.loading_seconds:.1f}"])
    return markdown(
        ["Way", "Seconds", "Speed-up", "Agreement", "Tokens computed", "Share of the rate", "Loading, s"], rows
    )
