"""`Runner`: asks a model many questions, from the cache where possible, otherwise in chunks of a few seconds."""

import shutil
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from guardlab.core.digests import digest
from guardlab.core.errors import InputError
from guardlab.core.jsonable import to_jsonable
from guardlab.core.one_run import making_keys
from guardlab.core.protocols import Guard
from guardlab.core.records import Case, Verdict
from guardlab.runs.cache import VerdictCache, judging_code
from guardlab.runs.layout import UNFINISHED
from guardlab.runs.progress import progress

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


@dataclass
class Runner:
    """A job has one. It remembers what stopped it, so that the job can save its results and then pass Ctrl-C on."""

    cache: bool = True
    stopped_by: BaseException | None = None
    _unfinished: Path | None = None  # where verdicts that may not be cached wait until the run ends

    def judge(self, guard: Guard, cases: Sequence[Case], description: str = "Judging") -> list[Verdict]:
        """One verdict per case, in order. If the guard raises, so does this; what it had judged stays in the cache."""
        judgement = self.judge_until_stopped(guard, cases, description)
        if judgement.stopped_by is not None:
            raise judgement.stopped_by
        return [verdict for verdict in judgement.verdicts if verdict is not None]

    def judge_until_stopped(self, guard: Guard, cases: Sequence[Case], description: str = "Judging") -> Judgement:
        """Like `judge`, but a crash or Ctrl-C ends it early with the verdicts given so far."""
        with making_keys() as keying:
            keys = [guard.cache_key(case) for case in cases]
        store = self._store(guard, keying.lasting) if self.cache else None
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
                    store.store({key: it for index, it in answers.items() if (key := keys[index]) is not None})
        except (Exception, KeyboardInterrupt, SystemExit) as error:  # SystemExit: a user's guard called sys.exit
            self.stopped_by = judgement.stopped_by = error

        for index, key in enumerate(keys):
            if verdicts[index] is None and key is not None and (twin := verdicts[first_with_key[key]]) is not None:
                verdicts[index] = replace(twin, latency_ms=None)  # it was timed once, so it counts once
        return judgement

    @contextmanager
    def resumable(self, folder: Path, config: Mapping[str, Any]) -> Iterator[None]:
        """Spans a run. Its verdicts outlast a kill, Ctrl-C or a crash, and then serve only the same job here."""
        job = digest(to_jsonable({key: value for key, value in config.items() if key != "logger"}))
        self._unfinished = folder / UNFINISHED / job[:16]
        try:
            yield
        except InputError:  # the cure may be a change to the guard
            shutil.rmtree(self._unfinished, ignore_errors=True)
            raise
        if isinstance(self.stopped_by, InputError | None):
            shutil.rmtree(folder / UNFINISHED, ignore_errors=True)

    def _store(self, guard: Guard, lasting: bool) -> VerdictCache | None:
        shard = digest(to_jsonable(guard.describe()), judging_code())[:32]
        if lasting:
            return VerdictCache(shard)
        return VerdictCache(shard, self._unfinished) if self._unfinished else None


def can_read(guard: Guard, case: Case) -> bool:
    return not guard.reads_text or case.example.text(case.part) is not None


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
