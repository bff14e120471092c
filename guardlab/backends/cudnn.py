"""Keeping cuDNN out of our attention: it plans afresh for each new shape, and nearly all of ours are new."""

import inspect
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import nn


class _Switch:
    """torch has one setting for the whole process, so the last pass to end, in any thread, puts it back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._passes = 0
        self._was_enabled = True

    def __enter__(self) -> None:
        with self._lock:
            if not self._passes:
                self._was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
                torch.backends.cuda.enable_cudnn_sdp(False)
            self._passes += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._passes -= 1
            if not self._passes:
                torch.backends.cuda.enable_cudnn_sdp(self._was_enabled)


CUDNN_OFF = _Switch()


class _Forward:
    """A module's `forward` with cuDNN's attention off. Hooks would not do, as Ctrl-C skips the one that restores it."""

    def __init__(self, module: nn.Module, replaced: Callable[..., Any] | None) -> None:
        self._module = weakref.ref(module)  # in a cycle, the weights would stay on the card until a garbage collection
        self._replaced = replaced

    def _inner(self) -> Callable[..., Any]:
        module: Any = self._module()
        return self._replaced or type(module).forward.__get__(module)

    @property
    def __signature__(self) -> inspect.Signature:  # `generate` reads it
        return inspect.signature(self._inner())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with CUDNN_OFF:
            return self._inner()(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Forward, (self._module(), self._replaced)


def avoid_cudnn_attention(model: Any) -> None:
    """Turn it off during this model's passes. A backward pass uses the kernel that its forward pass chose."""
    # Its attention blocks too, as gradient checkpointing runs them again outside the model's own pass.
    for module in (model, *(it for it in model.modules() if "Attention" in type(it).__name__)):
        vars(module)["forward"] = _Forward(module, vars(module).get("forward"))
