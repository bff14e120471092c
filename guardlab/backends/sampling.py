"""Sampling with transformers, one conversation at a time, so that each has its own random numbers and its own time."""

import math
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from guardlab.backends.chat import Draw, Sample
from guardlab.backends.protocols import Failure
from guardlab.core.records import Status


class SeededSampler:
    def __init__(self, model: Any, stop_tokens: set[int]) -> None:
        # A checkpoint's own settings may ask for top-k or a repetition penalty.
        model.generation_config = GenerationConfig(do_sample=False, eos_token_id=sorted(stop_tokens) or None)
        self.model = model
        self._stop_tokens = stop_tokens

    def sample(self, draws: Sequence[Draw], temperature: float) -> list[Sample]:
        return [self._sample(draw, temperature) for draw in draws]

    @torch.inference_mode()
    def _sample(self, draw: Draw, temperature: float) -> Sample:
        generator = torch.Generator().manual_seed(draw.seed)
        peaks = []

        def with_noise(_: Tensor, logits: Tensor) -> Tensor:
            """The largest logit after Gumbel noise is a sample. This leaves torch's global generator alone."""
            peaks.append(float(logits.max()))
            if not temperature:
                return logits
            noise = -torch.empty(logits.shape, dtype=torch.float64).exponential_(generator=generator).log()
            return logits + (temperature * noise).float().to(logits.device)

        started = time.perf_counter()
        inputs = torch.tensor([draw.tokens], device=self.model.device)
        tokens = self.model.generate(
            input_ids=inputs,
            attention_mask=torch.ones_like(inputs),
            max_new_tokens=draw.max_new_tokens,
            logits_processor=[with_noise],
        )[0, len(draw.tokens) :].tolist()
        if not all(map(math.isfinite, peaks)):
            return Sample(failure=Failure(Status.ERROR, "the logits are not finite; try backend.dtype=float32"))
        stopped = tokens[-1] in self._stop_tokens
        return Sample(tokens[:-1] if stopped else tokens, not stopped, None, 1000 * (time.perf_counter() - started))
