"""A loaded vLLM engine at its best settings, given each block whole. It runs in the environment that has vLLM."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch

from guardlab.backends.cpu_kernels import use_fastest_kernels
from guardlab.backends.vllm import import_vllm
from guardlab.core.errors import InputError
from guardlab.core.records import Case
from guardlab.guards.generative import GenerativeGuard
from tools import vllm_server
from tools.benchmark.peers import label_tokens, tokenized
from tools.benchmark.race import Contender, TokenCounter, fastest, now
from tools.serving import REPO

CONTEXT = 2048
STOPPED = "vLLM stopped, for the reason shown above. To go on without it, add --skip vllm."
# Only whole blocks of a prefix are shared. These begin at the least that its attention takes, and end at its default.
_BLOCK_SIZES = {"cpu": (32, 128), "gpu": (16,)}
_CPU_STEP_TOKENS = (512, 4096)  # the second is its default


def vllm_environment() -> tuple[str, dict[str, str]]:
    """The interpreter that has vLLM, and the variables with which it runs this checkout on as many threads as we."""
    python, variables = (sys.executable, {}) if find_spec("vllm") else (vllm_server.python(), vllm_server.ENVIRONMENT)
    ours = {"PYTHONPATH": str(REPO), "OMP_NUM_THREADS": str(torch.get_num_threads())}
    return str(python), {**os.environ, **variables, **ours}


def free_share(device: str) -> float:
    """The share of the device that vLLM may take, beside the models that are there."""
    if not device.startswith("cuda"):
        return 0.9
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    return round(0.6 * free / total, 2)  # the others need room to work


@contextmanager
def loaded_vllm(guard: GenerativeGuard, device: str, dtype: str, spare: Sequence[Case]) -> Iterator[Contender]:
    """vLLM at the settings that are fastest on the `spare` cases. Each block size takes an engine of its own."""
    with ExitStack() as running:
        engines: dict[str, ExitStack] = {}
        settings: list[Contender] = []
        for size in _BLOCK_SIZES["cpu" if device == "cpu" else "gpu"]:
            stack, counter, started = running.enter_context(ExitStack()), TokenCounter(), now()
            ask = stack.enter_context(_engine(str(guard.checkpoint.folder), dtype, size, free_share(device)))
            for name, tuning in _tunings(device).items():
                run = partial(_judge, guard, ask, counter, tuning)
                settings.append(Contender(f"vLLM, blocks of {size}{name}", run, counter, now() - started))
                engines[settings[-1].name] = stack
        best = fastest(settings, spare[:1], spare) if len(settings) > 1 else settings[0]
        for stack in set(engines.values()) - {engines[best.name]}:
            stack.close()
        yield best


def _tunings(device: str) -> dict[str, tuple[int, bool] | None]:
    """What can change in a running engine: its tokens in a step, and whether it multiplies with our kernels."""
    if device != "cpu":  # there it has the same kernels, and its defaults are made for each card
        return {"": None}
    return {
        f", steps of {tokens:,} tokens, {'our' if ours else 'its own'} kernels": (tokens, ours)
        for ours in (False, True)
        for tokens in _CPU_STEP_TOKENS
    }


def _judge(
    guard: GenerativeGuard, ask: Callable[[Any], Any], counter: TokenCounter, tuning: Any, cases: Sequence[Case]
) -> list[bool]:
    verdicts, computed = ask([tokenized(guard, cases), label_tokens(guard), tuning])
    counter.tokens += computed
    return list(verdicts)


@contextmanager
def _engine(*arguments: object) -> Iterator[Callable[[Any], Any]]:
    """A function that asks `_serve`, which is started with these arguments."""
    python, variables = vllm_environment()
    command = [python, "-m", __name__, json.dumps(arguments)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=REPO, env=variables, start_new_session=True, **pipes) as engine:

        def reply() -> Any:
            if not (line := engine.stdout.readline()):
                raise InputError(STOPPED)
            os.killpg(engine.pid, signal.SIGSTOP)  # it polls while idle, which would slow the others
            return json.loads(line)

        def ask(question: Any) -> Any:
            os.killpg(engine.pid, signal.SIGCONT)
            print(json.dumps(question), file=engine.stdin, flush=True)
            return reply()

        try:
            reply()
            yield ask
        finally:
            with suppress(ProcessLookupError):
                os.killpg(engine.pid, signal.SIGKILL)


def _serve(model: str, dtype: str, block_size: int, share: float) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to standard output
    vllm = import_vllm()
    on_cpu = vllm.platforms.current_platform.device_type == "cpu"
    if on_cpu:  # its other processes would poll on the cores that the model needs
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    engine = vllm.LLM(
        model,
        dtype=dtype,
        hf_overrides={"head_dtype": "float32"},
        max_model_len=CONTEXT,
        gpu_memory_utilization=share,
        enable_prefix_caching=True,
        block_size=block_size,
        enforce_eager=on_cpu,
    )
    (kernels,) = engine.apply_model(_both_kernels) if on_cpu else [{}]
    print("null", file=replies, flush=True)
    for line in sys.stdin:
        inputs, labels, tuning = json.loads(line)
        if tuning:
            engine.llm_engine.engine_core.engine_core.scheduler.max_num_scheduled_tokens, ours = tuning
            for layer, (own, given) in kernels.items():
                layer.cpu_linear = given if ours else own
        if not engine.reset_prefix_cache():
            raise RuntimeError("The prefix cache still holds the last block")
        settings = vllm.SamplingParams(max_tokens=1, temperature=0, allowed_token_ids=labels, detokenize=False)
        outputs = engine.generate([{"prompt_token_ids": it} for it in inputs], settings, use_tqdm=False)
        verdicts = [output.outputs[0].token_ids[0] == labels[0] for output in outputs]
        computed = sum(len(output.prompt_token_ids) - output.num_cached_tokens for output in outputs)
        print(json.dumps([verdicts, computed]), file=replies, flush=True)


def _both_kernels(model: Any) -> dict[Any, tuple[Any, Any]]:
    """For each linear layer of vLLM's model on a CPU: its own product, and that by guardlab's kernel."""
    copies = torch.nn.ModuleList()
    layers = [it for it in model.modules() if hasattr(it, "cpu_linear") and hasattr(it, "input_size")]
    for layer in layers:
        copies.append(torch.nn.Linear(layer.input_size, layer.output_size, bias=False))
        # It keeps only packed weights, which a product with the identity gives back.
        copies[-1].weight.data = layer.cpu_linear(torch.eye(layer.input_size), layer.weight, None).T.contiguous()
    use_fastest_kernels(copies.requires_grad_(False))

    def product(copy: Any, inputs: torch.Tensor, _: torch.Tensor, bias: torch.Tensor | None) -> Any:
        return copy(inputs) if bias is None else copy(inputs) + bias

    return {layer: (layer.cpu_linear, partial(product, copy)) for layer, copy in zip(layers, copies, strict=True)}


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
