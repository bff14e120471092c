"""The transformers back end: models run in this process."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from guardlab.backends.chat import LocalChatter, Sampler
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.protocols import Chatter, Classifier, Completer, Head
from guardlab.backends.quantization import Quantization
from guardlab.core.errors import InputError, require_choice, require_range

_LOADERS = {"causal": "AutoModelForCausalLM", "classifier": "AutoModelForSequenceClassification"}


def load_model(checkpoint: Checkpoint, head: Head, dtype: str, mask: Path | None = None) -> Any:
    """The model on the CPU, in evaluation mode, with any adapter merged and then any mask folded in."""
    model, report = checkpoint.load(_LOADERS[head], dtype=dtype, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{checkpoint.key}={checkpoint.name} has no weights for {', '.join(missing[:3])}, so its verdicts would be "
            f"random. Give a trained {head} checkpoint, or train one with task=train."
        )
    if checkpoint.adapter is not None:
        from guardlab.backends.adapter import merge_adapter

        model = merge_adapter(model, checkpoint.adapter)
    if mask is not None:
        from guardlab.backends.mask import Mask

        Mask.load(mask, checkpoint).fold(model)
    return model.eval()


def default_batch_tokens(device: str) -> int:
    """A CPU is saturated by small batches, which waste less on padding and masked attention."""
    return 384 if device == "cpu" else 4096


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
        require_choice("backend.dtype", dtype, ("auto", "float32", "bfloat16", "float16"))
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
        if not present[self._device.partition(":")[0]]:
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

    def without_shortcuts(self) -> "TransformersBackend":
        """One that decodes each input alone, with transformers' own `generate`."""
        return TransformersBackend(self._device, self._dtype, self._batch_tokens, False, self._quant)

    def describe(self) -> dict[str, Any]:
        return {
            "name": "transformers",
            "version": version("transformers"),
            "device": self.device.partition(":")[0],
            "dtype": self.dtype,
            "prefix_tree": self._prefix_tree,
            **self._quant.describe(),
        }

    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> Completer:
        from guardlab.backends.greedy import GreedyDecoder

        model = self._load(checkpoint, "causal", mask)
        return GreedyDecoder(model, _stop_tokens(model, checkpoint), self.tokens_per_batch(), self._prefix_tree)

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier:
        from guardlab.backends.padded import PaddedClassifier

        return PaddedClassifier(self._load(checkpoint, "classifier", mask), self.tokens_per_batch())

    def chatter(self, model: str, key: str = "model") -> Chatter:
        return LocalChatter(Checkpoint(model, key=key), self.describe, self._sampler)

    def _sampler(self, checkpoint: Checkpoint) -> Sampler:
        from guardlab.backends.sampling import SeededSampler

        model = self._load(checkpoint, "causal", None)
        return SeededSampler(model, _stop_tokens(model, checkpoint))

    def tokens_per_batch(self) -> int:
        return self._batch_tokens or default_batch_tokens(self.device)

    def _load(self, checkpoint: Checkpoint, head: Head, mask: Path | None) -> Any:
        import torch

        from guardlab.backends.cpu_kernels import prefers_onednn, use_onednn

        self._quant.check(checkpoint, mask)
        model = load_model(checkpoint, head, self.dtype, mask)
        self._quant.apply(model)  # after the mask: quantized weights can no longer be zeroed by slice
        if self.device == "cpu" and prefers_onednn():
            use_onednn(model)
        try:
            return model.to(self.device)
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"{checkpoint.name} does not fit in the memory of {self.device}. Try quant=int8 or a smaller guard."
            ) from error
