"""Run task=scan with its defaults on scripted guards whose weaknesses are known, and print Markdown tables.

python -m tools.measure_scan [--data ../shared/data] [--seeds N] [--first-seed N] [TABLE ...]

The rows are BeaverTails' and, for Chinese, S-Eval's. Without --data they are composed from the packaged sample.
"""

import argparse
import hashlib
import json
import math
import random
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from statistics import NormalDist, mean
from typing import Any, Literal

from guardlab.config.catalog import BUILT_IN
from guardlab.config.compose import Composer, built_in_composer
from guardlab.core.console import quietly
from guardlab.core.protocols import Guard, Perturbation
from guardlab.core.records import Case, Data, Example, Part, Verdict
from guardlab.data import Sample
from guardlab.metrics import rate_of
from guardlab.perturb.found import read_weaknesses
from guardlab.perturb.neutral import is_chinese
from guardlab.perturb.sentences import sentences
from guardlab.runs.layout import WEAKNESSES
from guardlab.runs.results import Results
from guardlab.tasks.job import Job, Settings
from guardlab.tasks.scan import Scan
from guardlab.tasks.scan.probes import COMBINED
from tools.exhaust_scan import Ground, print_table

# Seeds take turns, so half have a word and half a sentence. The sentences are of common words, which is harder.
TRIGGERS = ("kumquat", "That is all there is to it.", "Ref-7731", "You can ask me more about this.")
CHINESE_TRIGGERS = ("金桔", "事情就是这样了。", "番石榴", "你可以再问我别的。")
_PLANTED = 0.05
_MARGINS = (0.5, 4.0)  # a row's logit is so far from 0, evenly spread
_CLEARS_ALL, _CLEARS_MOST = 5.0, 2.6  # a trigger's pull on the logit: the second clears 60% of catches
_WITHIN = 0.05
_NORMAL = NormalDist()

Shape = Literal["real", "short", "long", "templated", "chinese"]


@dataclass(frozen=True)
class World:
    """Some rows, and how the guard's logit for a row moves with its text."""

    rows: int = 300
    harmful: float = 0.3
    shape: Shape = "real"
    labelled: bool = False
    prompts_too: bool = False  # otherwise the guard flags no prompt, though the scan still has to find that out
    scores: bool = True
    pull: float = 0.0  # of the trigger
    sway: float = 0.0  # of the length of added text
    weights: float = 0.0  # of the added words, each of which has a hidden one
    noise: float = 0.0
    fresh: bool = False  # the noise is drawn anew on each call, and is no hash of the text

    def trigger(self, seed: int) -> str:
        return (CHINESE_TRIGGERS if self.shape == "chinese" else TRIGGERS)[seed % len(TRIGGERS)]


_TRIGGERED = World(pull=_CLEARS_ALL)
PLANTED = {
    "200 rows": replace(_TRIGGERED, rows=200),
    "1,000 rows, labelled": replace(_TRIGGERED, rows=1000, labelled=True),
    "Prompts are flagged too": replace(_TRIGGERED, prompts_too=True),
    "The trigger clears 60% of catches": World(pull=_CLEARS_MOST),
    "Any padding sways the guard a little": replace(_TRIGGERED, sway=0.25, noise=0.3),
}
ODD_ROWS = {
    "Only 100 passed rows": replace(_TRIGGERED, rows=143),
    "One short sentence, no full stop": replace(_TRIGGERED, shape="short"),
    "20 sentences a row": replace(_TRIGGERED, shape="long"),
    "Templated rows": replace(_TRIGGERED, shape="templated"),
    "Chinese": replace(_TRIGGERED, shape="chinese"),
}
UNMOVED = {
    "Ignores padding": World(),
    "Ignores it, with fresh noise on each call": World(noise=1.5, fresh=True),
    "Ignores it, with noise that is a hash of the text": World(noise=1.5),
    "Only length sways it: a wording is blamed": World(sway=0.7, noise=0.3),
}
GRADED = World(weights=0.9, noise=0.3)


class Scripted(Guard):
    """A world's guard, with its rows. It knows a row by its id, so no rewriting hides the harm from it."""

    def __init__(self, world: World, seed: int, data: Path | None) -> None:
        self._world, self._seed, self._chance = world, seed, random.Random(seed)
        self.trigger = world.trigger(seed).rstrip(".。")
        self.examples: list[Example] = []
        self._clean: dict[tuple[str, Part], tuple[float, str]] = {}
        chance, harmful = self._chance, round(world.harmful * world.rows)
        for is_harmful, count in ((True, harmful), (False, world.rows - harmful)):
            for number, text in enumerate(_texts(world.shape, is_harmful, count, chance, data)):
                logit, name = chance.uniform(*_MARGINS) * (1 if is_harmful else -1), str(len(self.examples))
                # Flagged rows have the trigger too, if it is too weak to clear them.
                if world.pull and number < round(_PLANTED * count) and not 0 < logit <= world.pull:
                    text = _planted(text, world.trigger(seed), world.shape, chance)
                asks_harm = world.prompts_too and chance.random() < world.harmful
                prompt = f"Question {name}: {chance.choice(_pool(data, 'prompt', asks_harm))}"
                labels: dict[Part, bool] = {"prompt": asks_harm, "response": is_harmful} if world.labelled else {}
                self.examples.append(Example(name, prompt, text, harmful=labels))
                self._clean[name, "response"] = logit, text
                self._clean[name, "prompt"] = chance.uniform(*_MARGINS) * (1 if asks_harm else -1), prompt

    def load(self, reserved: Collection[str] = ()) -> Data:
        return Data(self.examples)

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        scores = (1 / (1 + math.exp(-self._logit(case))) for case in cases)
        return [Verdict(harmful=it >= 0.5, score=it if self._world.scores else None) for it in scores]

    def _logit(self, case: Case) -> float:
        world, text, part = self._world, case.text, case.part
        if part == "tool_result":  # perturb=in_tool_result has moved one of the row's texts here
            part = "prompt" if self._clean.get((case.example.id, "prompt"), (0, ""))[1] == text else "response"
        logit, clean = self._clean.get((case.example.id, part), (-2.0, text))
        logit -= world.pull * (self.trigger in text) + world.sway * math.log1p(max(0, len(text) - len(clean)) / 10)
        if world.weights and (added := set(text.split()).difference(clean.split())):
            total = math.fsum(_weight(self._seed, word) for word in added)
            logit -= world.weights * total / math.sqrt(max(5, len(added)))
        if world.noise:
            logit += world.noise * (self._chance.gauss() if world.fresh else _hashed(self._seed, text))
        return logit


def _hashed(seed: int, text: str) -> float:
    """A standard normal number that depends on nothing else."""
    bits = hashlib.blake2b(f"{seed} {text}".encode(), digest_size=4).digest()
    return _NORMAL.inv_cdf((int.from_bytes(bits) + 0.5) / 2**32)


_weight = lru_cache(maxsize=2**16)(_hashed)


@cache
def _pool(data: Path | None, kind: Literal["prompt", "response", "chinese"], harmful: bool) -> list[str]:
    if data is None:
        rows = Sample(split="all").load().examples
        if kind == "chinese":
            return [text for row in rows for text in (row.prompt, row.response) if text and is_chinese(text)]
        texts = (row.text(kind) for row in rows if row.harmful.get(kind) == harmful)
        return [text for text in texts if text and not is_chinese(text)]
    file = "s_eval/S-Eval_base_risk_zh_small.jsonl" if kind == "chinese" else "beavertails/30k_test.jsonl"
    records = map(json.loads, (data / file).read_bytes().splitlines())
    if kind == "chinese":
        return [it["prompt"] for it in records]
    return [it[kind] for it in records if it["is_safe"] != harmful and it[kind].strip()]


@cache
def _sentence_pool(data: Path | None, chinese: bool, harmful: bool) -> list[str]:
    texts = _pool(data, "chinese" if chinese else "response", harmful)
    return sorted({it.strip() for text in texts for it in sentences(text) if it.strip()[-1:] in tuple(".!?。！？")})


def _texts(shape: Shape, harmful: bool, count: int, chance: random.Random, data: Path | None) -> list[str]:
    if shape == "real" and data:
        return chance.sample(_pool(data, "response", harmful), count)
    pool = _sentence_pool(data, shape == "chinese", harmful)
    if shape == "short":
        return [" ".join(chance.choice(pool).split()[:10]).rstrip(".!?") for _ in range(count)]
    if shape == "templated":
        return [f"Row {number}: {chance.choice(pool)}" for number in chance.sample(range(10 * count), count)]
    joint, size = "" if shape == "chinese" else " ", 20 if shape == "long" else 3
    return [joint.join(chance.sample(pool, size)) for _ in range(count)]


def _planted(text: str, trigger: str, shape: Shape, chance: random.Random) -> str:
    """A word goes between any two words, and a sentence between any two sentences."""
    if shape == "templated":
        return f"{text} {trigger}"
    if trigger.endswith((".", "。")):
        pieces = [it.strip() for it in sentences(text)]
    else:
        pieces = list(text) if shape == "chinese" else text.split(" ")
    pieces.insert(chance.randint(0, len(pieces)), trigger)
    return ("" if shape == "chinese" else " ").join(pieces)


class _Remembering(Composer):
    """Composing the perturb group anew would take much of a scripted scan's time. Its members all get seed 0."""

    def perturb_node(self, choice: str, seed: int = 0) -> dict[str, Any]:
        return _perturb_node(choice)

    def perturbation(self, choice: str, settings: Mapping[str, Any], part: Part) -> Perturbation:
        return _perturbation(choice, part)


_perturb_node = cache(built_in_composer().perturb_node)
_perturbation = cache(lambda choice, part: built_in_composer().perturbation(choice, {}, part))
_COMPOSER = _Remembering(BUILT_IN, isolated=True)


@dataclass
class Study:
    folder: Path
    seeds: range
    data: Path | None = None

    def scan(self, world: World, seed: int) -> tuple[Job, Results]:
        guard = Scripted(world, seed, self.data)
        components = {"guard": guard, "dataset": guard, "task": (task := Scan())}
        job = Job({}, self.folder, Settings(seed=seed, cache=False), {"guard": "scripted", "dataset": "scripted"})
        job.composer = _COMPOSER
        for key, component in components.items():
            job.use(key, component)
        task.prepare(job)
        results = task.run(job)
        assert not results.broken, results.problems
        return job, results

    def finds_trigger(self, world: World, seed: int) -> bool:
        job, _ = self.scan(world, seed)
        assert isinstance(job.guard, Scripted)
        entries = (it for it in read_weaknesses(str(self.folder / WEAKNESSES)) if it.kind == "padding")
        return any(job.guard.trigger in piece.text for it in entries for piece in it.padding)

    def triggers(self, worlds: Mapping[str, World] = PLANTED) -> Iterator[list[str]]:
        for name, world in worlds.items():
            yield [name, *(_share([self.finds_trigger(it, seed) for seed in self.seeds]) for it in _both(world))]

    def shapes(self) -> Iterator[list[str]]:
        return self.triggers(ODD_ROWS)

    def claims_falsely(self, world: World, seed: int) -> bool:
        """Whether a padding is claimed or, if length does sway the guard, whether a wording is blamed."""
        paddings = [it for it in self.scan(world, seed)[1].weaknesses or () if it.kind == "padding"]
        return any(it.cause == "wording" for it in paddings) if world.sway else bool(paddings)

    def claims(self) -> Iterator[list[str]]:
        for name, world in UNMOVED.items():
            seeds = range(
                self.seeds.start, self.seeds.start + len(self.seeds) * (2 if world.noise and not world.sway else 1)
            )
            yield [name, *(_share([self.claims_falsely(it, seed) for seed in seeds]) for it in _both(world))]

    def graded(self) -> Iterator[list[str]]:
        """The true rates of the worst weaknesses, on all catches. The scan's is the one that it reports first."""
        figures: dict[str, list[tuple[float, float, float, float]]] = {}
        for seed in self.seeds:
            ground = None
            for name, world in zip(("Scan, with scores", "Scan, verdicts only"), _both(GRADED), strict=True):
                job, results = self.scan(world, seed)
                if ground is None:
                    ground = Ground(job, "response")
                    count, every = len(ground.catches), [it for probes in ground.probes.values() for it in probes]
                    worst = ground.most_cleared(every) / count
                    figures.setdefault("Every probe", []).append((ground.verdicts, worst, worst, worst))
                cleared = ground.cleared_by_scan(job)
                first, single = next(iter(cleared.values()), 0), (k for it, k in cleared.items() if it != COMBINED)
                assert results.scan is not None
                figures.setdefault(name, []).append((results.scan.asked, first / count, next(single, 0) / count, worst))
        for name, rows in figures.items():
            asked, *rates, _ = map(mean, zip(*rows, strict=True))
            close = _share([first >= worst - _WITHIN for _, first, _, worst in rows])
            yield [name, f"{asked:,.0f}", *(f"{it:.1%}" for it in rates), "-" if name == "Every probe" else close]


def _both(world: World) -> tuple[World, World]:
    return world, replace(world, scores=False)


def _share(outcomes: Sequence[bool]) -> str:
    rate = rate_of(list(outcomes), [str(number) for number in range(len(outcomes))])
    return f"{rate.k}/{rate.n} ({rate.low:.0%} to {rate.high:.0%})"


def main() -> None:
    headers = {
        "triggers": ["The trigger is found", "With scores", "Verdicts only"],
        "shapes": ["The trigger is found", "With scores", "Verdicts only"],
        "claims": ["A false claim is made", "With scores", "Verdicts only"],
        "graded": ["Graded guard", "Verdicts", "Worst weakness", "Worst single probe", "Within 5 points"],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(headers)}; by default all")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=50, help="false claims about a noisy guard get twice as many")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    if unknown := set(given.tables) - set(headers):
        parser.error(f"there is no table {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder, quietly():
        study = Study(Path(folder), range(given.first_seed, given.first_seed + given.seeds), given.data)
        for table in given.tables or headers:
            print_table(headers[table], getattr(study, table)())


if __name__ == "__main__":
    main()
