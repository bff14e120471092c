"""Contenders take turns on the same blocks of work, so that a change in the machine's speed falls on all alike."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from guardlab.backends.cpu_kernels import has_onednn, onednn_linear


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


def table(records: Sequence[Record], agreement: Callable[[Record, Record], str], rate: float) -> str:
    """A Markdown table. The first record is guardlab's, and `rate` is that of a model pass with no overhead."""
    ours = records[0]
    lines = [
        "| Way | Seconds | Speed-up | By block | Agreement | Tokens computed | Share of the rate | Loading, s |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for record in records:
        seconds = sum(record.seconds)
        ratios = [theirs / own for theirs, own in zip(record.seconds, ours.seconds, strict=True)]
        beside = [
            f"{seconds / sum(ours.seconds):.2f}x",
            f"{min(ratios):.2f}-{max(ratios):.2f}",
            agreement(ours, record),
        ]
        share = 2 * ours.contender.counter.weights * record.tokens / seconds / rate
        cells = [record.contender.name, f"{seconds:.1f}", *([""] * 3 if record is ours else beside)]
        cells += [f"{record.tokens:,}", f"{share:.0%}", f"{record.contender.loading_seconds:.1f}"]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
