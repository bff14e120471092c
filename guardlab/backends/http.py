"""The HTTP back end: a model on a vLLM, llama.cpp, Ollama or OpenAI-style server."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, count, islice, pairwise
from pathlib import Path
from typing import Any, Literal

from guardlab.backends.chat import check_decoding, seed_for, split_reasoning
from guardlab.backends.checkpoint import Checkpoint
from guardlab.backends.protocols import ChatModel, Classifier, Completer, Completion, Failure, Messages, Reply, Request
from guardlab.backends.quantization import Quantization
from guardlab.backends.servers import (
    DIALECTS,
    MALFORMED,
    PROBE,
    PROBE_TOKENS,
    Output,
    ServedModel,
    Step,
    Vllm,
    find_model,
    listed_steps,
)
from guardlab.backends.web import HttpReply, WebClient, error_field
from guardlab.core.digests import digest
from guardlab.core.errors import InputError, require_choice, require_range
from guardlab.core.reasoning import joined, read_message
from guardlab.core.records import Status
from guardlab.core.streams import Plan, Stream, closed, fan_out, in_order

log = logging.getLogger(__name__)

_CHAT_PATH = "chat/completions"
_SAFE_CONCURRENCY = 8  # for a server that may answer one request at a time, or have a quota
_BUNDLE, _BUNDLES = 8, 64  # prompts in a request to vLLM, and such requests in flight: two of its batches
_SHORT_ANSWER = 128  # tokens. A longer one would hold up its bundle, and dwarfs the cost of a request
_GRID = 2**-7  # a 16-bit logit of a usual size is a multiple of this
_UNSUPPORTED = re.compile(r"Unsupported (?:parameter|value): '(\w+)'")

Prompt = tuple[str | list[int], int]  # with the most tokens to write


class RawCompleter:
    """Asks a server to continue raw prompts. It needs no tokenizer."""

    def __init__(self, served: ServedModel, top_logprobs: int | None, may_bundle: bool = False) -> None:
        self.served = served
        self._top = top_logprobs or served.dialect.top_logprobs
        self._may_bundle = may_bundle

    def stream(self, prompts: Iterable[Prompt], watch: Sequence[int] = (), **extra: Any) -> Stream[Output | Failure]:
        served, unsent = self.served, enumerate(prompts)

        def body(prompt: str | list[int], length: int) -> Any:
            return served.dialect.request(served.model, prompt, length, self._top, watch) | extra

        left: dict[int, Prompt] = {}
        if self._may_bundle and isinstance(served.dialect, Vllm):
            yield from self._in_bundles(served.dialect, unsent, left, body)
        plans = (([body(*prompt)], partial(self._read, index)) for index, prompt in chain(left.items(), unsent))
        with closed(fan_out(plans, partial(served.client.stream, served.completion_path))) as outputs:
            yield from (numbered for _, numbered in outputs)

    def _read(self, index: int, replies: list[HttpReply]) -> tuple[int, Output | Failure]:
        (reply,) = replies
        try:
            return index, reply.failure or self.served.dialect.read(reply.body)
        except MALFORMED:
            return index, Failure(Status.ERROR, f"not a finished completion: {json.dumps(reply.body)[:300]}")

    def _in_bundles(
        self, dialect: Vllm, unsent: Iterator[tuple[int, Prompt]], left: dict[int, Prompt], body: Callable[..., Any]
    ) -> Stream[Output]:
        """Send several prompts in a request, as a request costs more CPU time than a GPU needs for a short answer.

        Prompts that were taken and not answered stay in `left`. Once a bundle has failed, no other is made.
        """
        sent: dict[int, list[int]] = {}

        def bodies() -> Iterator[Any]:
            for number in count():
                left.update(bundle := dict(islice(unsent, _BUNDLE)))
                lengths = {length for _, length in bundle.values()}
                if not self._may_bundle or len(bundle) < _BUNDLE or len(lengths) > 1 or max(lengths) > _SHORT_ANSWER:
                    return
                sent[number] = list(bundle)
                yield body([tokens for tokens, _ in bundle.values()], max(lengths))

        with closed(self.served.client.stream(self.served.completion_path, bodies(), most=_BUNDLES)) as replies:
            for number, reply in replies:
                indices = sent.pop(number)
                try:
                    outputs = dialect.read_bundle(reply.body, [len(left[index][0]) for index in indices])
                except MALFORMED:
                    self._may_bundle = False
                    if reply.failure and reply.failure.status is Status.TIMEOUT:
                        return  # the others would each take as long
                    continue
                for index, output in zip(indices, outputs, strict=True):
                    del left[index]
                    yield index, output

    def probe(self) -> Output:
        """The completion of a fixed prompt. A server that gives no log-probabilities is refused."""
        (output,) = in_order(self.stream([(PROBE, PROBE_TOKENS)], **self.served.dialect.uncached()))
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


class HttpCompleter(Completer):
    """Greedy completions from a server, in the token ids of the guard's own tokenizer."""

    def __init__(self, raw: RawCompleter, checkpoint: Checkpoint) -> None:
        self._raw = raw
        self._served = raw.served
        self._tokenizer = checkpoint.tokenizer
        probe = raw.probe()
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
        if _has_rounded_logits(probe):
            log.warning(
                "%s computes its logits in 16 bits, so many scores will tie, and close verdicts may flip. Start vLLM "
                """with --hf-overrides '{"head_dtype": "float32"}', or see docs/backends.md.""",
                self._served.client.url,
            )

    def stream(self, requests: Iterable[Request], watch: Sequence[int]) -> Stream[Completion]:
        return fan_out((self._plan(request, watch) for request in requests), partial(self._raw.stream, watch=watch))

    def _plan(self, request: Request, watch: Sequence[int]) -> Plan[Prompt, Output | Failure, Completion]:
        context = self._served.context
        if context is not None and len(request.tokens) + request.max_new_tokens > context:
            too_long = Failure(Status.TOO_LONG, f"beyond the server's context; set guard.max_tokens={context}")
            return [], lambda outputs: Completion(failure=too_long)
        return [(self._prompt(request), request.max_new_tokens)], lambda outputs: self._read(request, outputs[0], watch)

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
        """The key under which the server reports this token: its id, or its text."""
        if self._served.dialect.takes_ids:
            return token
        return self._pieces[token] if self._ids.get(self._pieces[token]) == token else token  # one text counts once

    def _with_ids(self, output: Output) -> Iterator[Step]:
        """The steps with ids for texts. What is no token, such as part of a character, is tokenized afresh."""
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


def _has_rounded_logits(probe: Output) -> bool:
    """Whether the gaps between the likeliest tokens lie on a coarse grid, as one in forty does by chance."""
    gaps = [(high - low) / _GRID for step in probe.steps for low, high in pairwise(sorted(step.top.values()))]
    return len(gaps) >= 8 and sum(abs(gap - round(gap)) < 0.0125 for gap in gaps) > 0.75 * len(gaps)


def _letters(text: str) -> str:
    """The ASCII letters and digits alone, as servers differ in how they show spaces and broken characters."""
    return re.sub(r"[^A-Za-z0-9]", "", text)


class HttpChatModel(ChatModel):
    """A served chat model, reached through /chat/completions. It needs no local files."""

    def __init__(self, find: Callable[[], ServedModel]) -> None:
        self._find = find
        self._unsupported: set[str] = set()  # settings that the model rejected

    def stream(
        self, conversations: Iterable[Messages], max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> Stream[Reply]:
        check_decoding(max_new_tokens, temperature)
        bodies = (self._request(each, max_new_tokens, temperature, seed) for each in conversations)
        return self._ask(enumerate(bodies))

    def _ask(self, bodies: Iterable[tuple[int, dict[str, Any]]]) -> Stream[Reply]:
        """The replies. OpenAI's reasoning models reject settings one at a time; those requests go again without."""
        sent: dict[int, tuple[int, dict[str, Any], set[str]]] = {}  # with the settings that were left out
        again = []

        def supported() -> Iterator[dict[str, Any]]:
            for place, (index, body) in enumerate(bodies):
                sent[place] = index, body, set(self._unsupported)
                yield self._supported(body)

        with closed(self._served.client.stream(_CHAT_PATH, supported())) as replies:
            for place, reply in replies:
                index, body, left_out = sent.pop(place)
                if (name := _rejected_setting(reply)) is None or name in left_out:
                    yield index, _read_chat(reply)
                    continue
                if name == "temperature" and name not in self._unsupported:
                    model = self._served.model
                    log.warning("%s takes no temperature: it samples at its own, so its replies vary.", model)
                self._unsupported.add(name)
                again.append((index, body))
        if again:
            yield from self._ask(again)

    def _supported(self, body: dict[str, Any]) -> dict[str, Any]:
        # Other servers may ignore the limit's newer name, and then never stop.
        newer = {"max_completion_tokens": body["max_tokens"]} if "max_tokens" in self._unsupported else {}
        return {name: value for name, value in body.items() if name not in self._unsupported} | newer

    def describe(self) -> dict[str, Any]:
        return {"model": self._served.model, "backend": dict(self._description)}

    @property
    def fingerprint(self) -> str | None:
        return digest(self._description) if self._description["identity"] else None

    def close(self) -> None:
        self.__dict__.pop("_description", None)  # by the next use, another model may be served
        if served := self.__dict__.pop("_served", None):
            served.client.close()

    @cached_property
    def _served(self) -> ServedModel:
        return self._find()

    @cached_property
    def _description(self) -> dict[str, Any]:
        described = self._served.describe(self._probe)
        return described | ({"unsupported": sorted(self._unsupported)} if self._unsupported else {})

    def _probe(self) -> list[Step]:
        body = self._request([{"role": "user", "content": PROBE}], PROBE_TOKENS, 0.0, 0)
        wanted = {"logprobs": True, "top_logprobs": 5, **self._served.dialect.uncached()}
        client = self._served.client
        reply = client.post(_CHAT_PATH, self._supported(body) | wanted, tolerate=[403])  # OpenAI's "no logprobs here"
        if reply.status == 400 or (reply.status == 403 and "logprobs" in error_field(reply, "message")):
            in_order(self._ask([(0, body)]))  # so that the description says which settings do not apply
        try:
            return [step for step in listed_steps(reply.body["choices"][0]["logprobs"]["content"], "token") if step.top]
        except MALFORMED:
            return []

    def _request(self, conversation: Messages, length: int, temperature: float, seed: int) -> dict[str, Any]:
        return {
            "model": self._served.model,
            "messages": [dict(message) for message in conversation],
            "max_tokens": length,
            **self._served.dialect.sampling(temperature, seed_for(conversation, seed)),
        }


def _rejected_setting(reply: HttpReply) -> str | None:
    message = error_field(reply, "message") if reply.status == 400 else ""
    if "'max_completion_tokens' instead" in message:
        return "max_tokens"
    found = _UNSUPPORTED.search(message)
    return found[1] if found and found[1] in ("temperature", "seed") else None


def _read_chat(reply: HttpReply) -> Reply:
    if reply.status == 400 and "Could not finish the message because max_tokens" in error_field(reply, "message"):
        return Reply(cut_off=True, http_status=reply.status)  # its reasoning used up the limit
    if reply.failure is not None:
        return Reply(failure=reply.failure, http_status=reply.status)
    try:
        choice = reply.body["choices"][0]
        message, reason = choice["message"], choice.get("finish_reason")
        content = message.get("content") or message.get("refusal") or message["content"] or ""
        said = read_message(message, content)
        if said.not_text and not said.texts:
            raise TypeError("the content holds no text")
        text, inline = split_reasoning("".join(said.texts))
        reasoning = joined([(said.trace or "").strip(), inline])
    except MALFORMED:
        failure = Failure(Status.ERROR, f"not a chat completion: {json.dumps(reply.body)[:300]}")
        return Reply(failure=failure, http_status=reply.status)
    stopped = reason in ("content_filter", "error", "abort")
    ended = Failure(Status.ERROR, f"the server ended the reply: {reason}") if stopped else None
    return Reply(text, reasoning, reason == "length", ended, reply.status, reply.latency_ms)


class HttpBackend:
    is_remote = True

    def __init__(
        self,
        url: str,
        model: str | None = None,
        server: Literal["auto", "vllm", "llama.cpp", "ollama", "openai"] = "auto",
        key_env: str | None = None,
        revision: str | None = None,
        top_logprobs: int | None = None,
        concurrency: int | None = None,
        timeout_s: float = 300.0,
        retries: int = 4,
        quant: Quantization | None = None,
    ) -> None:
        require_choice("backend.server", server, ("auto", *DIALECTS))
        if top_logprobs is not None:
            require_range("backend.top_logprobs", top_logprobs, 2)
        if quant is not None and quant.level != "none":
            raise InputError(
                f"quant={quant.level} cannot change a server's model. Serve a quantized one, and use quant=none."
            )
        safe = _SAFE_CONCURRENCY if concurrency is None else concurrency
        self._client = WebClient(
            url, setting="backend", key_env=key_env, concurrency=safe, timeout_s=timeout_s, retries=retries
        )
        self._concurrency = concurrency
        self._model = model
        self._server = server
        self._revision = revision
        self._top_logprobs = top_logprobs
        self._access = {"url": url, "key_env": key_env, "timeout_s": timeout_s, "retries": retries}

    def describe(self) -> dict[str, Any]:
        return dict(self._raw.description)

    def arguments(self) -> dict[str, Any]:
        served = {"model": self._model, "server": self._server, "revision": self._revision}
        return {**self._access, **served, "top_logprobs": self._top_logprobs, "concurrency": self._concurrency}

    @property
    def concurrency(self) -> int:
        """The requests in flight. Unless it was set, it rises once the server is known to run many together."""
        return self._client.concurrency

    @property
    def is_identified(self) -> bool:
        """Whether `describe` tells the served model from any other, so that its verdicts may be cached."""
        return self.describe()["identity"] is not None

    def completer(self, checkpoint: Checkpoint, mask: Path | None) -> Completer:
        if mask is not None:
            raise InputError(
                "guard.mask cannot change a server's model. Serve the repair's model/ folder, which holds the mask, "
                "and use guard.mask=null."
            )
        if checkpoint.adapter is not None:
            raise InputError(
                f"guard.adapter cannot change a server's model. Serve it with {checkpoint.adapter.name} applied, "
                "name that model with backend.model=, and use guard.adapter=null."
            )
        return HttpCompleter(self._raw, checkpoint)

    def classifier(self, checkpoint: Checkpoint, mask: Path | None) -> Classifier:
        raise InputError(
            f"backend=http runs only guards that write their verdict, and {checkpoint.name} is a classifier. "
            "Use backend=transformers, or name such a guard with guard=."
        )

    def chatter(self, model: str, key: str = "model") -> ChatModel:
        return HttpChatModel(lambda: self._find(self._model or model, "backend.model" if self._model else key))

    @cached_property
    def _raw(self) -> RawCompleter:
        return RawCompleter(self._find(self._model, "backend.model"), self._top_logprobs, self._concurrency is None)

    def _find(self, model: str | None, key: str) -> ServedModel:
        served = find_model(self._client, self._server, model, self._revision, key)
        if self._concurrency is None and served.dialect.batch:
            self._client.widen(served.dialect.batch)
        return served
