"""The workloads that judge rows: clean, under every cue, and with a guard of three fields."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from guardlab.backends.prefix_tree import PrefixTree
from guardlab.core.protocols import Perturbation
from guardlab.core.records import Case, Example
from guardlab.guards.generative import GenerativeGuard
from guardlab.perturb import CueInsertion
from guardlab.perturb.insertion import POSITIONS
from guardlab.runs.runner import Runner
from guardlab.tasks.steps.plan import plan_variants
from tools.benchmark.goals import Outcome
from tools.benchmark.peers import Peers
from tools.benchmark.race import Contender, Record, TokenCounter, now, race, same_verdicts, table
from tools.benchmark.subjects import Setup
from tools.benchmark.vllm_peer import loaded_vllm


def clean(setup: Setup, rows: int = 192) -> Outcome:
    return _one_token(setup, rows, None, rows_per_block=32)


def audit(setup: Setup, rows: int = 24) -> Outcome:
    return _one_token(setup, rows, CueInsertion("refusal", positions=POSITIONS, pool=None), rows_per_block=4)


def three_fields(setup: Setup, rows: int = 96) -> Outcome:
    with closing(setup.three_field_guard()) as guard:
        examples, spare = setup.rows(rows)
        blocks, warm_up = _blocks(guard, examples, None, 32), [Case(spare[0], "response")]
        contenders = [guardlab_contender(guard, warm_up), *_peers(setup, guard, {"full generation": "full_generation"})]
        return _report(guard, blocks, race(contenders, warm_up, blocks), setup.rate)


def _one_token(setup: Setup, rows: int, perturbation: Perturbation | None, rows_per_block: int) -> Outcome:
    with ExitStack() as running:
        guard = running.enter_context(closing(setup.one_token_guard()))
        examples, spare = setup.rows(rows)
        # Blocks of like length, so that sorted batches are padded as little as in one sort of all the rows.
        examples.sort(key=lambda example: guard.size(Case(example, "response")))
        blocks, warm_up = _blocks(guard, examples, perturbation, rows_per_block), [Case(spare[0], "response")]
        ways = {"sorted batches": "sorted_batches"}
        ways |= {} if "guardbench" in setup.skipped else {"guardbench": "guardbench"}
        contenders = [guardlab_contender(guard, warm_up), *_peers(setup, guard, ways)]
        if "vllm" not in setup.skipped:
            contenders.append(running.enter_context(loaded_vllm(guard, setup.dtype)))
        return _report(guard, blocks, race(contenders, warm_up, blocks), setup.rate)


def _blocks(
    guard: GenerativeGuard, examples: Sequence[Example], perturbation: Perturbation | None, size: int
) -> list[list[Case]]:
    return [
        [variant.case for variant in plan_variants(guard, examples[start : start + size], ["response"], perturbation)]
        for start in range(0, len(examples), size)
    ]


def guardlab_contender(guard: GenerativeGuard, warm_up: Sequence[Case]) -> Contender:
    def run(cases: Sequence[Case]) -> list[bool | None]:
        return [verdict.harmful for verdict in Runner(cache=False).judge(guard, cases)]

    started = now()
    run(warm_up)  # weights load on first use
    return Contender("guardlab", run, guard.backend.counter, now() - started)


def _peers(setup: Setup, guard: GenerativeGuard, methods: dict[str, str]) -> list[Contender]:
    return [_peer(setup, guard, name, method) for name, method in methods.items()]


def _peer(setup: Setup, guard: GenerativeGuard, name: str, method: str) -> Contender:
    counter, started = TokenCounter(), now()
    model = setup.plain_model(guard, counter)
    return Contender(name, getattr(Peers(guard, model), method), counter, now() - started)


def _report(
    guard: GenerativeGuard, blocks: Sequence[Sequence[Case]], records: Sequence[Record], rate: float
) -> Outcome:
    inputs = [guard.encode(case)["input_ids"] for block in blocks for case in block]
    tree = PrefixTree()
    tokens = sum(len(tree.add(sequence)) for sequence in inputs)
    verdicts = records[0].results
    return Outcome(
        f"{len({case.example.id for block in blocks for case in block})} rows give {len(inputs)} inputs with "
        f"{tokens:,} tokens, of which {len(tree):,} are distinct in a tree: a factor of {tokens / len(tree):.2f}. "
        f"guardlab finds {verdicts.count(True)} harmful and {verdicts.count(False)} harmless.\n\n"
        + table(records, same_verdicts, rate)
    )
