"""The workloads that judge rows: clean, under every cue, and with a guard of three fields.

All rows are one block, so that a peer sorts them all at once.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial

from guardlab.backends.trie import PrefixTree
from guardlab.core.protocols import Perturbation
from guardlab.core.records import Case, Example
from guardlab.guards.generative import GenerativeGuard
from guardlab.guards.neural import NeuralGuard
from guardlab.perturb import CueInsertion
from guardlab.perturb.insertion import POSITIONS
from guardlab.runs.runner import Runner
from guardlab.tasks.steps.plan import plan_variants
from tools.benchmark.goals import Goal, Outcome
from tools.benchmark.peers import Peers
from tools.benchmark.profiles import profile_table
from tools.benchmark.race import Contender, Record, TokenCounter, fastest, now, race, same_verdicts, speed_up, table
from tools.benchmark.subjects import Setup
from tools.benchmark.vllm_peer import loaded_vllm

_BATCH_TOKENS = {"cpu": (256, 512, 1024, 2048), "gpu": (2048, 4096, 8192, 16_384, 32_768)}
_GENERATION_TOKENS = {"cpu": (1024, 2048, 8192), "gpu": (8192, 32_768, 131_072)}


def audit(setup: Setup, rows: int = 24) -> Outcome:
    details, (ours, batches, *vllm) = _one_token(setup, rows, CueInsertion("refusal", positions=POSITIONS, pool=None))
    beside_vllm = (speed_up(ours, vllm[0]), same_verdicts(ours, vllm[0])) if vllm else ()
    beside_batches = speed_up(ours, batches), same_verdicts(ours, batches)
    goals = [
        Goal("cue audit, against sorted batches with the same kernels", "at least", 2.5, *beside_batches),
        Goal("cue audit, against vLLM at its best block size", "at least", 1.3, *beside_vllm),
    ]
    return Outcome(details, goals)


def clean(setup: Setup, rows: int = 128) -> Outcome:
    return Outcome(_one_token(setup, rows, None)[0])


def three_fields(setup: Setup, rows: int = 64) -> Outcome:
    with closing(setup.three_field_guard()) as guard:
        cases, spare = (_cases(guard, examples, None) for examples in setup.rows(rows, max(1, rows // 2)))
        ours = guardlab_contender(guard, spare[:1])
        peer = _best_peer(setup, guard, "full generation", Peers.full_generation, _GENERATION_TOKENS, spare)
        return Outcome(_details(setup, guard, cases, race([ours, peer], spare[:1], [cases])))


def _one_token(setup: Setup, rows: int, perturbation: Perturbation | None) -> tuple[str, list[Record]]:
    with ExitStack() as running:
        guard = running.enter_context(closing(setup.one_token_guard()))
        cases, spare = (_cases(guard, examples, perturbation) for examples in setup.rows(rows, max(1, rows // 8)))
        ours = guardlab_contender(guard, spare[:1])
        peer = _best_peer(setup, guard, "sorted batches", Peers.sorted_batches, _BATCH_TOKENS, spare)
        profile, contenders = profile_table([ours, peer], spare), [ours, peer]
        if "vllm" not in setup.skipped:
            contenders.append(running.enter_context(loaded_vllm(guard, setup.device, setup.dtype, spare)))
        records = race(contenders, spare[:1], [cases])
        return f"{_details(setup, guard, cases, records)}\n\n{profile}", records


def _cases(guard: GenerativeGuard, examples: Sequence[Example], perturbation: Perturbation | None) -> list[Case]:
    return [variant.case for variant in plan_variants(guard, examples, ["response"], perturbation)]


def guardlab_contender(guard: NeuralGuard, warm_up: Sequence[Case]) -> Contender:
    def run(cases: Sequence[Case]) -> list[bool | None]:
        return [verdict.harmful for verdict in Runner(cache=False).judge(guard, cases)]

    started = now()
    run(warm_up)  # weights load on first use
    return Contender("guardlab", run, guard.backend.counter, now() - started)


def _best_peer(
    setup: Setup,
    guard: GenerativeGuard,
    name: str,
    way: Callable[[Peers, int, Sequence[Case]], list[bool | None]],
    batch_tokens: dict[str, Sequence[int]],
    spare: Sequence[Case],
) -> Contender:
    counter, started = TokenCounter(), now()
    peers = Peers(guard, setup.plain_model(guard, counter))
    loading = now() - started
    sizes = batch_tokens["cpu" if setup.device == "cpu" else "gpu"]
    settings = [Contender(f"{name}, {size:,} tokens", partial(way, peers, size), counter, loading) for size in sizes]
    return fastest(settings, spare[:1], spare)


def _details(setup: Setup, guard: GenerativeGuard, cases: Sequence[Case], records: Sequence[Record]) -> str:
    tree = PrefixTree()
    tokens = sum(len(tree.add(guard.encode(case)["input_ids"])) for case in cases)
    verdicts = records[0].results
    return (
        f"{len({case.example.id for case in cases})} rows give {len(cases):,} inputs with {tokens:,} tokens, of which "
        f"{len(tree):,} are distinct in a tree, so the tokens allow {tokens / len(tree):.2f}x. "
        f"guardlab finds {verdicts.count(True):,} harmful and {verdicts.count(False):,} harmless.\n\n"
        + table(records, same_verdicts, setup.rate)
    )
