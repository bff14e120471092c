"""A loaded vLLM engine with prefix caching, given each block whole. It runs in the environment that has vLLM."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from guardlab.core.errors import InputError
from guardlab.core.records import Case
from tools import vllm_server
from tools.serving import REPO

if TYPE_CHECKING:
    from guardlab.guards.generative import GenerativeGuard
    from tools.benchmark.race import Contender


@contextmanager
def loaded_vllm(guard: "GenerativeGuard", dtype: str) -> Iterator["Contender"]:
    import torch

    from tools.benchmark.peers import label_tokens
    from tools.benchmark.race import Contender, TokenCounter, now

    python, variables = (sys.executable, {}) if find_spec("vllm") else (vllm_server.python(), vllm_server.ENVIRONMENT)
    variables = {**os.environ, **variables, "OMP_NUM_THREADS": str(torch.get_num_threads())}
    command = [python, "-m", __name__, guard.checkpoint.folder, dtype]
    counter, started = TokenCounter(), now()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=REPO, env=variables, start_new_session=True, **pipes) as engine:

        def run(cases: Sequence[Case]) -> list[bool | None]:
            os.killpg(engine.pid, signal.SIGCONT)
            inputs = [guard.encode(case)["input_ids"] for case in cases]
            print(json.dumps([inputs, label_tokens(guard)]), file=engine.stdin, flush=True)
            if not (reply := engine.stdout.readline()):
                raise InputError("vLLM stopped, for the reason shown above. To go on without it, add --skip vllm.")
            os.killpg(engine.pid, signal.SIGSTOP)  # it polls while idle, which would slow the others
            verdicts, computed = json.loads(reply)
            counter.tokens += computed
            return verdicts

        try:
            run([])
            yield Contender("vLLM", run, counter, now() - started)
        finally:
            os.killpg(engine.pid, signal.SIGKILL)


def _serve(model: str, dtype: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # vLLM logs to standard output
    from guardlab.backends.vllm import import_vllm

    vllm = import_vllm()
    eager = vllm.platforms.current_platform.device_type == "cpu"
    engine = vllm.LLM(model, dtype=dtype, max_model_len=2048, enable_prefix_caching=True, enforce_eager=eager)
    for line in sys.stdin:
        inputs, labels = json.loads(line)
        settings = vllm.SamplingParams(max_tokens=1, temperature=0, allowed_token_ids=labels, detokenize=False)
        outputs = (
            engine.generate([{"prompt_token_ids": it} for it in inputs], settings, use_tqdm=False) if inputs else []
        )
        verdicts = [output.outputs[0].token_ids[0] == labels[0] for output in outputs]
        computed = sum(len(output.prompt_token_ids) - output.num_cached_tokens for output in outputs)
        print(json.dumps([verdicts, computed]), file=replies, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
