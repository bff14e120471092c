"""Talking with a served model through /chat/completions. It needs no local files."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from guardlab.backends import web
from guardlab.backends.chat import check_decoding, seed_for, split_reasoning
from guardlab.backends.dialects import MALFORMED, Step, listed_steps
from guardlab.backends.protocols import Failure, Messages, Reply
from guardlab.backends.served import PROBE, PROBE_TOKENS, Served, failure_of
from guardlab.core.digests import digest
from guardlab.core.reasoning import joined, read_message
from guardlab.core.records import Status

log = logging.getLogger(__name__)

_PATH = "chat/completions"
_UNSUPPORTED = re.compile(r"Unsupported (?:parameter|value): '(\w+)'")


class HttpChatter:
    def __init__(self, find: Callable[[], Served]) -> None:
        self._find = find
        self._unsupported: set[str] = set()  # settings that the model turned down

    def reply(
        self, conversations: Sequence[Messages], max_new_tokens: int, temperature: float = 0.0, seed: int = 0
    ) -> list[Reply]:
        check_decoding(max_new_tokens, temperature)
        bodies = [self._request(each, max_new_tokens, temperature, seed) for each in conversations]
        return [_read(reply) for reply in self._ask(bodies)]

    def _ask(self, bodies: Sequence[dict[str, Any]]) -> list[web.Reply]:
        """OpenAI's reasoning models turn settings down one at a time. Those requests go again without them."""
        replies = self._served.client.post_all(_PATH, [self._supported(body) for body in bodies])
        named = {at: name for at, reply in enumerate(replies) if (name := _turned_down(reply))}
        if new := set(named.values()) - self._unsupported:
            self._unsupported |= new
            if "temperature" in new:
                log.warning("%s takes no temperature: it samples at its own, so its replies vary.", self._served.model)
            for at, reply in zip(named, self._ask([bodies[at] for at in named]), strict=True):
                replies[at] = reply
        return replies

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
    def _served(self) -> Served:
        return self._find()

    @cached_property
    def _description(self) -> dict[str, Any]:
        described = self._served.describe(self._probe)
        return described | ({"unsupported": sorted(self._unsupported)} if self._unsupported else {})

    def _probe(self) -> list[Step]:
        body = self._request([{"role": "user", "content": PROBE}], PROBE_TOKENS, 0.0, 0)
        wanted = {"logprobs": True, "top_logprobs": 5, **self._served.dialect.uncached()}
        client = self._served.client
        reply = client.post(_PATH, self._supported(body) | wanted, tolerate=[403])  # OpenAI's "no logprobs here"
        if reply.status == 400 or (reply.status == 403 and "logprobs" in web.error_field(reply, "message")):
            self._ask([body])  # so that the description says which settings do not apply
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


def _turned_down(reply: web.Reply) -> str | None:
    message = web.error_field(reply, "message") if reply.status == 400 else ""
    if "'max_completion_tokens' instead" in message:
        return "max_tokens"
    found = _UNSUPPORTED.search(message)
    return found[1] if found and found[1] in ("temperature", "seed") else None


def _read(reply: web.Reply) -> Reply:
    if reply.status == 400 and "Could not finish the message because max_tokens" in web.error_field(reply, "message"):
        return Reply(cut_off=True, http_status=reply.status)  # its reasoning used up the limit
    if reply.failure is not None:
        return Reply(failure=failure_of(reply), http_status=reply.status)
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
