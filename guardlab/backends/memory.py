"""Memory: how much is free, refusing work that cannot fit, and shrinking batches that do not."""

import gc
import json
import logging
import math
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from guardlab.core.errors import InputError
from guardlab.core.limits import GPU_MEMORY, MEMORY, Limit

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Device = int | str  # a number is that of a CUDA device

# As torch puts it on each device, and as cuBLAS does when torch has left it nothing.
_NO_MEMORY = re.compile(
    r"out of memory|can't allocate memory|not enough memory|Invalid buffer size|CUBLAS_STATUS_ALLOC_FAILED"
)
_FEWEST_TOKENS = 16
_FLOATS = {"float32": ("F32", 4), "bfloat16": ("BF16", 2), "float16": ("F16", 2)}
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By a hierarchy's controller, which version 2 leaves out: its files of limit and use, and the prefix of its statistics.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")
LOADED: WeakSet[Any] = WeakSet()  # the modules of every model that this process has loaded and not yet freed


class NoRoomError(InputError):
    """The work would need more memory than is free."""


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
            reclaim()  # cuBLAS cannot use what torch's cache holds


def reclaim() -> None:
    """Free the models that are no longer used, before another loads, and give torch's cache back to the GPU.

    One that was fitted or spanned several cards is in a reference cycle, which the collector may not get to for long.
    """
    if LOADED:
        gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


@contextmanager
def released() -> Iterator[None]:
    """Free the models that the block's calls have loaded, even if an error is kept, as a notebook keeps the last."""
    try:
        yield
    except BaseException as error:
        cause: BaseException | None = error
        while cause is not None:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise
    finally:
        reclaim()


def free_memory() -> int:
    """The bytes of main memory that are available, within what a container or a SLURM job has left."""
    import psutil

    reclaim()
    if MEMORY.value:
        return MEMORY.value
    free = [_left_on_machine(), *_left_in_groups()]
    if granted := _granted_by_slurm():  # a cluster may enforce it by polling, without a control group
        own = psutil.Process().memory_info()
        free.append(granted - own.rss + getattr(own, "shared", 0))
    return max(0, int(min(free)))


def _left_on_machine() -> int:
    import psutil

    main = psutil.virtual_memory()
    if psutil.MACOS:  # it compresses, and adds swap on demand, so all gives way that is not wired
        return int(main.total - getattr(main, "wired", 0))
    with suppress(OSError, RuntimeError):  # Windows cannot tell if its performance counters are off
        return int(main.available + psutil.swap_memory().free)
    return int(main.available)


def _left_in_groups() -> Iterator[int]:
    """What this process's control groups, and each above them, have left. The kernel's caches give way, so are free."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.is_file() else ():
        _, controller, own = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit, used, prefix = _GROUP_FILES[controller]
        for group in (inner := Path(own.lstrip("/")), *inner.parents):
            folder = _GROUPS / controller / group
            with suppress(OSError, ValueError):  # absent, or "max"
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                counts = dict(it.split() for it in (folder / "memory.stat").read_text().splitlines())
                yield left + sum(int(counts.get(prefix + kind, 0)) for kind in _RECLAIMABLE)


def _granted_by_slurm() -> int:
    """The job's bytes on this node, or 0 if it has no limit."""
    names = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
    whole, each, cpus = (int(it) if (it := os.environ.get(name, "")).isdecimal() else 0 for name in names)
    return (whole or each * cpus) * 2**20


def free_on_gpus(device: str) -> Iterator[tuple[Device, int]]:
    """Each GPU that `device` allows, with its free bytes. Asking a card takes some of its memory, so this is lazy."""
    import torch

    reclaim()
    _, _, pinned = device.partition(":")
    for index in [int(pinned)] if pinned else range(torch.cuda.device_count()):
        held = torch.cuda.memory_allocated(index)
        if GPU_MEMORY.value:
            yield index, max(0, GPU_MEMORY.value - held)
        else:
            yield index, torch.cuda.mem_get_info(index)[0] + torch.cuda.memory_reserved(index) - held


def require_memory(needed: int, what: str, cure: str) -> None:
    """Refuse `what`, as in "The merge", unless so many more bytes of main memory are free."""
    if needed > (free := free_memory()):
        raise no_room(what, needed, [free], cure, MEMORY)


def no_room(what: str, needed: int, free: Sequence[int], cure: str, limit: Limit) -> NoRoomError:
    kind = "GPU" if limit is GPU_MEMORY else "main"
    amounts = " + ".join(map(_in_words, free))
    if limit.value:
        override = f"{limit.variable} sets that limit."
    else:
        override = f"If more can be had, set the environment variable {limit.variable} to that many bytes."
    return NoRoomError(
        f"{what} does not fit: it needs about {_in_words(needed)} of {kind} memory, and {amounts} is free. "
        f"{cure}. {override}"
    )


def _in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 10**9 else f"{size / 1e6:.1f} MB"


def converted_bytes(weights: Sequence[Path], dtype: str) -> int:
    """The main memory that loading these files as `dtype` takes. What is stored as that is only mapped."""
    stored_as, width = _FLOATS.get(dtype, ("", 0))
    others = {kind for kind, _ in _FLOATS.values()} - {stored_as}
    return sum(count * width for path in weights for kind, count in _tensors(path) if kind in others)


def _tensors(path: Path) -> list[tuple[str, int]]:
    """Each tensor's dtype and element count, if the file has a readable header."""
    with suppress(ValueError, KeyError, TypeError, AttributeError), path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little") if path.suffix == ".safetensors" else 0
        header = json.loads(file.read(length if length < min(path.stat().st_size, 10**8) else 0))
        return [(it["dtype"], math.prod(it["shape"])) for key, it in header.items() if key != "__metadata__"]
    return []
