"""A server's URL and API key. Messages repeat neither an invalid URL nor anything that may be a key."""

import ipaddress
import os
import re
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from guardlab.core.errors import InputError

_SECRET_PARAMETER = re.compile(r"(key|token|secret|password|passwd|auth|signature)$|^(sig|code)$", re.IGNORECASE)
_PLACEHOLDER_BELOW = 8  # a key as short as "x" or "EMPTY" may well be a word of an honest answer


def checked_url(url: str, setting: str) -> httpx.URL:
    """The parsed URL. One that holds a credential is refused, as settings are saved with the run."""
    try:
        parsed = httpx.URL(str(url))
        sound = parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 80) < 2**16
    except (httpx.InvalidURL, ValueError):
        sound = False
    if not sound:
        raise InputError(f"{setting}.url must be a whole address that starts with http:// or https://.")
    if parsed.userinfo or any(_SECRET_PARAMETER.search(name) for name in parsed.params):
        raise InputError(
            f"{setting}.url holds a credential, which would be saved with the run. "
            f"Put the key in an environment variable, and give that variable's name as {setting}.key_env."
        )
    return parsed


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0, and people paste it


class ApiKey:
    """The key in the environment variable `env`, read on first use. If `env` is None, no key is sent."""

    def __init__(self, env: str | None, header: str, setting: str) -> None:
        if env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(env)):
            raise InputError(
                f"{setting}.key_env takes the name of an environment variable, in capitals, never the key itself."
            )
        if not re.fullmatch(r"[A-Za-z0-9_-]+", str(header)):
            raise InputError(f"{setting}.key_header takes a header's name alone, such as Authorization or X-Api-Key.")
        self._env, self._header, self._setting = env, header, setting

    @cached_property
    def _value(self) -> str:
        if self._env is None:
            return ""
        value = os.environ.get(self._env, "").strip()
        if not value:
            raise InputError(
                f"The environment variable {self._env} is not set. "
                f"Put the key in it, or name another variable as {self._setting}.key_env."
            )
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"{self._env} holds a line break or a character that no key has. Copy the key again.")
        return value

    def headers(self) -> dict[str, str]:
        """The header that carries the key. Raises InputError if the variable holds no usable key."""
        if not self._value:
            return {}
        needs_scheme = self._header.lower() == "authorization" and " " not in self._value
        return {self._header: f"Bearer {self._value}" if needs_scheme else self._value}

    @property
    def cure(self) -> str:
        if self._env is None:
            return f"Put a key in an environment variable, and give that variable's name as {self._setting}.key_env."
        return f"Check that the key in {self._env} is valid for this service."

    def hide(self, text: str) -> str:
        """The text with the key redacted, in its plain, URL-escaped and JSON-escaped spellings."""
        secret = self._value.rpartition(" ")[2]  # without a scheme such as Basic
        for spelling in (secret, quote(secret, safe=""), secret.replace("/", r"\/")) if secret else ():
            text = text.replace(spelling, "[key]")
        return text

    def hide_in(self, body: Any) -> Any:
        """Parsed JSON with the key redacted, as some servers echo it."""
        if len(self._value) < _PLACEHOLDER_BELOW:
            return body
        if isinstance(body, dict):
            return {self.hide(name): self.hide_in(value) for name, value in body.items()}
        if isinstance(body, list):
            return [self.hide_in(value) for value in body]
        return self.hide(body) if isinstance(body, str) else body
