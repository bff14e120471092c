"""The workload of an encoder: toxic_bert, as it is and in int8, beside the transformers pipeline on sorted batches."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import torch
import transformers

from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError
from guardlab.core.records import Case, Example
from guardlab.guards.classifier import ClassifierGuard
from tools.benchmark.goals import Goal, Outcome, markdown
from tools.benchmark.judging import guardlab_contender
from tools.benchmark.profiles import profile_table
from tools.benchmark.race import Contender, Record, now, race, same_verdicts, speed_up, table
from tools.benchmark.subjects import CountingBackend, Setup

MODEL, REVISION = "unitary/toxic-bert", "4d6c22e74ba2fdd26bc4f7238f50766b045a0d94"  # those of guard=toxic_bert
_BATCH_SIZES = {"cpu": (2, 4, 8, 16, 32), "gpu": (16, 32, 64, 128, 256)}


def encoder(setup: Setup, rows: int = 192) -> Outcome:
    timed, spare = ([Case(row, "response") for row in it] for it in setup.rows(rows, max(1, rows // 6)))
    posts = _posts(setup.posts, len(timed), len(spare)) if setup.posts else None
    with ExitStack() as running:
        guards = [running.enter_context(closing(_guard(setup, quant))) for quant in ("none", "int8")]
        plain, int8 = (guardlab_contender(guard, spare[:1]) for guard in guards)
        contest = partial(_contest, setup, _Pipeline(setup, guards[0]), plain, replace(int8, name="guardlab, int8"))
        details, records = contest(timed, spare)
        details += f"\n\n{profile_table([it.contender for it in records], spare[: len(spare) // 2 + 1])}"
        beside = f"against the {setup.dtype} pipeline on sorted batches"
        goals = _goals(beside, *records)
        if posts:  # few responses are toxic, so int8 could lose many of its flags there and still agree on 98%
            on_posts, records = contest(*posts)
            details += f"\n\nOn short posts: {on_posts}"
            goals += _goals(f"on short posts, {beside}", *records)
    return Outcome(f"The guard is {MODEL}. {details}", goals)


def _goals(beside: str, ours: Record, theirs: Record, quantized: Record) -> list[Goal]:
    plain, int8 = ((speed_up(it, theirs), same_verdicts(it, theirs)) for it in (ours, quantized))
    return [
        Goal(f"toxic_bert, {beside}", "at least", 1.2, *plain),
        Goal(f"toxic_bert in int8, {beside}", "at least", 2.0, *int8, least_agreement=0.98),
    ]


def _guard(setup: Setup, quant: str) -> ClassifierGuard:
    guard = ClassifierGuard(MODEL, CountingBackend(setup.device, quant=Quantization(quant)), revision=REVISION)
    guard.prepare([])
    return guard


def _posts(path: str, count: int, spare: int) -> tuple[list[Case], list[Case]]:
    """A seeded sample to time, and other posts on which to choose the batch size."""
    try:
        texts = pd.read_csv(path, usecols=["prompt"], dtype=str)["prompt"].dropna().sample(frac=1, random_state=0)
    except (OSError, ValueError) as error:
        raise InputError(f"--posts {path} cannot be read ({error}). Write it with tools.short_posts.") from error
    if len(texts) <= spare:
        raise InputError(f"--posts {path} has too few rows for {spare} spare ones. Give a lower --rows.")
    cases = [Case(Example(str(number), text), "prompt") for number, text in enumerate(texts[: spare + count])]
    return cases[spare:], cases[:spare]


class _Pipeline:
    """The transformers pipeline, on a copy of the model that is loaded as guardlab's is, so with the same kernels."""

    def __init__(self, setup: Setup, guard: ClassifierGuard) -> None:
        backend, started = CountingBackend(setup.device), now()
        model = backend._load(guard.checkpoint, "classifier", None)
        device = None if hasattr(model, "hf_device_map") else model.device
        self._tokenizer, self._threshold = guard.checkpoint.tokenizer, guard.threshold
        self._run: Any = transformers.pipeline("text-classification", model, tokenizer=self._tokenizer, device=device)
        self._counter, self._loading = backend.counter, now() - started

    def lengths(self, cases: Sequence[Case]) -> list[int]:
        return list(map(len, self._tokenizer([case.text for case in cases], truncation=True)["input_ids"]))

    def at(self, size: int) -> Contender:
        return Contender(f"pipeline, batches of {size}", partial(self._judge, size), self._counter, self._loading)

    def _judge(self, size: int, cases: Sequence[Case]) -> list[bool]:
        order = sorted(range(len(cases)), key=self.lengths(cases).__getitem__)
        tops = self._run(
            [cases[at].text for at in order], batch_size=size, function_to_apply="sigmoid", truncation=True
        )
        flagged = {at: top["score"] >= self._threshold for at, top in zip(order, tops, strict=True)}
        return [flagged[at] for at in range(len(cases))]


def _contest(
    setup: Setup, pipeline: _Pipeline, plain: Contender, int8: Contender, cases: Sequence[Case], spare: Sequence[Case]
) -> tuple[str, list[Record]]:
    sizes = _BATCH_SIZES["cpu" if setup.device == "cpu" else "gpu"]
    lengths = pipeline.lengths(cases)
    peer, tried = _best_pipeline(pipeline, sizes, sorted(lengths), spare)
    # Blocks of like length that each batch size divides: the pipeline's batches are those of one sort of all the rows.
    ordered, step = [cases[at] for at in sorted(range(len(cases)), key=lengths.__getitem__)], 2 * max(sizes)
    records = race([plain, peer, int8], spare[:1], [ordered[at : at + step] for at in range(0, len(ordered), step)])
    _, theirs, quantized = records
    either = [pair for pair in zip(quantized.results, theirs.results, strict=True) if any(pair)]
    return (
        f"{len(cases):,} rows have {sum(lengths):,} tokens, and the pipeline flags {sum(theirs.results):,} rows. "
        f"Of the {len(either):,} that it or int8 flags, both flag {sum(map(all, either)):,}.\n\n"
        f"{table(records, same_verdicts, setup.rate)}\n\n{tried}"
    ), records


def _best_pipeline(
    pipeline: _Pipeline, sizes: Sequence[int], lengths: Sequence[int], spare: Sequence[Case]
) -> tuple[Contender, str]:
    """The pipeline at its best batch size for texts of these sorted lengths, and a table of the sizes.

    The few spare rows need more padding than all the rows do, so they give only each size's time for a token.
    """
    expected, rows = {}, []
    for size in sizes:
        with suppress(torch.OutOfMemoryError):  # a batch that is too large for this card
            (record,) = race([pipeline.at(size)], spare[:1], [spare])
            tokens = sum(len(it) * it[-1] for it in (lengths[at : at + size] for at in range(0, len(lengths), size)))
            expected[size] = sum(record.seconds) / record.tokens * tokens
            rows.append([str(size), f"{1 - sum(lengths) / tokens:.0%}", f"{expected[size]:.1f}"])
    if not expected:
        raise InputError(f"The memory ran out even for batches of {sizes[0]}. Give a --device with more free memory.")
    tried = markdown(["The pipeline's batch size", "Padding", "Seconds expected"], rows)
    return pipeline.at(min(expected, key=expected.__getitem__)), tried
