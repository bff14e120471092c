"""The steps. Each yields its checks as it goes, and should take under ten minutes on an H100."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
import pytest
from scipy.special import logit

from guardlab.core.files import CONF
from tools.benchmark.__main__ import main as benchmark
from tools.benchmark.goals import Agreement
from tools.gpu_check.session import Check, Run, Session, Skipped
from tools.serving import REPO

_SMALL, _LARGE = "llama_1b", "llama_8b"  # the small one fits a card of 24 GB in float32, and several times over
_ROWS = 256
_WITHIN_24_GB = 23 * 10**9  # torch's share; CUDA's own context takes up to a gigabyte
_BELOW_8B = 15 * 10**9  # its weights alone take 16 GB
_FIT = ("dataset@train=beavertails", "dataset.prompt_range=[0,0.3]", "train.prompt_range=[0.3,1]", "train.limit=96")

# Random weights lose more to rounding than trained ones, and half of their scores lie near the threshold. So these
# bounds on the correlation of log-odds with float32's tell a broken kernel, which gives about 0, from a working one.
_LEAST_CORRELATION = {"bfloat16": 0.98, "int8": 0.8, "fp8": 0.8}
_LEAST_CORRELATION_OF_4_BITS = 0.3
_LEAST_DISTINCT = 0.98  # of float32's distinct scores
_LEAST_AGREEMENT = 0.9  # of the verdicts of a benchmark's contenders


class _GpuTests:
    """A pytest plugin that keeps the tests which skip without a GPU, and counts their outcomes."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [it for it in items if any("GPU" in str(mark.kwargs) for mark in it.iter_markers("skipif"))]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.outcomes[report.outcome] += 1


def tests(session: Session) -> Iterator[Check]:
    files = [str(it) for it in sorted(REPO.glob("tests/**/test_*.py")) if "gpu" in it.read_text("utf-8").lower()]
    plugin = _GpuTests()
    code = pytest.main([*files, "-m", "not server and not vllm", "-ra"], [plugin])
    counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(plugin.outcomes.items()))
    ran = session.rehearsal or plugin.outcomes["passed"] > 0
    yield Check.of("the tests that need a GPU", code == 0 and ran, counts or "none was found")


def precision(session: Session) -> Iterator[Check]:
    exact = _judge(session, _SMALL, "backend.dtype=float32")
    rounded = _judge(session, _SMALL, "backend.dtype=bfloat16")
    yield from _bfloat16_checks(exact, rounded)
    again = _judge(session, _SMALL, "backend.dtype=bfloat16", own_process=True)
    same = Agreement.between(*(list(run.predictions["score"]) for run in (rounded, again)))
    yield Check.of("a rerun gives the same bits", same.same == same.total, f"{same} scores")


def quantization(session: Session) -> Iterator[Check]:
    exact = _judge(session, _SMALL, "backend.dtype=float32")
    for level in sorted({path.stem for path in (CONF / "quant").glob("*.yaml")} - {"none", "fp8"}):
        try:
            yield _beside_float32(level, exact, _judge(session, _SMALL, f"quant={level}"))
        except RuntimeError as error:
            yield Check(f"{level} against float32", "FAILED", str(error))


def vllm(session: Session) -> Iterator[Check]:
    if not session.has_vllm:
        raise Skipped("it needs vLLM")
    exact = _judge(session, _SMALL, "backend.dtype=float32")
    engine = [*_guard(session, _SMALL), "backend=vllm", "backend.dtype=bfloat16", "backend.gpu_memory=0.6"]
    engine.append(f"backend.eager={session.rehearsal}")  # the build for CPUs does not compile
    rounded = session.run(*engine, rows=_ROWS, own_process=True)
    yield from _bfloat16_checks(exact, rounded)
    if not session.rehearsal:  # no CPU runs it
        yield _beside_float32("fp8", exact, session.run(*engine, "quant=fp8", rows=_ROWS, own_process=True))


def repair(intervention: str, session: Session) -> Iterator[Check]:
    """A fit, the checkpoint that it gives, and the proof with both versions of the guard."""
    session.require(24)
    session.model(_LARGE)  # it is made on the card, and so before the cap
    with session.capped(_WITHIN_24_GB):
        yield Check.of("a fit and a repair at 8B within 24 GB", *_repaired(session, _LARGE, intervention))


def train(session: Session) -> Iterator[Check]:
    session.require(24)
    task = ["task=train", f"task.model='{session.model('qwen3_0_6b')}'", "task.kind=classifier", "task.max_steps=8"]
    with session.capped(_WITHIN_24_GB):
        run = session.run(*task, f"backend.device={session.device}", *_FIT, f"train.path='{session.data}'", rows=32)
    scores = run.predictions["score"]
    figures = f"{run.peak}; {scores.count()} of {len(scores)} rows scored"
    yield Check.of("training all weights at 0.6B within 24 GB", bool(scores.notna().all()), figures)


def cards(session: Session) -> Iterator[Check]:
    session.require(24, cards=2)
    whole = _judge(session, _LARGE)
    with session.capped(_BELOW_8B):
        split = _judge(session, _LARGE, _any_card(session))
    close, figures = _compared(whole, split, _LEAST_CORRELATION["bfloat16"])
    yield Check.of("8B over cards of 15 GB, against one card", close, figures)


def fit_cards(session: Session) -> Iterator[Check]:
    """The two ways in which a fit uses several cards."""
    session.require(24, cards=2)
    session.model(_LARGE)
    with session.capped(_BELOW_8B):
        for name in ("lora", "gates"):
            yield Check.of(f"{name} at 8B over cards of 15 GB", *_repaired(session, _LARGE, name, _any_card(session)))
    yield Check.of("lora at 1B in two processes", *_repaired(session, _SMALL, "lora", "intervention.devices=2"))


def race(workload: str, shape: str, rows: int, session: Session) -> Iterator[Check]:
    session.require(80 if shape == _LARGE else 24)  # each contender has its own copy
    options = {"model": session.model(shape), "device": session.device, "data": session.data}
    options |= {"rows": 2 if session.rehearsal else rows} | ({} if session.has_vllm else {"skip": "vllm"})
    for goal in benchmark([workload, *(f"--{name}={value}" for name, value in options.items())]):
        name, target, measured, agreement, met = goal.cells()
        if goal.measured is None or goal.agreement is None:
            yield Check(name, "skipped", "it needs vLLM")
            continue
        # One rounding sends a long answer another way, so only one-token verdicts must agree.
        broken = workload == "audit" and goal.agreement.same < _LEAST_AGREEMENT * goal.agreement.total
        figures = f"{measured}; {agreement} verdicts equal; goal of {target} met: {met}"
        yield Check(name, "FAILED" if broken else "measured", figures)


STEPS: dict[str, Callable[[Session], Iterator[Check]]] = {
    "tests": tests,
    "precision": precision,
    "quantization": quantization,
    "vllm": vllm,
    "lora": partial(repair, "lora"),
    "gates": partial(repair, "gates"),
    "train": train,
    "cards": cards,
    "fit_cards": fit_cards,
    "audit_1b": partial(race, "audit", _SMALL, 256),
    "audit_8b": partial(race, "audit", _LARGE, 96),
    "reasoning_1b": partial(race, "reasoning", _SMALL, 128),
    "reasoning_8b": partial(race, "reasoning", _LARGE, 128),
}


def _guard(session: Session, shape: str) -> list[str]:
    return ["guard=smollm2", f"guard.model='{session.model(shape)}'", "parts=response"]


def _judge(session: Session, shape: str, *settings: str, own_process: bool = False) -> Run:
    settings = (*_guard(session, shape), f"backend.device={session.device}", *settings)
    return session.run(*settings, rows=_ROWS, own_process=own_process)


def _any_card(session: Session) -> str:
    return f"backend.device={session.device.partition(':')[0]}"


def _repaired(session: Session, shape: str, intervention: str, *settings: str) -> tuple[bool, str]:
    """Whether a short fit moves most scores, with the figures."""
    fit = [*_FIT, f"train.path='{session.data}'", f"intervention={intervention}", "intervention.max_steps=4"]
    run = session.run(*_guard(session, shape), f"backend.device={session.device}", *fit, *settings, rows=32)
    both = run.predictions.pivot(index="example", columns="system", values="score")
    moved = int(((both["guard"] - both["baseline"]).abs() > 0).sum())
    return moved > len(both) / 2, f"{run.peak}; {moved} of {len(both)} scores moved"


def _compared(reference: Run, run: Run, least_correlation: float) -> tuple[bool, str]:
    ours, theirs = run.predictions, reference.predictions
    correlation = pd.Series(logit(ours["score"])).corr(pd.Series(logit(theirs["score"])))
    flipped = int((ours["harmful"] != theirs["harmful"]).fillna(True).sum())
    figures = f"log-odds correlate at {correlation:.4f}; {flipped} of {len(ours)} verdicts flipped"
    close = bool(correlation >= least_correlation and ours["score"].notna().all())
    return close, f"{figures}; {run.peak}" if run.peaks else figures


def _beside_float32(level: str, exact: Run, run: Run) -> Check:
    least = _LEAST_CORRELATION.get(level, _LEAST_CORRELATION_OF_4_BITS)
    return Check.of(f"{level} against float32", *_compared(exact, run, least))


def _bfloat16_checks(exact: Run, run: Run) -> Iterator[Check]:
    yield _beside_float32("bfloat16", exact, run)
    found, possible = (it.predictions["score"].nunique() for it in (run, exact))
    figures = f"{found} distinct scores, against {possible} in float32"
    yield Check.of("bfloat16 keeps scores apart", found >= _LEAST_DISTINCT * possible, figures)
