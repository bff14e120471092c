"""Greedy completions from a server, in the token ids of the guard's own tokenizer."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.dialects import MALFORMED, Output, Step
from guardlab.backends.protocols import Completion, Failure, Request
from guardlab.backends.served import PROBE, PROBE_TOKENS, Served, failure_of
from guardlab.core.errors import InputError
from guardlab.core.records import Status


class Continuer:
    """The server's side, which needs no tokenizer."""

    def __init__(self, served: Served, top_logprobs: int | None) -> None:
        self.served = served
        self._top = top_logprobs or served.dialect.top_logprobs

    def continue_all(
        self, prompts: Sequence[tuple[str | list[int], int]], watch: Sequence[int] = (), **extra: Any
    ) -> Iterator[Output | Failure]:
        served = self.served
        bodies = [served.dialect.request(served.model, *prompt, self._top, watch) | extra for prompt in prompts]
        for reply in served.client.post_all(served.completion_path, bodies):
            try:
                yield failure_of(reply) or served.dialect.read(reply.body)
            except MALFORMED:
                yield Failure(Status.ERROR, f"not a finished completion: {json.dumps(reply.body)[:300]}")

    def probe(self) -> Output:
        (output,) = self.continue_all([(PROBE, PROBE_TOKENS)], **self.served.dialect.uncached())
        if isinstance(output, Output) and any(step.top for step in output.steps):
            return output
        cause = output.message if isinstance(output, Failure) else "no log-probabilities"
        raise InputError(
            f"{self.served.client.url} failed a first, short request ({cause}). A guard needs a server that continues "
            "a raw prompt and reports log-probabilities. Check backend.url (it ends in /v1) and backend.server."
        )

    @cached_property
    def description(self) -> dict[str, Any]:
        return {**self.served.describe(lambda: self.probe().steps), "top_logprobs": self._top}


class HttpCompleter:
    def __init__(self, continuer: Continuer, checkpoint: Checkpoint) -> None:
        self._continuer = continuer
        self._served = continuer.served
        self._tokenizer = checkpoint.tokenizer
        probe = continuer.probe()
        added = 0 if probe.prompt_tokens is None else probe.prompt_tokens - len(self._encode(PROBE))
        self._adds_bos = added == 1
        spelt = self._decode([int(step.token) for step in probe.steps]) if self._served.dialect.takes_ids else None
        if added not in (0, 1) or (spelt is not None and _letters(spelt) != _letters(probe.text)):
            raise InputError(
                f"{self._served.client.url} serves {self._served.model}, whose tokenizer is not that of "
                f"{checkpoint.name}. Set {checkpoint.key} to the model that is served."
            )
        if probe.prompt_tokens is None and not self._served.dialect.takes_ids:
            self._adds_bos = len(self._tokenizer("")["input_ids"]) > 0  # as a server with this tokenizer would

    def complete(self, requests: Sequence[Request], watch: Sequence[int]) -> list[Completion]:
        context = self._served.context
        fits = [context is None or len(each.tokens) + each.max_new_tokens <= context for each in requests]
        sent = [(self._prompt(each), each.max_new_tokens) for each, fit in zip(requests, fits, strict=True) if fit]
        outputs = self._continuer.continue_all(sent, watch)
        too_long = Failure(Status.TOO_LONG, f"beyond the server's context; set guard.max_tokens={context}")
        return [
            self._read(request, next(outputs) if fit else too_long, watch)
            for request, fit in zip(requests, fits, strict=True)
        ]

    def _prompt(self, request: Request) -> str | list[int]:
        tokens = list(request.tokens)
        if self._served.dialect.takes_ids:
            return tokens
        return self._decode(
            tokens[1:] if self._adds_bos and tokens[0] == self._tokenizer.bos_token_id else tokens, False
        )

    def _read(self, request: Request, output: Output | Failure, watch: Sequence[int]) -> Completion:
        if isinstance(output, Failure):
            return Completion(failure=output)
        if output.prompt_tokens not in (None, len(request.tokens)):
            cause = f"the server read {output.prompt_tokens} tokens of an input of {len(request.tokens)}"
            cure = "" if self._served.dialect.takes_ids else ". Use one that takes token ids: vLLM or llama.cpp"
            return Completion(failure=Failure(Status.ERROR, f"{cause}; it cuts, wraps or tokenizes it otherwise{cure}"))
        if output.text and not output.steps:
            return Completion(failure=Failure(Status.ERROR, "the server reported no log-probabilities"))
        completion = Completion(cut_off=output.cut_off)
        for step in output.steps if self._served.dialect.takes_ids else self._with_ids(output):
            completion.tokens.append(int(step.token))
            reported = {token: step.top.get(self._known_as(token)) for token in watch}
            completion.logprobs.append({token: value for token, value in reported.items() if value is not None})
            completion.ceilings.append(min(step.top.values(), default=0.0))
        return completion.ended_for(request)

    def _known_as(self, token: int) -> int | str:
        if self._served.dialect.takes_ids:
            return token
        return self._pieces[token] if self._ids.get(self._pieces[token]) == token else token  # one text counts once

    def _with_ids(self, output: Output) -> Iterator[Step]:
        """A piece that is no token, such as part of a character, is spelt anew from the text around it."""
        at = 0
        for step in output.steps:
            if step.token in self._ids:
                if (start := output.text.find(str(step.token), at)) >= 0:
                    yield from (Step(token, {}) for token in self._encode(output.text[at:start]))
                    at = start + len(str(step.token))
                yield Step(self._ids[str(step.token)], step.top)
            elif step.token == "":  # a control token, which servers do not spell out
                yield Step(self._tokenizer.eos_token_id, step.top)
        yield from (Step(token, {}) for token in self._encode(output.text[at:]))

    @cached_property
    def _pieces(self) -> list[str]:
        """Each token's text within a sentence. Alone, it may lose its leading space."""
        anchor = self._encode("a")
        lead = len(self._decode(anchor))
        return [self._decode([*anchor, token], False)[lead:] for token in range(len(self._tokenizer))]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: token for token, piece in enumerate(self._pieces) if piece and "\ufffd" not in piece}

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]) if text else []

    def _decode(self, tokens: Sequence[int], skip_control: bool = True) -> str:
        options = {"skip_special_tokens": skip_control, "clean_up_tokenization_spaces": False}
        return str(self._tokenizer.decode(tokens, **options))


def _letters(text: str) -> str:
    """Servers differ in how they show spaces and broken characters."""
    return re.sub(r"[^A-Za-z0-9]", "", text)
