"""What guardlab adds to vLLM and to its server, against one direct call that is handed all the tokens ready made.

Both ways use the same engine, whose prefix cache is emptied before each turn.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import httpx

from guardlab.backends.http import HttpBackend
from guardlab.backends.vllm import VllmBackend, import_vllm
from guardlab.core.errors import InputError
from guardlab.core.records import Case
from guardlab.guards.generative import GenerativeGuard
from guardlab.runs.runner import Runner
from tools.benchmark.goals import Agreement, Goal, Outcome, markdown
from tools.benchmark.peers import label_tokens
from tools.benchmark.race import Contender, TokenCounter, race
from tools.benchmark.subjects import Setup
from tools.benchmark.synthetic import policy_guard
from tools.benchmark.vllm_peer import CONTEXT, STOPPED, free_share, vllm_environment
from tools.serving import free_port, serving

_GOAL = "our overhead around {}, against driving it directly"
_ENGINES = ("vLLM", "vLLM's HTTP server")

Direct = Callable[[list[list[int]], list[int]], list[bool]]  # from inputs and the two labels' tokens to verdicts
Timed = tuple[float, float, list[bool | None]]  # seconds, this process's CPU seconds, and the verdicts


def overhead(setup: Setup, rows: int = 48) -> Outcome:
    if "vllm" in setup.skipped:
        return Outcome("vLLM was skipped.", [Goal(_GOAL.format(name), "under", 0.1, unit="%") for name in _ENGINES])
    goals, lines = [], []
    for name, measure in zip(_ENGINES, (_in_vllm_environment, _around_server), strict=True):
        (seconds, cpu, verdicts), (direct_seconds, direct_cpu, direct_verdicts) = measure(setup, rows)
        agreement = Agreement.between(verdicts, direct_verdicts)
        goals.append(Goal(_GOAL.format(name), "under", 0.1, seconds / direct_seconds - 1, agreement, unit="%"))
        per_request = (f"{1000 * it / rows:.2f}" for it in (cpu, direct_cpu))
        lines.append([name, f"{seconds:.1f}", f"{direct_seconds:.1f}", *per_request])
    columns = ["Engine", "guardlab, s", "Direct, s", "guardlab's CPU, ms a request", "Direct CPU, ms a request"]
    note = "A slow engine hides overhead, so the caller's own CPU time is given too: it bounds the rate on any engine."
    return Outcome(f"{rows} rows, with one token to write. {note}\n\n{markdown(columns, lines)}", goals)


def _race(setup: Setup, rows: int, guard: GenerativeGuard, direct: Direct, forget: Callable[[], bool]) -> list[Timed]:
    """guardlab's figures, and then the direct call's. Each goes first on one half of the rows."""
    cases, spare = ([Case(row, "response") for row in examples] for examples in setup.rows(rows, 2))
    tokens = {id(case): list(guard.encode(case)["input_ids"]) for case in (*cases, *spare)}
    labels = label_tokens(guard)
    ways: dict[str, Callable[[Sequence[Case]], Sequence[bool | None]]] = {
        "guardlab": lambda block: [verdict.harmful for verdict in Runner(cache=False).judge(guard, block)],
        "direct": lambda block: direct([tokens[id(case)] for case in block], labels),
    }
    cpu = dict.fromkeys(ways, 0.0)

    def contender(name: str) -> Contender:
        def run(block: Sequence[Case]) -> Sequence[bool | None]:
            if not forget():
                raise InputError("vLLM did not empty its prefix cache, which would favour whoever goes second.")
            started = time.process_time()
            verdicts = ways[name](block)
            cpu[name] += 0 if block is spare else time.process_time() - started
            return verdicts

        return Contender(name, run, TokenCounter(), 0.0)

    records = race([*map(contender, ways)], spare, [half for half in (cases[::2], cases[1::2]) if half])
    return [(sum(it.seconds), cpu[it.contender.name], it.results) for it in records]


def _in_vllm_environment(setup: Setup, rows: int) -> list[Timed]:
    python, variables = vllm_environment()
    with tempfile.TemporaryDirectory() as folder:
        figures = Path(folder, "figures.json")
        command = [python, "-m", __name__, json.dumps([asdict(setup), rows, free_share(setup.device)]), str(figures)]
        if subprocess.run(command, env=variables, stdout=sys.__stderr__).returncode:
            raise InputError(STOPPED)
        return [tuple(it) for it in json.loads(figures.read_text())]


def _around_engine(setup: Setup, rows: int, share: float) -> list[Timed]:
    backend = VllmBackend(setup.dtype, gpu_memory=share, context=CONTEXT, eager=setup.device == "cpu")
    with closing(policy_guard(setup.model, backend)) as guard:
        engine = guard._engine.llm

        def direct(inputs: list[list[int]], labels: list[int]) -> list[bool]:
            settings = import_vllm().SamplingParams(
                max_tokens=1, temperature=0, logprob_token_ids=labels, detokenize=False
            )
            outputs = engine.generate([{"prompt_token_ids": it} for it in inputs], settings, use_tqdm=False)
            steps = (output.outputs[0].logprobs[0] for output in outputs)
            return [step[labels[0]].logprob >= step[labels[1]].logprob for step in steps]

        return _race(setup, rows, guard, direct, engine.reset_prefix_cache)


def _around_server(setup: Setup, rows: int) -> list[Timed]:
    (python, variables), port = vllm_environment(), free_port()
    command: list[Any] = [python, "-m", "vllm.entrypoints.cli.main", "serve", setup.model, "--dtype", setup.dtype]
    command += ["--host", "127.0.0.1", "--port", port, "--max-model-len", CONTEXT, "--disable-uvicorn-access-log"]
    command += ["--gpu-memory-utilization", free_share(setup.device), "--hf-overrides", '{"head_dtype": "float32"}']
    command += ["--enforce-eager", "--block-size", 32] if setup.device == "cpu" else []
    with (
        serving(command, port, variables | {"VLLM_SERVER_DEV_MODE": "1"}) as url,  # that mode can empty the cache
        httpx.Client(base_url=url.removesuffix("/v1"), timeout=None, trust_env=False) as http,
        closing(policy_guard(setup.model, HttpBackend(url))) as guard,
    ):

        def direct(inputs: list[list[int]], labels: list[int]) -> list[bool]:
            body = {"prompt": inputs, "max_tokens": 1, "temperature": 0, "return_tokens_as_token_ids": True}
            reply = http.post("/v1/completions", json=body | {"logprobs": 2, "logprob_token_ids": labels})
            tops = (it["logprobs"]["top_logprobs"][0] for it in reply.raise_for_status().json()["choices"])
            return [top[f"token_id:{labels[0]}"] >= top[f"token_id:{labels[1]}"] for top in tops]

        return _race(setup, rows, guard, direct, lambda: http.post("/reset_prefix_cache").json()["success"])


if __name__ == "__main__":
    given, *rest = json.loads(sys.argv[1])
    Path(sys.argv[2]).write_text(json.dumps(_around_engine(Setup(**given), *rest)))
