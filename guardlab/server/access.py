"""Who may talk to the server: the token or the same-machine rule, and the limits on rate and size."""

import asyncio
import hmac
import json
import os
import re
import time
from collections.abc import Collection, Mapping
from hashlib import sha256
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guardlab.core.errors import InputError
from guardlab.core.limits import BURST_S, REQUEST_RATE
from guardlab.server.messages import ApiError

_NEW_TOKEN = "python -c 'import secrets; print(secrets.token_urlsafe())'"
# They name nothing of the operator's, and a browser cannot send a token to open a page.
_PUBLIC = ("/", "/docs", "/openapi.json")
_HOST = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+))(?::\d+)?")
_MODERATIONS = "/v1/moderations"
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_BODY_SECONDS = 30
_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Cache-Control": "no-store"}


def is_loopback(host: str) -> bool:
    """Whether a host is this machine. No name but localhost counts, as its owner can point any other elsewhere."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def read_token(variable: str, host: str) -> str | None:
    """The token in this environment variable, or None if there is none and the host needs none."""
    token = os.environ.get(variable)
    if token is None:
        if is_loopback(host):
            return None
        raise InputError(
            f"task.host={host} is not loopback, so it needs a token. Set the environment variable that task.token_env "
            f"names (GUARDLAB_TOKEN by default) to the output of: {_NEW_TOKEN}"
        )
    # An empty one is a secret that failed to arrive, and must not pass for "no token wanted".
    if not re.fullmatch(r"[!-~]{16,}", token):
        raise InputError(
            f"The token in {variable} must be 16 or more ASCII characters with no spaces. Make one with: {_NEW_TOKEN}"
        )
    return token


def error_response(error: ApiError, path: str = "") -> Response:
    """The error as clients of this path expect it. OpenAI's get its shape, and its 400 for an invalid value."""
    status, body = error.status, dict[str, object](detail=str(error))
    if path == _MODERATIONS:
        status = 400 if status == 422 else status
        kind = "server_error" if status >= 500 else _OPENAI_TYPES.get(status, "invalid_request_error")
        body = {"error": {"message": str(error), "type": kind, "param": None, "code": None}}
    # ASCII, as the message may quote a key that UTF-8 cannot encode.
    return Response(json.dumps(body), status, error.headers, "application/json")


class _TokenBucket:
    def __init__(self) -> None:
        self._rate = REQUEST_RATE.value
        self._left, self._at = float(self._rate * BURST_S), time.monotonic()

    def spend(self) -> None:
        now = time.monotonic()
        self._left, self._at = min(self._rate * BURST_S, self._left + (now - self._at) * self._rate), now
        if self._left < 1:
            raise ApiError(429, REQUEST_RATE.message("The server is getting", "Slow down"), {"Retry-After": "1"})
        self._left -= 1


class Access:
    """Middleware that checks each request before it is parsed.

    `pages` are more paths that hold nothing of the operator's. `larger` gives some paths a higher size limit.
    """

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        max_body_bytes: int,
        pages: Collection[str] = (),
        larger: Mapping[str, int] | None = None,
        limit_rate: bool = True,
    ) -> None:
        self._app, self._max_body_bytes = app, max_body_bytes
        self._public, self._larger = {*_PUBLIC, *pages}, larger or {}
        self._digest = None if token is None else sha256(token.encode()).digest()
        # Anyone may ask for the public paths, which must not use up what is left for those who are let in.
        self._buckets = {public: _TokenBucket() for public in (False, True) if limit_rate}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope, receive)
        try:
            public = scope["path"] in self._public
            self._admit(request.headers, public)
            if self._buckets:
                self._buckets[public].spend()
            unread = [{"type": "http.request", "body": await self._body(request)}]
        except ApiError as error:
            return await error_response(error, scope["path"])(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, receive_again, send_with_headers)

    def _admit(self, headers: Headers, public: bool) -> None:
        if self._digest is None:
            _require_local(headers, public)
        elif not public:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            # Digests, so that the time taken does not even tell the token's length.
            matches = hmac.compare_digest(sha256(token.strip().encode()).digest(), self._digest)
            if scheme.lower() != "bearer" or not matches:
                cure = "Send the header `Authorization: Bearer TOKEN`."
                raise ApiError(401, f"The token is missing or wrong. {cure}", {"WWW-Authenticate": "Bearer"})

    async def _body(self, request: Request) -> bytes:
        limit = max(self._max_body_bytes, self._larger.get(request.scope["path"], 0))
        too_large = ApiError(413, f"The body is over {limit} bytes. Send less, or raise task.max_body_bytes.")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = b""
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for chunk in request.stream():
                    if len(body := body + chunk) > limit:
                        raise too_large
        except TimeoutError as error:
            raise ApiError(408, f"The body took over {_BODY_SECONDS} seconds to arrive. Send it again.") from error
        return body


def _require_local(headers: Headers, public: bool) -> None:
    """Refuse other sites' pages. Any page in a browser can reach loopback, directly or by DNS rebinding."""
    host = headers.get("host", "")
    if not (found := _HOST.fullmatch(host)) or not is_loopback(found[1] or found[2]):
        raise ApiError(403, "Without a token, this server answers only as localhost or a loopback address.")
    same_origin = headers.get("origin", f"http://{host}") == f"http://{host}"
    if not public and not (same_origin and headers.get("sec-fetch-site", "none") in ("none", "same-origin")):
        raise ApiError(403, "Without a token, this server answers no page but its own, at /docs.")
