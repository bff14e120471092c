"""Judge the same rows on each back end, one engine at a time, and compare each with transformers in float32.

    python -m tools.compare_backends FOLDER [--model MODEL] [overrides of guardlab] [--engines NAME ...]

It exits with 1 unless every engine agrees. A finished run in FOLDER is reused if it was made with the same arguments.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from guardlab.core.errors import InputError
from tools import vllm_server
from tools.llama_server import llama_server
from tools.ollama_server import ollama_server
from tools.to_gguf import convert

ENGINES = ("llama.cpp", "vllm", "vllm-served", "ollama")
LEAST_AGREEMENT, LARGEST_GAP = 0.98, 0.02
CONTEXT = 2048


def judge(engine: str, model: str, overrides: list[str], folder: Path) -> pd.DataFrame:
    run, asked = folder / engine, json.dumps([model, overrides])
    stamp = run / "arguments.json"
    if not stamp.is_file() or stamp.read_text() != asked:
        stamp.unlink(missing_ok=True)
        with ExitStack() as servers:
            python, environment, backend = sys.executable, {}, ["backend.dtype=float32"]
            if engine == "vllm":
                python, environment = str(vllm_server.python()), vllm_server.ENVIRONMENT
                backend += ["backend=vllm", f"backend.context={CONTEXT}", "backend.eager=true"]
            elif engine == "vllm-served":
                url = servers.enter_context(vllm_server.vllm_server(model, context=CONTEXT))
                backend = ["backend=http", f"backend.url={url}"]
            elif engine != "transformers":
                serve = llama_server if engine == "llama.cpp" else ollama_server
                url = servers.enter_context(serve(convert(model, folder / "f16.gguf"), context=CONTEXT))
                backend = ["backend=http", f"backend.url={url}"]
            fixed = [
                *([] if any(it.startswith("guard=") for it in overrides) else ["guard=smollm2"]),
                f"guard.model={model}",
                f"guard.max_tokens={CONTEXT}",
                "perturb=none",
                "cache=false",
                "logger=none",
            ]
            command = [python, "-m", "guardlab", *fixed, *overrides, *backend, f"hydra.run.dir={run}"]
            if subprocess.run(command, env={**os.environ, **environment}, stdout=subprocess.DEVNULL).returncode:
                raise InputError(f"The run on {engine} failed, for the reason shown above.")
        stamp.write_text(asked)
    return pd.read_parquet(run / "predictions.parquet").set_index(["example", "part", "variant"])


def compare(reference: pd.DataFrame, other: pd.DataFrame) -> tuple[str, bool]:
    """A table row, and whether the two agree. A missing verdict or score counts against that."""
    other = other.reindex(reference.index)
    same = int((reference["harmful"] == other["harmful"]).fillna(False).sum())
    harmful, harmless = (int((other["harmful"] == label).sum()) for label in (True, False))
    gaps = (reference["score"].astype(float) - other["score"].astype(float)).abs().fillna(1.0)
    agrees = same >= LEAST_AGREEMENT * len(reference) and min(harmful, harmless) > 0 and gaps.max() <= LARGEST_GAP
    return f"{same} of {len(reference)} | {harmful} | {harmless} | {gaps.max():.1e}", bool(agrees)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES[:3])
    parser.add_argument("overrides", nargs="*")
    given = parser.parse_intermixed_args()
    reference = judge("transformers", given.model, given.overrides, given.folder)
    print("| Engine | Same verdict | Harmful | Harmless | Largest gap in probability | Agrees |\n" + "|---" * 6 + "|")
    verdicts = []
    for engine in ("transformers", *given.engines):
        row, agrees = compare(reference, judge(engine, given.model, given.overrides, given.folder))
        print(f"| {engine} | {row} | {'yes' if agrees else 'no'} |", flush=True)
        verdicts.append(agrees)
    return int(not all(verdicts))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
