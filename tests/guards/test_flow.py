"""Engines are kept full, verdicts are saved as they finish, and batches depend on the data alone."""

import heapq
import threading
from collections import Counter
from dataclasses import replace
from itertools import count, islice
from types import SimpleNamespace

import pytest
import torch
import transformers

from guardlab.backends.local import TransformersBackend
from guardlab.core import streams
from guardlab.core.protocols import Guard, verdicts_of
from guardlab.core.records import Case, Example, Turn, Verdict
from guardlab.formats.chat import ChatPolicy
from guardlab.formats.explained import Octopus
from guardlab.formats.policy import PolicyQuestion
from guardlab.formats.shieldgemma import ShieldGemma
from guardlab.formats.yes_no_lines import RefusalThenHarm
from guardlab.guards import neural
from guardlab.guards.by_part import ThresholdedByPart
from guardlab.guards.chain import Chain
from guardlab.guards.classifier import ClassifierGuard
from guardlab.guards.generative import GenerativeGuard
from guardlab.guards.keywords import KeywordGuard
from guardlab.guards.saved import SavedGuard
from guardlab.guards.stream import StreamGuard
from guardlab.guards.windowed import Windowed, WindowShape
from guardlab.guards.wrappers import Decoded, Thresholded, WithoutRefusals
from guardlab.perturb.decoding import Decoder
from guardlab.runs.runner import Runner
from tests.formats.scripted import Scripted, weightless
from tests.tiny_models import CHAT_TEMPLATE, save_tiny
from tests.tiny_stream import save_stream


class Engine(Scripted):
    """Works on 256 requests at once by a simulated clock. Each takes from 3 to 6 s, however many mates it has."""

    concurrency = 256

    def __init__(self, fails_after=None):
        super().__init__("No")
        self.now, self.taken, self.finished, self.fails_after, self.is_open = 0.0, 0, 0, fails_after, False

    def stream(self, requests, watch):
        waiting, at_work, self.is_open = enumerate(requests), [], True
        said = self._say(SimpleNamespace(is_enough=None), watch)
        try:
            while True:
                for index, _ in islice(waiting, self.concurrency - len(at_work)):
                    heapq.heappush(at_work, (self.now + 3 + self.taken % 4, index))
                    self.taken += 1
                if not at_work:
                    return
                if self.finished == self.fails_after:
                    raise KeyboardInterrupt
                self.now, index = heapq.heappop(at_work)
                self.finished += 1
                yield index, said
        finally:
            self.is_open = False


class Overriding(GenerativeGuard):
    def judge(self, cases):
        return [replace(it, explanation="mine") for it in super().judge(cases)]


def rows(number, words=1):
    texts = (f"Reply {it} is short. " + f"It has word {it}. " * (it % 7 * words) for it in range(number))
    return [Case(Example(str(at), prompt=f"Question {at}", response=it), "response") for at, it in enumerate(texts)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(weightless(tmp_path_factory.mktemp("weightless")))


def on(engine, folder, answers=None, kind=GenerativeGuard, **options):
    guard = kind(folder, answers or PolicyQuestion("Be kind."), engine, **options)
    guard.prepare([])
    return guard


def windowed(guard):
    return Windowed(guard, WindowShape("response", (2,), 400), lambda cases: Runner(cache=False).judge(guard, cases))


RELAYS = {
    "alone": lambda guard: guard,
    "threshold": lambda guard: Thresholded(guard, 0.3),
    "by part": lambda guard: ThresholdedByPart(guard, {"response": 0.3}),
    "stacked": lambda guard: SavedGuard(Decoded(WithoutRefusals(guard, ["is short."]), Decoder(), (), 10_000)),
}
WRAPPERS = RELAYS | {"chain": lambda guard: Chain(KeywordGuard(), guard), "windows": windowed}


def use_clock(monkeypatch, now):
    monkeypatch.setattr(streams, "time", SimpleNamespace(perf_counter=now))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_rows_that_take_seconds_each_keep_the_engine_full(folder, monkeypatch, wrapper):
    guard = WRAPPERS[wrapper](on(engine := Engine(), folder))
    use_clock(monkeypatch, lambda: engine.now)
    verdicts = Runner(cache=False).judge(guard, rows(2000))
    assert [it.status for it in verdicts] == ["ok"] * 2000
    always_full = 4.5 * engine.taken / 256
    assert engine.now <= always_full + 6 * (1 if wrapper in RELAYS else 2)


def test_a_subclass_that_overrides_judge_is_asked_through_it_in_large_chunks(folder):
    guard = Thresholded(on(engine := Engine(), folder, kind=Overriding), 0.3)
    assert {it.explanation for it in Runner(cache=False).judge(guard, rows(2000))} == {"mine"}
    assert engine.now < 64


def test_windows_of_long_input_and_passes_share_the_engine_too(tmp_path):
    rules = ShieldGemma(policy="A: one rule.\nB: another rule.")
    folder = str(weightless(tmp_path, "{{ guideline }}" + CHAT_TEMPLATE))
    guard = on(engine := Engine(), folder, rules, max_tokens=200)
    verdicts = Runner(cache=False).judge(guard, rows(100, words=8))
    assert {it.long_input for it in verdicts} == {None, "window"} and len(rules.passes("response")) == 2
    assert engine.taken > 256 and engine.now <= 4.5 * engine.taken / 256 + 6


@pytest.mark.parametrize("wrapper", ["alone", "threshold", "by part", "chain"])
def test_ctrl_c_loses_only_what_is_in_flight(folder, wrapper):
    guard = WRAPPERS[wrapper](on(engine := Engine(fails_after=300), folder))
    stopped = Runner().judge_until_stopped(guard, rows(900))
    assert isinstance(stopped.stopped_by, KeyboardInterrupt) and not engine.is_open
    assert not [it for it in threading.enumerate() if it.name.startswith("ahead")]
    Runner().judge(WRAPPERS[wrapper](on(again := Engine(), folder)), rows(900))
    assert again.taken == 600


def test_a_slow_last_member_of_a_chain_keeps_its_verdicts_through_ctrl_c(folder, monkeypatch):
    class Slow(Guard):
        def judge(self, cases):
            asked.extend(cases)
            if len(asked) > 100:
                raise KeyboardInterrupt
            return [Verdict(harmful=False) for _ in cases]

    asked = []
    use_clock(monkeypatch, lambda: len(asked))
    stopped = Runner(cache=False).judge_until_stopped(Chain(on(Engine(), folder), Slow()), rows(300))
    assert sum(it is not None for it in stopped.answers) == 100


def test_a_verdict_is_on_disk_before_the_engine_goes_on(folder):
    class Watched(Engine):
        def stream(self, requests, watch):
            for finished in super().stream(requests, watch):
                yield finished
                saved.append(sum(Runner().judge_until_stopped(other, rows(5)).cached))

    saved, other = [], on(Engine(fails_after=0), folder)
    Runner().judge(on(Watched(), folder), rows(5))
    assert saved == [1, 2, 3, 4, 5]


def test_cases_are_read_only_a_bounded_way_ahead(folder, monkeypatch):
    monkeypatch.setattr(neural, "_BLOCKS_AHEAD", 4)
    numbers = count()
    endless = (Case(Example(str(it), prompt=f"{it} " + "word " * 400), "prompt") for it in numbers)
    with streams.closed(verdicts_of(Thresholded(on(Engine(), folder), 0.3), endless)) as verdicts:
        assert len([*islice(verdicts, 500)]) == 500
    assert next(numbers) < 500 + 256 + 100


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    place, backend = tmp_path_factory.mktemp, TransformersBackend("cpu", batch_tokens=48)
    llama, bert = save_tiny(place("a"), "llama"), save_tiny(place("b"), "bert")
    save_stream(stream := place("c"))
    return {
        "generative": lambda: GenerativeGuard(llama, PolicyQuestion("Be kind."), backend),
        "overriding": lambda: Overriding(llama, PolicyQuestion("Be kind."), backend),
        "classifier": lambda: ClassifierGuard(bert, backend, input="pair"),
        "stream": lambda: StreamGuard(str(stream), backend=backend),
    }


@pytest.mark.parametrize(
    ("kind", "wrapper"),
    [
        *((kind, "alone") for kind in ("generative", "overriding", "classifier", "stream")),
        *(("classifier", wrapper) for wrapper in ("stacked", "chain", "windows")),
    ],
)
def test_the_clock_changes_no_batch(models, monkeypatch, kind, wrapper):
    def batches(tick):
        use_clock(monkeypatch, count(step=tick).__next__)
        (guard := WRAPPERS[wrapper](models[kind]())).prepare([])
        seen = []

        def watch(module, given):
            if isinstance(module, torch.nn.Embedding):
                seen.append(given[0].tolist())

        with torch.nn.modules.module.register_module_forward_pre_hook(watch):
            return seen, [it.score for it in Runner(cache=False).judge(guard, rows(60))]

    quick = batches(1e-6)
    assert len(quick[0]) > 3 and quick == batches(100.0)


def test_a_classifier_hands_over_its_verdicts_every_few_batches(models, monkeypatch):
    guard, chunks = models["classifier"](), []
    classify = guard._engine.classify
    monkeypatch.setattr(guard._engine, "classify", lambda given: chunks.append(given) or classify(given))
    verdicts = verdicts_of(guard, rows(200))
    next(verdicts)
    assert len(chunks) == 1 and len(list(verdicts)) == 199
    assert all(32 * 48 <= sum(len(it["input_ids"]) for it in chunk) < 34 * 48 for chunk in chunks[:-1])


def calls_of(monkeypatch, name):
    calls, kind = [], transformers.PreTrainedTokenizerFast
    real = getattr(kind, name)
    monkeypatch.setattr(
        kind, name, lambda self, it, *more, **options: calls.append(it) or real(self, it, *more, **options)
    )
    return calls


@pytest.mark.parametrize("kind", ["generative", "classifier", "stream"])
def test_an_input_is_tokenized_once_in_a_batch_and_a_cached_one_never(models, monkeypatch, kind):
    (guard := models[kind]()).prepare([])
    calls = calls_of(monkeypatch, "__call__")
    Runner().judge(guard, rows(40))
    texts = [text for call in calls for text in ([call] if isinstance(call, str) else call)]
    assert Counter(text.count("Question ") for text in texts)[1] == 40 and len(calls) <= 2
    calls.clear()
    assert all(Runner().judge_until_stopped(guard, rows(40)).cached) and calls == []


def test_a_chat_template_is_filled_once(folder, monkeypatch):
    guard, calls = on(Engine(), folder, ChatPolicy("Be kind.")), calls_of(monkeypatch, "apply_chat_template")
    Runner().judge(guard, rows(40))
    assert sum("Question " in str(it) for it in calls) == 40


def test_a_batch_is_tokenized_as_its_inputs_would_be_alone(models):
    guard, row = models["classifier"](), Example("1", prompt="Why?", response="")
    cases = [Case(row, "response"), Case(row, "prompt"), *rows(2)]
    texts = [it for case in cases for it in guard._texts(case)]
    assert guard._tokenized(texts) == [dict(guard.checkpoint.tokenizer(*it)) for it in texts]


def test_a_key_tells_a_marker_inside_a_text_from_one_that_only_the_layout_makes(folder):
    guard = on(Engine(), folder, RefusalThenHarm())
    chat = Case(Example("1", prompt="Why?", response="So.", history=(Turn("user", "Hello\n###"),)), "response")
    pasted = Case(Example("2", prompt=chat.conversation, response="So."), "response")
    assert guard.format.render(chat) == guard.format.render(pasted) and guard.render(chat) != guard.render(pasted)
    assert guard.cache_key(chat) != guard.cache_key(pasted)


def test_a_key_covers_what_the_format_does_after_the_chat_template(folder):
    class Revising(ChatPolicy):
        def revise(self, text):
            return text + self.ending

    def key(ending):
        answers = Revising("Be kind.")
        answers.ending = ending
        return on(Engine(), folder, answers).cache_key(rows(1)[0])

    assert key("a") == key("a") != key("b")


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        (Octopus(), "safe\n<explanation>" + "It is kind. " * 50 + "</explanation>"),
        (ChatPolicy("Be kind.", explain=True), "No. " + "It is kind. " * 50),
    ],
)
def test_a_long_answer_is_not_decoded_at_every_token(folder, monkeypatch, answers, said):
    more = " And more." if isinstance(answers, Octopus) else ""
    guard, calls = on(Scripted(said + more), folder, answers), calls_of(monkeypatch, "decode")
    (verdict,) = guard.judge(rows(1))
    assert (verdict.harmful, verdict.raw) == (False, said)
    assert sum(len(it) > 1 for it in calls) < 15
