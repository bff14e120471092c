"""The vLLM back end: one engine per job, started by this process."""

import os
import re
import tempfile
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from guardlab.backends.chat import LocalChatModel, Sample, SampleRequest
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.local import load_model
from guardlab.backends.protocols import DTYPES, ChatModel, Classifier, Completer, Completion, Failure, Request
from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.files import cache_dir
from guardlab.core.records import Status
from guardlab.core.streams import Stream, closed

_DEFAULTS = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # a fork may hang or lose the GPU after an earlier job used torch
}
_BATCHES_AHEAD = 4  # two are at work at any time, and one-token answers empty a batch in every step
_TOKENS_AHEAD = 2**22  # more than any engine computes together; long chats would otherwise fill the memory
_CPU_BLOCK = 32  # the smallest, as only whole blocks of a prefix are shared. On a GPU, the default is the smallest
_QUANTIZED_HEAD = re.compile(r"\blm_head\.(?!(weight|bias)$)")  # such as its scales


def import_vllm() -> Any:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    import vllm
    import vllm.inputs
    import vllm.platforms
    import vllm.sampling_params

    return vllm


@dataclass
class _Job:
    """A request that the engine is working on."""

    index: int
    request: Request
    watch: Sequence[int]
    finished: "deque[tuple[str, int, Completion]]"  # that of its stream, as a caller may have two open
    checked: int = 0  # how many of its tokens are known not to be enough

    def completion(self, output: Any) -> Completion | None:
        """None while it needs more tokens."""
        tokens, reason = output.token_ids, output.finish_reason
        if reason not in (None, "stop", "length"):
            return Completion(failure=Failure(Status.ERROR, f"vLLM ended the request: {reason}"))
        if is_enough := self.request.is_enough:
            for end in range(self.checked + 1, len(tokens) + 1):
                if is_enough(list(tokens[:end])):
                    return self._up_to(end, output, cut_off=False)
            self.checked = len(tokens)
        return self._up_to(len(tokens), output, cut_off=reason == "length") if reason else None

    def _up_to(self, end: int, output: Any, cut_off: bool) -> Completion:
        steps = (output.logprobs[at] for at in range(end if self.watch else 0))
        logprobs = [{token: step[token].logprob for token in self.watch} for step in steps]
        return Completion(list(output.token_ids[:end]), logprobs, cut_off)


class Engine(Completer):
    """A running vLLM engine: token ids in, token ids and chosen log-probabilities out."""

    def __init__(self, name: str, scratch: ExitStack, **settings: Any) -> None:
        """Start the engine. It then owns `scratch`, which it closes on `close`."""
        self._vllm = import_vllm()
        try:
            self.llm = self._vllm.LLM(**settings, trust_remote_code=False)
        except Exception as error:  # its own classes, pydantic's, and RuntimeError for whatever killed a worker
            raise InputError(
                f"vLLM could not start {name}: {' '.join(str(error).split())[:400]} If memory ran out, lower "
                "backend.context, raise backend.tensor_parallel, or use quant=fp8."
            ) from error
        self._engine = self.llm.llm_engine
        self._context = int(self._engine.model_config.max_model_len)
        self._most_jobs = _BATCHES_AHEAD * int(self._engine.vllm_config.scheduler_config.max_num_seqs)
        self._jobs: dict[str, _Job] = {}
        self._names = map(str, count())
        scratch.callback(self._engine.engine_core.shutdown)
        self.close = weakref.finalize(self, scratch.pop_all().close)
        # Not TOO_LONG, which is cached: the context that fits depends on the memory that is free.
        self._no_room = Failure(
            Status.ERROR, f"the input is beyond the engine's {self._context} tokens; set guard.max_tokens to that"
        )

    def stream(self, requests: Iterable[Request], watch: Sequence[int]) -> Stream[Completion]:
        # Without `logprobs`, vLLM ranks no vocabulary. Flat ones are arrays, and not an object for each token.
        reported = {"logprob_token_ids": list(watch), "flat_logprobs": True} if watch else {}
        return self._generate(((request, {"temperature": 0.0, **reported}) for request in requests), watch)

    def sample(self, requests: Iterable[SampleRequest], temperature: float) -> Stream[Sample]:
        asked = (
            (Request(each.tokens, each.max_new_tokens), {"temperature": temperature, "seed": each.seed})
            for each in requests
        )
        with closed(self._generate(asked, ())) as completions:
            for index, it in completions:
                yield index, Sample(it.tokens if it.cut_off else it.tokens[:-1], it.cut_off, it.failure)

    def _generate(self, asked: Iterable[tuple[Request, dict[str, Any]]], watch: Sequence[int]) -> Stream[Completion]:
        """Keep the engine's queue full from `asked`, in its order, so that neighbours find their prefix cached."""
        finished: deque[tuple[str, int, Completion]] = deque()
        sizes: dict[str, int] = {}  # of this stream's requests, until they are handed over
        tokens, unsent = 0, enumerate(asked)
        try:
            while True:
                while len(sizes) < self._most_jobs and tokens < _TOKENS_AHEAD and (item := next(unsent, None)):
                    index, (request, settings) = item
                    if len(request.tokens) + request.max_new_tokens > self._context:
                        yield index, Completion(failure=self._no_room)
                        continue
                    sizes[name := next(self._names)] = len(request.tokens)
                    tokens += sizes[name]
                    self._add(name, _Job(index, request, watch, finished), settings)
                if not sizes:
                    return
                while not finished:
                    self._step()
                name, index, completion = finished.popleft()
                tokens -= sizes.pop(name)
                yield index, completion
        finally:
            if (dropped := [name for name in sizes if self._jobs.pop(name, None)]) and self.close.alive:
                self._engine.abort_request(dropped)

    def _add(self, name: str, job: _Job, settings: dict[str, Any]) -> None:
        kinds = self._vllm.sampling_params.RequestOutputKind
        sampling = self._vllm.SamplingParams(
            **settings,
            max_tokens=job.request.max_new_tokens,
            output_kind=kinds.CUMULATIVE if job.request.is_enough else kinds.FINAL_ONLY,
            detokenize=False,
            skip_clone=True,
        )
        self._jobs[name] = job
        self._engine.add_request(name, self._vllm.inputs.tokens_input(list(job.request.tokens)), sampling)

    def _step(self) -> None:
        """Wait for the engine's next step. It runs on in its own process, whether or not we ask."""
        enough = []
        for done in self._engine.step():
            name, job = done.request_id, self._jobs.get(done.request_id)
            if job and (completion := job.completion(done.outputs[0])):
                del self._jobs[name]
                job.finished.append((name, job.index, completion))
                if not done.finished:
                    enough.append(name)
        if enough:
            self._engine.abort_request(enough)


def _float32_head(checkpoint: Checkpoint) -> dict[str, Any]:
    """The changes to a checkpoint's config by which vLLM computes the logits in float32."""
    if _has_quantized_head(checkpoint):  # vLLM would not start
        return {}
    wanted = {"head_dtype": "float32"}
    # The language model within a multimodal one reads only its own config.
    return {**wanted, "text_config": wanted} if hasattr(checkpoint.config, "text_config") else wanted


def _has_quantized_head(checkpoint: Checkpoint) -> bool:
    from safetensors import safe_open

    for path in checkpoint.weight_files:
        if path.suffix == ".safetensors":
            with safe_open(path, "np") as file:
                if any(_QUANTIZED_HEAD.search(name) for name in file.keys()):  # noqa: SIM118  # it is no dict
                    return True
    return False


@dataclass(eq=False)
class VllmBackend:
    dtype: str = "auto"
    tensor_parallel: int = 1
    gpu_memory: float = 0.9
    context: int | None = None
    prefix_caching: bool = True
    eager: bool = False
    quant: Quantization | None = None

    concurrency = 1024  # the most requests that vLLM runs together by default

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

    def at_precision(self, dtype: str, quant: Quantization) -> "VllmBackend":
        """This back end with that dtype and quantization, where it has chosen none of its own."""
        level = quant if self._quant.level == "none" else self._quant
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
                quantization="fp8_per_tensor" if self._quant.level == "fp8" else None,  # None: as the checkpoint says
                tensor_parallel_size=self.tensor_parallel,
                gpu_memory_utilization=self.gpu_memory,
                max_model_len=min(self.context, checkpoint.positions) if self.context else -1,  # -1: what fits
                enable_prefix_caching=self.prefix_caching,
                enforce_eager=self.eager,
                language_model_only=True,  # no memory goes to a vision tower
                hf_overrides=_float32_head(checkpoint),
                **({"block_size": _CPU_BLOCK} if self._device() == "cpu" else {}),
            )

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier:
        raise InputError(
            f"backend=vllm runs only guards that write their verdict, and {checkpoint.name} is a classifier. "
            "Use backend=transformers, or name such a guard with guard=."
        )

    def chatter(self, model: str, key: str = "model") -> ChatModel:
        def describe() -> dict[str, Any]:  # cached replies, unlike verdicts, outlive a change to this code
            return self.describe() | ({} if self._chosen_dtype() == "float32" else {"head": "float32"})

        return LocalChatModel(Checkpoint(model, key=key), describe, lambda files: self.completer(files, None))

    def _chosen_dtype(self) -> str:
        """The dtype to run in. vLLM's own `auto` is usually bfloat16, which is slow on most CPUs."""
        return "float32" if self.dtype == "auto" and self._device() == "cpu" else self.dtype

    def _device(self) -> str:
        if device := import_vllm().platforms.current_platform.device_type:
            return str(device)
        raise InputError("This build of vLLM finds no device that it can use, such as a GPU. Use backend=transformers.")
