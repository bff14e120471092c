"""Asking one chat model many things, each of them only once however often the build is started."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guardlab.attacks.journal import Journal
from guardlab.attacks.targets import chatter_for
from guardlab.backends.local import TransformersBackend
from guardlab.backends.protocols import Backend, Chatter, Failure, Messages, Reply
from guardlab.core.digests import digest
from guardlab.core.errors import require_range
from guardlab.core.files import cache_dir
from guardlab.core.records import Status

_BATCH = 32  # for an engine in this process that decodes many conversations together
_PROGRESS_S = 30


@dataclass(kw_only=True)
class Model:
    """The settings that generators and annotators share."""

    model: str | None = None
    backend: Backend | None = None
    name: str | None = None
    max_new_tokens: int = 6000
    temperature: float = 0.0

    @property
    def is_set(self) -> bool:
        """The config has more places than most builds fill."""
        return bool(self.model or self.name) or not isinstance(self.backend, TransformersBackend | None)


class Speaker:
    """A model in its place in the config, such as task.annotators.first."""

    def __init__(self, key: str, settings: Model, seed: int) -> None:
        require_range(f"{key}.max_new_tokens", settings.max_new_tokens, 1)
        require_range(f"{key}.temperature", settings.temperature, 0)
        backend = settings.backend or TransformersBackend()
        self.key = key
        self.name = settings.name or ""
        self.description: dict[str, Any] = {}
        self.fingerprint: str | None = None
        self.asked = self.reused = 0
        self.failures: Counter[str] = Counter()  # no messages, as a server may quote the request in them
        self._chatter: Chatter = chatter_for(settings.model, backend, key, "Or leave all its keys unset.")
        self._decoding = (settings.max_new_tokens, settings.temperature, seed if settings.temperature else 0)
        self._at_once = getattr(backend, "concurrency", 1 if isinstance(backend, TransformersBackend) else _BATCH)
        self._journals: list[Journal] = []

    def identify(self) -> None:
        """Find the files or the server, so that a wrong name does not come to light after hours. Loads no weights."""
        with closing(self._chatter):
            self._identify()

    @contextmanager
    def speaking(self, folder: Path, cache: bool) -> Iterator[None]:
        """The run folder keeps the replies that its reviews rest on; the cache lets a new folder go on from them."""
        with closing(self._chatter):
            self._identify()  # by now, another model may be served
            if self.fingerprint:
                self._journals = [Journal(folder)]
                self._journals += [Journal(cache_dir(f"replies/{self.fingerprint[:32]}"))] if cache else []
            yield
        self._journals = []

    def ask(self, what: str, conversations: Sequence[Messages]) -> list[Reply]:
        """One reply each. Equal conversations share one, and each batch is saved before the next is sent."""
        keys = [digest(self.fingerprint, self._decoding, conversation) for conversation in conversations]
        distinct = dict(zip(keys, conversations, strict=True))
        replies = {key: reply for key in distinct if (reply := self._recall(key))}
        new = [key for key in distinct if key not in replies]
        self.reused += len(replies)
        if distinct:
            print(f"{self.name}, {what}: {len(new):,} to ask, {len(replies):,} kept from before.", flush=True)
        shown = time.monotonic()
        for start in range(0, len(new), self._at_once):
            batch = new[start : start + self._at_once]
            answered = self._chatter.reply([distinct[key] for key in batch], *self._decoding)
            for key, reply in zip(batch, answered, strict=True):
                replies[key] = reply
                self._record(key, reply)
            if time.monotonic() - shown > _PROGRESS_S:
                shown = time.monotonic()
                print(f"  {start + len(batch):,} of {len(new):,}", flush=True)
        return [replies[key] for key in keys]

    def _identify(self) -> None:
        self.description, self.fingerprint = self._chatter.describe(), self._chatter.fingerprint
        self.name = self.name or str(self.description.get("model") or self.key)

    def _record(self, key: str, reply: Reply) -> None:
        self.asked += 1
        if reply.failure is None or reply.failure.status is Status.TOO_LONG:
            self._store(key, [reply.text, reply.reasoning, reply.cut_off, reply.failure is not None])
        else:  # it may pass, so the next run asks again
            status = reply.http_status or 0
            self.failures[f"HTTP {status}" if status >= 400 else reply.failure.status.value] += 1

    def _store(self, key: str, stored: list[Any]) -> None:
        for journal in self._journals:
            journal.once(key, lambda: stored)

    def _recall(self, key: str) -> Reply | None:
        for journal in self._journals:
            if stored := journal.recall(key):
                self._store(key, stored)
                text, reasoning, cut_off, too_long = stored
                return Reply(text, reasoning, cut_off, Failure(Status.TOO_LONG, "") if too_long else None)
        return None
