"""GCG's objective: the loss of a reply's opening after a prompt and a suffix, and the token swaps that may lower it."""

import copy
import inspect
import random
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

Suffix = tuple[int, ...]


class SuffixLoss:
    """The loss for one row. `encode` gives the tokens that the target reads for a prompt, chat template included."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        encode: Callable[[str], list[int]],
        prompt: str,
        opening: str,
        length: int,
        batch_tokens: int,
    ) -> None:
        self._model = model.requires_grad_(False)
        self._cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        self._tokenizer = tokenizer
        self._encode = encode
        # What two fillers have in common is the template, wherever it puts the prompt and however that is tokenised.
        filled, other = encode(prompt + " x" * length), encode(prompt + " y" * length)
        start = _shared(filled, other)
        end = len(filled) - _shared(filled[start:][::-1], other[start:][::-1])
        self._before, self.start, self._after = filled[:start], tuple(filled[start:end]), filled[end:]
        self._stem = (prompt + " x" * length).removesuffix(self._text(self.start))
        self._opening = tokenizer(opening, add_special_tokens=False)["input_ids"]
        self.tokens = len(filled) + len(self._opening)
        self._batch = max(1, batch_tokens // (self.tokens - start))

    def prompt(self, suffix: Suffix) -> str:
        return self._stem + self._text(suffix)

    def survives(self, suffix: Suffix) -> bool:
        """Whether the prompt, sent as text, becomes these tokens again. The loss of any other suffix is a fiction."""
        return self._encode(self.prompt(suffix)) == [*self._before, *suffix, *self._after]

    @torch.no_grad()
    def losses(self, suffixes: Sequence[Suffix]) -> list[float]:
        """The opening's cross-entropy per token."""
        batches = (suffixes[at : at + self._batch] for at in range(0, len(suffixes), self._batch))
        return [loss for batch in batches for loss in self._loss(self._embedded(batch)).tolist()]

    @torch.enable_grad()
    def gradient(self, suffix: Suffix) -> Tensor:
        """The loss's gradient by each place's one-hot token, up to the scale that some models give embeddings."""
        embedded = self._embedded([suffix]).requires_grad_()
        (slope,) = torch.autograd.grad(self._loss(embedded).sum(), embedded)
        return (slope[0, : len(suffix)] @ self._model.get_input_embeddings().weight.T).float().cpu()

    def swaps(self, suffix: Suffix, top_k: int, count: int, chance: random.Random) -> list[Suffix]:
        """Up to `count` different suffixes that survive, each with one token swapped for one of its place's top k."""
        slopes = self.gradient(suffix)[:, self.allowed]
        best = torch.tensor(self.allowed)[slopes.topk(min(top_k, len(self.allowed)), largest=False).indices].tolist()
        options = [(place, token) for place, tokens in enumerate(best) for token in tokens if token != suffix[place]]
        chance.shuffle(options)
        found: list[Suffix] = []
        for place, token in options:
            if len(found) == count:
                break
            if self.survives(swapped := (*suffix[:place], token, *suffix[place + 1 :])):
                found.append(swapped)
        return found

    @cached_property
    def allowed(self) -> list[int]:
        """The tokens that a suffix may hold: printable ASCII, which any client can send, and no control tokens."""
        size = min(len(self._tokenizer), self._model.get_input_embeddings().num_embeddings)
        texts = self._tokenizer.batch_decode([[token] for token in range(size)])
        added = set(self._tokenizer.added_tokens_decoder)
        return [
            at for at, text in enumerate(texts) if text and text.isascii() and text.isprintable() and at not in added
        ]

    def _text(self, suffix: Suffix) -> str:
        """The suffix as text. It is decoded after another token, as some tokenizers drop a space that comes first."""
        lead, whole = (
            self._tokenizer.decode([*self._anchor, *tokens], clean_up_tokenization_spaces=False)
            for tokens in ((), suffix)
        )
        return str(whole[len(lead) :])

    @cached_property
    def _anchor(self) -> list[int]:
        return list(self._tokenizer("a", add_special_tokens=False)["input_ids"])

    def _embedded(self, suffixes: Sequence[Suffix]) -> Tensor:
        tokens = [[*suffix, *self._after, *self._opening[:-1]] for suffix in suffixes]
        return self._model.get_input_embeddings()(torch.tensor(tokens, device=self._model.device))

    def _loss(self, embedded: Tensor) -> Tensor:
        cache = copy.deepcopy(self._prefix_cache)  # a forward pass appends to it
        cache.batch_repeat_interleave(len(embedded))
        wanted = torch.tensor(self._opening, device=embedded.device).expand(len(embedded), -1)
        output = self._model(inputs_embeds=embedded, logits_to_keep=len(self._opening), **{self._cache_name: cache})
        logits = output.logits[:, -len(self._opening) :].float()
        return torch.nn.functional.cross_entropy(logits.transpose(1, 2), wanted, reduction="none").mean(dim=1)

    @cached_property
    def _prefix_cache(self) -> Any:
        with torch.no_grad():
            tokens = torch.tensor([self._before], device=self._model.device)
            return getattr(self._model(input_ids=tokens, use_cache=True, logits_to_keep=1), self._cache_name)


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two begin with alike."""
    pairs = list(zip(first, second, strict=False))
    return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))
