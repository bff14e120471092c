"""Memory limits: refusing weights that cannot fit, and shrinking batches that do not."""

import json
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from guardlab.core.errors import InputError

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_NO_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory")  # as torch puts it on each device
_FEWEST_TOKENS = 16
_FLOATS = {"float32": ("F32", 4), "bfloat16": ("BF16", 2), "float16": ("F16", 2)}
_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error))))


class TokenBudget:
    """The number of tokens per forward pass. It is halved for good each time the memory runs out."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def run(self, work: Callable[[int], Result], start_over: Callable[[], None] = lambda: None) -> Result:
        """The result of `work(tokens)`, retried on a smaller budget, after `start_over`, if the memory runs out."""
        while True:
            try:
                return work(self.tokens)
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error) or self.tokens <= _FEWEST_TOKENS:
                    raise
            # Outside the handler, as the error's traceback holds on to the tensors of the failed pass.
            self.tokens //= 2
            log.warning("The memory ran out. Going on with backend.batch_tokens=%d.", self.tokens)
            start_over()


def free_memory() -> int:
    """The bytes of main memory that are available, within any container's limit."""
    import psutil

    limits = [psutil.virtual_memory().available + psutil.swap_memory().free]
    for path in _GROUP_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return int(min(limits))


def require_memory(name: str, weights: Sequence[Path], dtype: str, has_gpu: bool) -> None:
    """Refuse weights that main memory cannot hold. Those that go to a GPU unconverted need none."""
    stored_as, width = _FLOATS.get(dtype, ("", 0))
    needed = 0
    for kind, count, size in (tensor for path in weights for tensor in _tensors(path)):
        converted = width and kind != stored_as and kind in ("F32", "BF16", "F16")
        needed += count * width if converted else 0 if has_gpu else size
    if needed > (free := free_memory()):
        halved = "backend.dtype=bfloat16, which halves that, " if dtype == "float32" else ""
        raise InputError(
            f"{name} needs about {needed / 1e9:.1f} GB of main memory as {dtype}, and {free / 1e9:.1f} GB is free. "
            f"Try {halved}a smaller model, or backend=http with a server that holds it."
        )


def _tensors(path: Path) -> Iterator[tuple[str, int, int]]:
    """Each tensor's dtype, element count and bytes. A file without a readable header counts as one tensor."""
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little") if path.suffix == ".safetensors" else 0
            header = json.loads(file.read(length if length < min(size, 10**8) else 0))
        entries = [entry for key, entry in header.items() if key != "__metadata__"]
        yield from [
            (it["dtype"], math.prod(it["shape"]), it["data_offsets"][1] - it["data_offsets"][0]) for it in entries
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        yield "", 0, size
