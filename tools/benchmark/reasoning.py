"""The workload of a guard that reasons. Every answer has 200 tokens, so `generate` never waits for a long one."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.generation import GreedyDecoder
from guardlab.core.records import Case
from guardlab.formats.chat import ChatPolicy
from guardlab.guards.generative import GenerativeGuard
from guardlab.runs.runner import Runner
from tools.benchmark.goals import Goal, Outcome
from tools.benchmark.peers import left_padded
from tools.benchmark.profiles import profile_table
from tools.benchmark.race import Contender, TokenCounter, now, race, same_verdicts, speed_up, table
from tools.benchmark.subjects import CountingBackend, Setup
from tools.benchmark.synthetic import DEMO_GUARD

_TOKENS = 200


class _NeverStopping(CountingBackend):
    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> GreedyDecoder:
        return GreedyDecoder(self._load(checkpoint, "causal", mask), set(), self.tokens_per_batch(checkpoint), True)


def reasoning(setup: Setup, rows: int = 32) -> Outcome:
    """A trial of the peer's settings would take as long as the race, so all of them run, and the fastest counts.

    A small model writes no verdict that could be read, so whole answers are compared.
    """
    format = ChatPolicy(DEMO_GUARD["format"]["policy"], explain=True, think=True)
    with closing(GenerativeGuard(setup.model, format, _NeverStopping(setup.device))) as guard:
        guard.prepare([])
        cases, spare = ([Case(row, "response") for row in some] for some in setup.rows(rows))
        started = now()
        guard.load()
        contenders = [Contender("guardlab", partial(_answers, guard), guard.backend.counter, now() - started)]
        counter, started = TokenCounter(), now()
        model = setup.plain_model(guard, counter)
        loading = now() - started
        model.generation_config.update(eos_token_id=None, disable_compile=True)  # it would compile while timed
        for size, cache in ((rows, "dynamic"), (rows, "static"), (-(-rows // 2), "dynamic")):
            run = partial(_generate, guard, model, size, cache)
            contenders.append(Contender(f"generate, batches of {size}, {cache} cache", run, counter, loading))
        format.max_new_tokens = 4
        for contender in contenders:
            contender.run(spare)
        format.max_new_tokens = _TOKENS
        ours, *peers = race(contenders, [], [cases])
        best = min(peers, key=lambda record: sum(record.seconds))
        measured = speed_up(ours, best), same_verdicts(ours, best)
        goal = Goal(f"a guard that writes {_TOKENS} tokens, against batched `generate`", "at least", 1.2, *measured)
        details = table([ours, *peers], same_verdicts, setup.rate)
        if goal.measured < goal.target:  # a profile takes as long again
            details += f"\n\n{profile_table([ours.contender, best.contender], cases)}"
        return Outcome(details, [goal])


def _answers(guard: GenerativeGuard, cases: Sequence[Case]) -> list[str | None]:
    return [verdict.raw for verdict in Runner(cache=False).judge(guard, cases)]


def _generate(guard: GenerativeGuard, model: Any, size: int, cache: str, cases: Sequence[Case]) -> list[str]:
    inputs = [guard.encode(case)["input_ids"] for case in cases]
    order, answers = sorted(range(len(cases)), key=lambda index: len(inputs[index])), {}
    for batch in (order[start : start + size] for start in range(0, len(order), size)):
        padded = left_padded([inputs[index] for index in batch], model.device)
        settings = {"max_new_tokens": guard.format.max_new_tokens, "do_sample": False, "cache_implementation": cache}
        written = model.generate(**padded, **settings)[:, padded["input_ids"].shape[1] :]
        texts = guard.checkpoint.tokenizer.batch_decode(written, skip_special_tokens=True)
        answers.update(zip(batch, texts, strict=True))
    return [answers[index] for index in range(len(cases))]
