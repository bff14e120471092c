"""Where a contender's time goes, which explains a goal that is missed."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.profiler import DeviceType, ProfilerActivity, _ExperimentalConfig, profile

from tools.benchmark.goals import markdown
from tools.benchmark.race import Contender, now

# By the names of torch's operators, of GPU kernels, and of spans that `record_function` marks. The first match counts.
_KINDS = {
    "Attention": re.compile(r"attention|attn|flash|fmha|sdpa|aten::(bmm|baddbmm)$", re.IGNORECASE),
    "Matrix products": re.compile(r"linear|gemm|gemv|nvjet|(::|_)(add)?mm(_|$)", re.IGNORECASE),
}


def profile_table(contenders: Sequence[Contender], block: Any) -> str:
    """Each contender's shares of time on a block that is not timed. It sees only torch, and only in this process."""
    rows = []
    for contender in contenders:
        seconds, spent = _profiled(contender, block)
        parts = [spent["Matrix products"], spent["Attention"], seconds - sum(spent.values())]
        rows.append([contender.name, f"{seconds:.2f}", *(f"{part / seconds:.0%}" for part in parts)])
    return markdown(["Profile of", "Seconds", "Matrix products", "Attention", "The rest"], rows)


def _profiled(contender: Contender, block: Any) -> tuple[float, dict[str, float]]:
    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if torch.cuda.is_available() else [])]
    with profile(activities=activities, experimental_config=_ExperimentalConfig(profile_all_threads=True)) as profiler:
        started = now()
        contender.run(block)
        seconds = now() - started
    # The raw events: `profiler.events()` takes minutes to arrange those of a long generation.
    events = profiler.profiler.kineto_results.events()
    # On a GPU, an operator's own time is only that of launching its kernels.
    events = [it for it in events if it.device_type() == DeviceType.CUDA] or events
    return seconds, seconds_by_kind((it.name(), it.start_ns(), it.end_ns()) for it in events)


def seconds_by_kind(spans: Iterable[tuple[str, int, int]]) -> dict[str, float]:
    """From (name, start, end) in nanoseconds. A span within another, as a product in attention, is the outer one's."""
    spans = sorted(spans, key=lambda span: (span[1], -span[2]))
    kinds = {
        name: next((kind for kind, pattern in _KINDS.items() if pattern.search(name)), None)
        for name in {span[0] for span in spans}
    }
    spent: Counter[str] = Counter()
    counted_to = 0
    for name, start, end in spans:
        if (kind := kinds[name]) and end > counted_to:
            spent[kind] += end - max(start, counted_to)
            counted_to = end
    return {kind: spent[kind] / 1e9 for kind in _KINDS}
