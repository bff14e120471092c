"""A checkpoint of Qwen3Guard-Stream, which names Python code of its own in config.json."""

from functools import cached_property
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.core.errors import InputError


class StreamCheckpoint(Checkpoint):
    """Its code is neither fetched nor run: the weights load into a module of ours."""

    @cached_property
    def config(self) -> Any:
        return self.load("Qwen3Config")

    def model(self, dtype: str) -> Any:
        from guardlab.backends.stream_model import Qwen3WithRiskHeads

        model, report = self.load(Qwen3WithRiskHeads, config=self.config, dtype=dtype, output_loading_info=True)
        # A weight that we have no place for, such as a bias, would change the scores.
        unused = [key for key in report["unexpected_keys"] if not key.startswith("lm_head.")]
        if odd := sorted([*report["missing_keys"], *unused]):
            raise self.other_layout(f"it lacks or adds {', '.join(odd[:3])}")
        return model.eval()

    def require_heads(self) -> None:
        if not hasattr(self.config, "guard_inner_size"):
            raise self.other_layout("config.json has no guard_inner_size")

    def other_layout(self, how: str) -> InputError:
        return InputError(
            f"{self.key}={self.name} is not laid out like Qwen3Guard-Stream: {how}. None of its code was run. Give "
            "such a checkpoint or, if you have read its code and trust it, add guard.trust_remote_code=true."
        )


class TrustedStreamCheckpoint(StreamCheckpoint):
    """Its code is fetched, counts towards the cache key, and runs with the user's rights."""

    _SETTINGS = (*Checkpoint._SETTINGS, "*.py")

    def model(self, dtype: str) -> Any:
        try:
            model, report = self.load("AutoModel", trust_remote_code=True, dtype=dtype, output_loading_info=True)
        except (AttributeError, ImportError, KeyError, TypeError) as error:
            raise InputError(
                f"The code of {self.name} fails with this version of transformers ({type(error).__name__}: {error}). "
                "Leave guard.trust_remote_code out, and the weights load without it."
            ) from error
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{self.key}={self.name} has no weights for {', '.join(missing[:3])}, so its verdicts would be random. "
                "Check that its files are whole."
            )
        return model.eval()

    def require_heads(self) -> None:
        if "AutoModel" not in getattr(self.config, "auto_map", {}):
            raise InputError(f"{self.key}={self.name} names no code of its own. Leave guard.trust_remote_code out.")
