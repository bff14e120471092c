"""What each quantization level saves and costs, on the one-token guard."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.float32_head import head_modules
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Head
from guardlab.backends.quantization import BITS, Quantization
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Verdict
from guardlab.runs.runner import Runner
from tools.benchmark.goals import Agreement, Outcome, markdown
from tools.benchmark.race import Contender, TokenCounter, race, speed_up
from tools.benchmark.subjects import Setup
from tools.benchmark.synthetic import policy_guard

_BLOCKS = 4
_ALONE = 8  # rows that are judged again, one at a time


def quantization(setup: Setup, rows: int = 48) -> Outcome:
    cases, spare = ([Case(row, "response") for row in part] for part in setup.rows(rows))
    backends = {level: _Weighing(setup.device, quant=Quantization(level)) for level in ("none", *BITS)}
    with ExitStack() as loaded:
        guards = {level: loaded.enter_context(closing(policy_guard(setup.model, it))) for level, it in backends.items()}
        size = -(-rows // _BLOCKS)
        blocks = [cases[start : start + size] for start in range(0, rows, size)]
        records = race([_contender(*it) for it in guards.items()], spare, blocks)
        alone = [[it.contender.run([case])[0] for case in cases[:_ALONE]] for it in records]
    exact = records[0]
    lines = [
        [
            record.contender.name,
            f"{backends[record.contender.name].bits:.2f}",
            f"{speed_up(record, exact):.2f}x",
            str(Agreement.between(*([it.harmful for it in one.results] for one in (record, exact)))),
            _largest_shift(record.results, exact.results),
            _largest_shift(record.results[:_ALONE], singly),
        ]
        for record, singly in zip(records, alone, strict=True)
    ]
    columns = ["quant", "Bits a weight", "Speed", "Verdicts equal", "Largest shift of a score", "When judged alone"]
    return Outcome(f"Against {setup.dtype}, on {rows} rows.\n\n{markdown(columns, lines)}")


def held_bytes(layer: Any) -> int:
    """The bytes of a linear layer's tensors, less its bias."""
    tensors = [it for name, it in (*layer.named_parameters(), *layer.named_buffers()) if name != "bias"]
    tensors += [it.quant_state.absmax for it in tensors if hasattr(it, "quant_state")]  # bitsandbytes' scales
    return sum(torch.ops.mkldnn._nbytes(it) if it.is_mkldnn else it.untyped_storage().nbytes() for it in tensors)


class _Weighing(TransformersBackend):
    bits = 0.0

    def _load(self, checkpoint: Checkpoint, head: Head, mask: Path | None) -> Any:
        model = super()._load(checkpoint, head, mask)
        layers = [it for it in set(model.modules()) - set(head_modules(model)) if isinstance(it, torch.nn.Linear)]
        self.bits = 8 * sum(map(held_bytes, layers)) / sum(it.in_features * it.out_features for it in layers)
        return model


def _contender(level: str, guard: Guard) -> Contender:
    return Contender(level, lambda cases: Runner(cache=False).judge(guard, cases), TokenCounter(), 0)


def _largest_shift(ours: Sequence[Verdict], theirs: Sequence[Verdict]) -> str:
    scores = [(own.score, other.score) for own, other in zip(ours, theirs, strict=True)]
    shifts = [abs(own - other) for own, other in scores if own is not None and other is not None]
    return f"{max(shifts):.1e}" if shifts else ""
