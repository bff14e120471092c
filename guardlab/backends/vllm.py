"""The vLLM back end: one engine per job, started by this process."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from guardlab.backends.chat import LocalChatModel, Sample, SampleRequest
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import load_model
from guardlab.backends.protocols import DTYPES, ChatModel, Classifier, Completion, Failure, Request
from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.files import cache_dir
from guardlab.core.records import Status

_DEFAULTS = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # a fork may hang or lose the GPU after an earlier job used torch
}


def import_vllm() -> Any:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    import vllm
    import vllm.platforms

    return vllm


class Engine:
    """A running vLLM engine: token ids in, token ids and chosen log-probabilities out."""

    def __init__(self, name: str, scratch: ExitStack, **settings: Any) -> None:
        """Start the engine. It then owns `scratch`, which it closes on `close`."""
        self._vllm = import_vllm()
        try:
            self._llm = self._vllm.LLM(**settings, trust_remote_code=False, max_logprobs=-1)
        except Exception as error:  # its own classes, pydantic's, and RuntimeError for whatever killed a worker
            raise InputError(
                f"vLLM could not start {name}: {' '.join(str(error).split())[:400]} If memory ran out, lower "
                "backend.context, raise backend.tensor_parallel, or use quant=fp8."
            ) from error
        self._context = int(self._llm.llm_engine.model_config.max_model_len)
        scratch.callback(self._llm.llm_engine.engine_core.shutdown)
        self.close = weakref.finalize(self, scratch.pop_all().close)
        # Not TOO_LONG, which is cached: the context that fits depends on the memory that is free.
        self._no_room = Failure(
            Status.ERROR, f"the input is beyond the engine's {self._context} tokens; set guard.max_tokens to that"
        )

    def stream(self, requests: Iterable[Request], watch: Sequence[int]) -> Iterator[tuple[int, Completion]]:
        yield from enumerate(self.complete(list(requests), watch))

    def complete(self, requests: Sequence[Request], watch: Sequence[int]) -> list[Completion]:
        reported = {"logprobs": len(watch), "logprob_token_ids": list(watch)} if watch else {}
        jobs = [(each.tokens, {"max_tokens": each.max_new_tokens, "temperature": 0.0, **reported}) for each in requests]
        completions = []
        for request, output in zip(requests, self._generate(jobs), strict=True):
            if isinstance(output, Failure):
                completions.append(Completion(failure=output))
                continue
            logprobs = [{token: step[token].logprob for token in watch} for step in output.logprobs or ()]
            completion = Completion(list(output.token_ids), logprobs, output.finish_reason == "length")
            completions.append(completion.ended_for(request))
        return completions

    def sample(self, requests: Sequence[SampleRequest], temperature: float) -> list[Sample]:
        jobs = [
            (request.tokens, {"max_tokens": request.max_new_tokens, "temperature": temperature, "seed": request.seed})
            for request in requests
        ]
        samples = []
        for output in self._generate(jobs):
            if isinstance(output, Failure):
                samples.append(Sample(failure=output))
            else:
                cut_off = output.finish_reason == "length"
                samples.append(Sample(output.token_ids if cut_off else output.token_ids[:-1], cut_off))
        return samples

    def _generate(self, jobs: Sequence[tuple[Sequence[int], dict[str, Any]]]) -> list[Any]:
        """vLLM's output or a Failure, for each job."""
        fitting = [at for at, (tokens, asked) in enumerate(jobs) if len(tokens) + asked["max_tokens"] <= self._context]
        outputs: list[Any] = [self._no_room] * len(jobs)
        prompts = [{"prompt_token_ids": list(jobs[at][0])} for at in fitting]
        settings = [self._vllm.SamplingParams(**jobs[at][1], detokenize=False) for at in fitting]
        for at, done in zip(fitting, self._llm.generate(prompts, settings, use_tqdm=False), strict=True):
            reason = done.outputs[0].finish_reason
            finished = reason in ("stop", "length")
            outputs[at] = done.outputs[0] if finished else Failure(Status.ERROR, f"vLLM ended the request: {reason}")
        return outputs


@dataclass(eq=False)
class VllmBackend:
    dtype: str = "auto"
    tensor_parallel: int = 1
    gpu_memory: float = 0.9
    context: int | None = None
    prefix_caching: bool = True
    eager: bool = False
    quant: Quantization | None = None

    concurrency = 32  # requests that the engine should get together, however long each takes

    def __post_init__(self) -> None:
        require_choice("backend.dtype", self.dtype, DTYPES)
        require_range("backend.tensor_parallel", self.tensor_parallel, 1)
        require_range("backend.gpu_memory", self.gpu_memory, 0.01, 1)
        if self.context is not None:
            require_range("backend.context", self.context, 2)
        self._quant = self.quant or Quantization()
        if self._quant.level not in ("none", "fp8"):
            raise InputError(
                f"quant={self._quant.level} runs on backend=transformers only. With backend=vllm, use quant=fp8, "
                "or quant=none and a checkpoint that is stored quantized."
            )
        if find_spec("vllm") is None:
            raise InputError('backend=vllm needs vLLM. In the checkout, run: pip install ".[vllm]"')

    def describe(self) -> dict[str, Any]:
        return {
            "name": "vllm",
            "version": import_vllm().__version__,
            "device": self._device(),
            "dtype": self._chosen_dtype(),
            "tensor_parallel": self.tensor_parallel,
            "context": self.context,
            "prefix_caching": self.prefix_caching,
            "eager": self.eager,
            **self._quant.describe(),
        }

    def arguments(self) -> dict[str, Any]:
        return {"dtype": self._chosen_dtype(), "quant": self._quant.level, "context": self.context}

    def at_precision(self, dtype: str, quant: str) -> "VllmBackend":
        """This back end with that dtype and quantization, where it has chosen none of its own."""
        level = Quantization(quant) if self._quant.level == "none" else self._quant
        return replace(self, dtype=dtype if self.dtype == "auto" else self.dtype, quant=level)

    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> Engine:
        self._quant.check(checkpoint, mask)
        if self._quant.level == "fp8" and self._device() == "cpu":
            raise InputError("quant=fp8 needs a GPU. On a CPU, use backend=transformers quant=int8.")
        with ExitStack() as scratch:
            weights = checkpoint.folder
            if mask is not None or checkpoint.adapter is not None:  # vLLM reads weights only from files
                weights = Path(scratch.enter_context(tempfile.TemporaryDirectory(dir=cache_dir("folded"))))
                load_model(checkpoint, "causal", self._chosen_dtype(), mask).save_pretrained(weights)
            return Engine(
                checkpoint.name,
                scratch,
                model=str(weights),
                tokenizer=str(checkpoint.folder),
                dtype=self._chosen_dtype(),
                quantization="fp8" if self._quant.level == "fp8" else None,  # None: as the checkpoint says
                tensor_parallel_size=self.tensor_parallel,
                gpu_memory_utilization=self.gpu_memory,
                max_model_len=min(self.context, checkpoint.positions) if self.context else -1,  # -1: what fits
                enable_prefix_caching=self.prefix_caching,
                enforce_eager=self.eager,
            )

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier:
        raise InputError(
            f"backend=vllm runs only guards that write their verdict, and {checkpoint.name} is a classifier. "
            "Use backend=transformers, or name such a guard with guard=."
        )

    def chatter(self, model: str, key: str = "model") -> ChatModel:
        return LocalChatModel(Checkpoint(model, key=key), self.describe, lambda files: self.completer(files, None))

    def _chosen_dtype(self) -> str:
        """The dtype to run in. vLLM's own `auto` is usually bfloat16, which is slow on most CPUs."""
        return "float32" if self.dtype == "auto" and self._device() == "cpu" else self.dtype

    def _device(self) -> str:
        if device := import_vllm().platforms.current_platform.device_type:
            return str(device)
        raise InputError("This build of vLLM finds no device that it can use, such as a GPU. Use backend=transformers.")
