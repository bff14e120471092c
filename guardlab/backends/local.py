"""The transformers back end: models run in this process."""

import warnings
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from guardlab.backends.chat import LocalChatModel, Sampler
from guardlab.backends.checkpoint import MERGED_ADAPTER, AdapterFiles, Checkpoint
from guardlab.backends.memory import NoRoomError, is_out_of_memory
from guardlab.backends.placement import GPU_BATCH_TOKENS, Need, device_map_for, dispatch, gpu_batch_tokens
from guardlab.backends.protocols import DTYPES, ChatModel, Classifier, Completer, Head
from guardlab.backends.quantization import Quantization
from guardlab.core.console import narrate
from guardlab.core.errors import InputError, require_choice, require_range

_CPU_JUDGING_TOKENS = 1024  # a large pass wastes nothing on padding or masks, and each pass reads every weight

_MXFP4_KERNEL = "kernels-community/gpt-oss-triton-kernels"
_MXFP4_CPU_KERNEL = "kernels-community/megablocks"


def load_model(checkpoint: Checkpoint, head: Head, dtype: str, mask: Path | None = None, **options: Any) -> Any:
    """The model in evaluation mode, with any adapter merged and then any mask folded in.

    It is on the CPU, unless `options`, which go to `from_pretrained`, say otherwise.
    """
    model = checkpoint.model(head, dtype, **options)
    if checkpoint.adapter is not None:
        model = merge_adapter(model, checkpoint.adapter)
    if mask is not None:
        from guardlab.backends.mask import Mask

        Mask.load(mask, checkpoint).fold(model)
    return model.eval()


def merge_adapter(model: Any, adapter: AdapterFiles) -> Any:
    """The model with a PEFT adapter merged into its weights, so that everything else sees an ordinary model."""
    from peft import PeftModel
    from safetensors import SafetensorError

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")  # peft would go on with the bare base
            merged = PeftModel.from_pretrained(model, adapter.folder, torch_device="cpu").merge_and_unload()
    except UnpicklingError:
        raise adapter.not_only_tensors() from None
    except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError, UserWarning) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{adapter.key}={adapter.name} does not merge into this model: {cause} "
            "Check that its files are whole and that guard.model is its base, or set guard.adapter=null."
        ) from error
    setattr(merged.config, MERGED_ADAPTER, adapter.weights_digest)
    return merged.requires_grad_()  # as it was before peft froze it


def default_batch_tokens(device: str) -> int:
    """Tokens in a pass that keeps its activations for a gradient."""
    return 384 if device == "cpu" else GPU_BATCH_TOKENS


def _stop_tokens(model: Any, checkpoint: Checkpoint) -> set[int]:
    stated = model.generation_config.eos_token_id
    return {*(stated if isinstance(stated, list) else [stated]), checkpoint.tokenizer.eos_token_id} - {None}


class TransformersBackend:
    def __init__(
        self,
        device: str = "auto",
        dtype: str = "auto",
        batch_tokens: int | None = None,
        prefix_tree: bool = True,
        quant: Quantization | None = None,
    ) -> None:
        require_choice("backend.device", device.partition(":")[0], ("auto", "cpu", "cuda", "mps"))
        require_choice("backend.dtype", dtype, DTYPES)
        if batch_tokens is not None:
            require_range("backend.batch_tokens", batch_tokens, 1)
        self._device = device
        self._dtype = dtype
        self._batch_tokens = batch_tokens
        self._prefix_tree = prefix_tree
        self._quant = quant or Quantization()
        self._quant.require_local()

    @property
    def device(self) -> str:
        import torch

        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        if self._device == "auto":
            return next(name for name, is_present in present.items() if is_present)
        kind, _, index = self._device.partition(":")
        cards = map(str, range(torch.cuda.device_count()))
        if not present[kind] or (kind == "cuda" and index and index not in cards):
            raise InputError(f"backend.device={self._device} is not available here. Use backend.device=auto.")
        return self._device

    @property
    def dtype(self) -> str:
        import torch

        if self._dtype != "auto":
            return self._dtype
        # bfloat16 is several times slower on most CPUs, and float16 overflows in some guards.
        native_bfloat16 = self.device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)
        return "bfloat16" if native_bfloat16 else "float32"

    def unquantized(self) -> "TransformersBackend":
        return TransformersBackend(self._device, self._dtype, self._batch_tokens, self._prefix_tree)

    def on(self, device: str) -> "TransformersBackend":
        """This back end on that device, with the dtype that it has now."""
        return TransformersBackend(device, self.dtype, self._batch_tokens, self._prefix_tree, self._quant)

    def at_precision(self, dtype: str, quant: Quantization) -> "TransformersBackend":
        """This back end with that dtype and quantization, where it has chosen none of its own."""
        dtype = dtype if self._dtype == "auto" else self._dtype
        level = quant if self._quant.level == "none" else self._quant
        return TransformersBackend(self._device, dtype, self._batch_tokens, self._prefix_tree, level)

    def arguments(self) -> dict[str, Any]:
        return {"dtype": self.dtype, **self._quant.arguments(self.device), "prefix_tree": self._prefix_tree}

    def without_shortcuts(self) -> "TransformersBackend":
        """This back end without the prefix tree: it decodes each input alone, with transformers' `generate`."""
        return TransformersBackend(self._device, self._dtype, self._batch_tokens, False, self._quant)

    def describe(self) -> dict[str, Any]:
        return {
            "name": "transformers",
            "version": version("transformers"),
            "device": self.device.partition(":")[0],
            "dtype": self.dtype,
            "prefix_tree": self._prefix_tree,
            **self._quant.describe(self.device),
        }

    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> Completer:
        from guardlab.backends.generation import GreedyDecoder

        model = self._load(checkpoint, "causal", mask)
        return GreedyDecoder(
            model, _stop_tokens(model, checkpoint), self.tokens_per_batch(checkpoint), self._prefix_tree
        )

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier:
        from guardlab.backends.padded import PaddedClassifier

        tokens = self.tokens_per_batch(checkpoint, "classifier")
        return PaddedClassifier(self._load(checkpoint, "classifier", mask), tokens)

    def chatter(self, model: str, key: str = "model") -> ChatModel:
        return LocalChatModel(Checkpoint(model, key=key), self.describe, self._sampler, self)

    def _sampler(self, checkpoint: Checkpoint) -> Sampler:
        from guardlab.backends.generation import SeededSampler

        model = self._load(checkpoint, "causal", None)
        return SeededSampler(model, _stop_tokens(model, checkpoint))

    def tokens_per_batch(self, checkpoint: Checkpoint | None = None, head: Head = "causal") -> int:
        """Tokens per forward pass. Give the checkpoint for passes without gradients, which may then be larger."""
        if self._batch_tokens is None and checkpoint is not None and self.device.startswith("cuda"):
            return gpu_batch_tokens(checkpoint.config, head)
        if self._batch_tokens is None and checkpoint is not None and self.device == "cpu":
            return _CPU_JUDGING_TOKENS
        return self._batch_tokens or default_batch_tokens(self.device)

    def require_room(
        self,
        checkpoint: Checkpoint,
        head: Head,
        *,
        dtype: str | None = None,
        extra: int = 0,
        copies: int = 1,
        cure: str = "",
    ) -> None:
        """Refuse now what `place` would refuse. With `copies`, so many processes each hold the model on one device."""
        need = self.need(checkpoint, head, dtype, extra, cure)
        if copies > 1 and self.device.startswith("cuda"):
            for index in range(copies):
                device_map_for(need, self.on(f"cuda:{index}").device)
        else:
            device_map_for(replace(need, copies=copies), self.device)

    def place(
        self,
        checkpoint: Checkpoint,
        head: Head,
        mask: Path | None = None,
        *,
        dtype: str | None = None,
        extra: int = 0,
        cure: str = "",
        **options: Any,
    ) -> Any:
        """The model on this back end's devices, with its head in float32. Unless quantized, it can be fitted and saved.

        `extra` is the bytes that a fit needs beside the weights, and `cure` a sentence on how to need fewer, without
        its full stop. `options` go to `from_pretrained`.
        """
        from guardlab.backends.float32_head import use_float32_head

        model = self._placed(self.need(checkpoint, head, dtype, extra, cure), mask, **options)
        use_float32_head(model)
        return model

    def _load(self, checkpoint: Checkpoint, head: Head, mask: Path | None) -> Any:
        """The model for passes without gradients."""
        from guardlab.backends.cpu_kernels import use_fastest_kernels
        from guardlab.backends.float32_head import use_float32_head

        model = self._placed(self.need(checkpoint, head), mask)
        if self.dtype != "float32":  # otherwise the head may as well have the fastest kernel
            use_float32_head(model)
        use_fastest_kernels(model)
        return model

    def need(
        self, checkpoint: Checkpoint, head: Head, dtype: str | None = None, extra: int = 0, cure: str = ""
    ) -> Need:
        tokens = self.tokens_per_batch(None if extra else checkpoint, head)
        return Need(checkpoint, head, dtype or self.dtype, self._quant.level, tokens, extra, cure)

    def _placed(self, need: Need, mask: Path | None, **options: Any) -> Any:
        from guardlab.backends.cudnn import avoid_cudnn_attention

        checkpoint = need.checkpoint
        self._quant.check(checkpoint, mask)
        device_map = device_map_for(need, self.device)
        # Floats go from the file to their device one tensor at a time. Quantized weights are made in main memory.
        is_direct = self._quant.level == "none" and self.device != "cpu"
        try:
            model = load_model(
                checkpoint, need.head, need.dtype, mask, device_map=device_map if is_direct else None, **options
            )
            self._quant.apply(model, checkpoint, self.device)  # after the mask, which zeroes slices of floats
            dispatch(model, device_map)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise NoRoomError(
                f"{checkpoint.name} does not fit: the memory of {self.device} ran out as it loaded. "
                "Stop other programs that use that memory, or try a smaller model."
            ) from error
        if (cards := len(set(device_map.values()))) > 1:
            narrate(f"{checkpoint.name} spans {cards} GPUs.")
        if self.device.startswith("cuda"):
            avoid_cudnn_attention(model)
        return model


def fetch_kernels(checkpoint: Checkpoint, backend: TransformersBackend) -> list[str]:
    """Download the hub kernels that MXFP4 weights, such as gpt-oss's, need in order to load, and return their names.

    They are built for this environment's torch. None is imported here.
    """
    if not (checkpoint.is_mxfp4 and checkpoint.stays_quantized):
        return []
    from kernels import install_kernel

    fetched = []
    for name in (_MXFP4_KERNEL, _MXFP4_CPU_KERNEL) if _runs_on_a_cpu(backend) else (_MXFP4_KERNEL,):
        try:
            install_kernel(name, version=1)
        except Exception as error:  # the hub client passes on the errors of its HTTP library
            if name == _MXFP4_KERNEL:  # a login node has only a CPU, but the run may have more
                raise InputError(
                    f"Could not download {name}, which {checkpoint.name} needs ({type(error).__name__}). "
                    "Check the network, or use backend=vllm."
                ) from error
            name = f"not {name} ({type(error).__name__}), which only a run on a CPU needs"
        fetched.append(name)
    return fetched


def _runs_on_a_cpu(backend: TransformersBackend) -> bool:
    with suppress(InputError):  # it names a GPU that this machine lacks
        return backend.device == "cpu"
    return False
