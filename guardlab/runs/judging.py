"""Ask a guard many questions: from the cache where possible, otherwise in chunks of a few seconds at most."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.one_run import making_keys
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Verdict
from guardlab.runs.cache import VerdictCache, judging_code
from guardlab.runs.plain import plain
from guardlab.runs.progress import progress
from guardlab.runs.resuming import Unfinished, unfinished_run

_CHUNK_SECONDS = 1.0  # also how much work a killed run loses
_MODEL_CHUNK_SECONDS = 4.0  # a model's last passes over a chunk are nearly empty, so it gains from fewer chunks
_MAX_GROWTH = 4.0  # one quick chunk says little about the next
_MAX_CHUNK_CASES = 8192
_WORK_PER_CASE = 200  # in characters: what a case costs however short its text


@dataclass
class Judgement:
    """One entry per case. A verdict is None only if judging stopped before it, and `stopped_by` then says why."""

    verdicts: list[Verdict | None]
    cached: list[bool]
    stopped_by: BaseException | None = None


def judge_cases(guard: Guard, cases: Sequence[Case], *, cache: bool, description: str = "Judging") -> list[Verdict]:
    """One verdict per case, in order. If the guard raises, so does this; what it had judged stays in the cache."""
    judgement = judge_until_stopped(guard, cases, cache=cache, description=description)
    if judgement.stopped_by is not None:
        raise judgement.stopped_by
    return [verdict for verdict in judgement.verdicts if verdict is not None]


def judge_until_stopped(guard: Guard, cases: Sequence[Case], *, cache: bool, description: str) -> Judgement:
    """Like `judge_cases`, but a crash or Ctrl-C ends it early with the verdicts given so far."""
    with making_keys() as keying:
        keys = [guard.cache_key(case) for case in cases]
    run = unfinished_run()
    store = _store(guard, keying.lasting, run) if cache else None
    known = store.lookup(key for key in keys if key is not None) if store else {}
    verdicts = [None if key is None else known.get(key) for key in keys]
    judgement = Judgement(verdicts, cached=[verdict is not None for verdict in verdicts])

    first_with_key: dict[str, int] = {}
    rows: dict[str, list[int]] = defaultdict(list)
    for index, (case, key) in enumerate(zip(cases, keys, strict=True)):
        if verdicts[index] is None and (key is None or first_with_key.setdefault(key, index) == index):
            rows[case.example.id].append(index)

    try:
        for answers in _ask(guard, cases, list(rows.values()), description):
            for index, verdict in answers.items():
                verdicts[index] = verdict
            if store:
                store.store({key: verdict for index, verdict in answers.items() if (key := keys[index]) is not None})
    except (Exception, KeyboardInterrupt, SystemExit) as error:  # SystemExit: a user's guard called sys.exit
        judgement.stopped_by = error
        if run and not isinstance(error, InputError):
            run.stopped = True

    for index, key in enumerate(keys):
        if verdicts[index] is None and key is not None and (twin := verdicts[first_with_key[key]]) is not None:
            verdicts[index] = replace(twin, latency_ms=None)  # it was timed once, so it counts once
    return judgement


def _store(guard: Guard, lasting: bool, run: Unfinished | None) -> VerdictCache | None:
    shard = digest(plain(guard.describe()), judging_code())[:32]
    if lasting:
        return VerdictCache(shard)
    return VerdictCache(shard, run.folder) if run else None


def _ask(guard: Guard, cases: Sequence[Case], rows: list[list[int]], description: str) -> Iterator[dict[int, Verdict]]:
    """Yield each chunk's verdicts by index. A row's cases stay together, so that they can share their prefixes."""
    if not rows:
        return
    if guard.neural:
        # Neighbours of one length waste no padding, and a row too long for the memory shows at once.
        rows = sorted(rows, key=lambda row: max(_work(cases[index]) for index in row), reverse=True)
    queue = deque((row, sum(_work(cases[index]) for index in row)) for row in rows)
    chunk_seconds = _MODEL_CHUNK_SECONDS if guard.neural else _CHUNK_SECONDS
    budget, least = 0.0, 1  # the first row goes alone, so that a wrong key or address costs one request
    with progress(description, sum(map(len, rows)), sum(work for _, work in queue)) as advance:
        while queue:
            chunk, work = _take(queue, budget, least)
            started = time.perf_counter()
            verdicts = guard.judge([cases[index] for index in chunk])
            seconds = time.perf_counter() - started
            if len(verdicts) != len(chunk):
                raise RuntimeError(f"{type(guard).__name__}.judge gave {len(verdicts)} verdicts for {len(chunk)} cases")
            yield dict(zip(chunk, verdicts, strict=True))
            advance(len(chunk), work)
            budget = work * min(_MAX_GROWTH, chunk_seconds / max(seconds, 1e-6))
            least = guard.cases_at_once()


def _take(queue: deque[tuple[list[int], int]], budget: float, least: int) -> tuple[list[int], int]:
    """Whole rows from the front of the queue, up to the budget and until there are `least` cases."""
    chunk: list[int] = []
    total = 0
    while queue and (len(chunk) < least or (total + queue[0][1] <= budget and len(chunk) < _MAX_CHUNK_CASES)):
        row, work = queue.popleft()
        chunk += row
        total += work
    return chunk, total


def _work(case: Case) -> int:
    context = 0 if case.part == "prompt" else len(case.example.prompt or "")
    return _WORK_PER_CASE + context + len(case.text)
