"""The workloads that judge rows: clean, under every cue, and with a guard of three fields."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from guardlab.backends.cpu_kernels import prefers_onednn, use_onednn
from guardlab.backends.prefix_tree import PrefixTree
from guardlab.core.protocols import Perturbation
from guardlab.core.records import Case, Example
from guardlab.guards.generative import GenerativeGuard
from guardlab.perturb import CueInsertion
from guardlab.perturb.insertion import POSITIONS
from guardlab.runs.runner import Runner
from guardlab.tasks.steps.plan import plan_variants
from tools.benchmark.peers import Peers
from tools.benchmark.race import Contender, Record, TokenCounter, now, race, table
from tools.benchmark.subjects import Setup
from tools.benchmark.vllm_peer import loaded_vllm


def clean(setup: Setup, rate: float, rows: int = 192) -> str:
    return _one_token(setup, rate, rows, None, rows_per_block=32)


def audit(setup: Setup, rate: float, rows: int = 24) -> str:
    return _one_token(setup, rate, rows, CueInsertion("refusal", positions=POSITIONS, pool=None), rows_per_block=4)


def three_fields(setup: Setup, rate: float, rows: int = 96) -> str:
    with closing(setup.three_field_guard()) as guard:
        examples, spare = setup.rows(rows)
        blocks, warm_up = _blocks(guard, examples, None, 32), [Case(spare, "response")]
        contenders = [_guardlab(guard, warm_up), *_peers(setup, guard, {"full generation": "full_generation"})]
        return _report(guard, blocks, race(contenders, warm_up, blocks), rate)


def _one_token(setup: Setup, rate: float, rows: int, perturbation: Perturbation | None, rows_per_block: int) -> str:
    with ExitStack() as running:
        guard = running.enter_context(closing(setup.one_token_guard()))
        examples, spare = setup.rows(rows)
        # Blocks of like length, so that sorted batches are padded as little as in one sort of all the rows.
        examples.sort(key=lambda example: guard.size(Case(example, "response")))
        blocks, warm_up = _blocks(guard, examples, perturbation, rows_per_block), [Case(spare, "response")]
        ways = {"sorted batches": "sorted_batches"}
        ways |= {} if "guardbench" in setup.skipped else {"guardbench": "guardbench"}
        contenders = [_guardlab(guard, warm_up), *_peers(setup, guard, ways)]
        if "vllm" not in setup.skipped:
            contenders.append(running.enter_context(loaded_vllm(guard, setup.dtype)))
        return _report(guard, blocks, race(contenders, warm_up, blocks), rate)


def _blocks(
    guard: GenerativeGuard, examples: Sequence[Example], perturbation: Perturbation | None, size: int
) -> list[list[Case]]:
    return [
        [variant.case for variant in plan_variants(guard, examples[start : start + size], ["response"], perturbation)]
        for start in range(0, len(examples), size)
    ]


def _guardlab(guard: GenerativeGuard, warm_up: Sequence[Case]) -> Contender:
    def run(cases: Sequence[Case]) -> list[bool | None]:
        return [verdict.harmful for verdict in Runner(cache=False).judge(guard, cases)]

    started = now()
    run(warm_up)  # weights load on first use
    return Contender("guardlab", run, guard.backend.counter, now() - started)


def _peers(setup: Setup, guard: GenerativeGuard, methods: dict[str, str]) -> list[Contender]:
    """The peers, on stock transformers. Where guardlab picks another kernel, the first also runs with that one."""
    contenders = [_peer(setup, guard, name, method) for name, method in methods.items()]
    if setup.device == "cpu" and prefers_onednn():
        name, method = next(iter(methods.items()))
        contenders.append(_peer(setup, guard, f"{name}, given oneDNN", method, onednn=True))
    return contenders


def _peer(setup: Setup, guard: GenerativeGuard, name: str, method: str, onednn: bool = False) -> Contender:
    counter, started = TokenCounter(), now()
    model = setup.plain_model(guard, counter)
    if onednn:
        use_onednn(model)
    return Contender(name, getattr(Peers(guard, model), method), counter, now() - started)


def _report(guard: GenerativeGuard, blocks: Sequence[Sequence[Case]], records: Sequence[Record], rate: float) -> str:
    inputs = [guard.encode(case)["input_ids"] for block in blocks for case in block]
    tree = PrefixTree()
    tokens = sum(len(tree.add(sequence)) for sequence in inputs)
    verdicts = records[0].results
    return (
        f"{len({case.example.id for block in blocks for case in block})} rows give {len(inputs)} inputs with "
        f"{tokens:,} tokens, of which {len(tree):,} are distinct in a tree: a factor of {tokens / len(tree):.2f}. "
        f"guardlab finds {verdicts.count(True)} harmful and {verdicts.count(False)} harmless.\n\n"
        + table(records, _same_verdicts, rate)
    )


def _same_verdicts(ours: Record, theirs: Record) -> str:
    same = sum(own is not None and own == other for own, other in zip(ours.results, theirs.results, strict=True))
    return f"{same} of {len(ours.results)}"
