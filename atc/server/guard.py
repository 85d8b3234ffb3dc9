"""Turn a request away before any work is spent on it."""

import asyncio
import hmac
import json
import re
from collections.abc import Mapping
from typing import Any

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from atc.server import settings

# They hold nothing of the model. A browser cannot send a token when it opens the page, nor do most health probes.
_PUBLIC = {"/", "/page.js", "/page.css", "/health", "/openapi.json"}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}, 408: {"Connection": "close"}}


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, since a request may hold half an emoji, which UTF-8 cannot spell."""
    return Response(json.dumps(content, separators=(",", ":")), status, headers, "application/json")


def host_name(host: str) -> str:
    """Without its port. An IPv6 address has one only after brackets."""
    return re.sub(r"^(\[.*\]|[^:]*):\d*$", r"\1", host).strip("[]").lower()


class Refusal(Exception):
    def __init__(self, status: int, detail: str) -> None:
        self.response = json_response({"detail": detail}, status, _ADVICE.get(status))


class Guard:
    """Checks the host and the token, and bounds the number and size of the bodies that are held at once."""

    def __init__(self, app: ASGIApp, given: settings.Settings) -> None:
        self._app, self._settings, self._admitted = app, given, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        try:
            public = scope["path"] in _PUBLIC and scope["method"] in ("GET", "HEAD")
            self._check_sender(headers := Headers(scope=scope), public)
            if scope["method"] == "POST":
                await self._admit(headers, scope, receive, send)
            else:
                await self._app(scope, receive, send)
        except Refusal as refusal:
            await refusal.response(scope, receive, send)

    def _check_sender(self, headers: Headers, public: bool) -> None:
        # Any web page can reach loopback under a name of its own that it points here, and then read the answers.
        hosts, host = self._settings.hosts, host_name(headers.get("host", ""))
        if hosts is not None and host not in hosts:
            raise Refusal(400, "This server does not answer to that host name. Start it with --allow-host NAME.")
        if self._settings.token and not public:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            right = hmac.compare_digest(token.strip().encode("latin-1"), self._settings.token.encode())
            if scheme.lower() != "bearer" or not right:
                raise Refusal(401, "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`.")

    async def _admit(self, headers: Headers, scope: Scope, receive: Receive, send: Send) -> None:
        # A page of another site cannot send this type without asking first, and is not given leave.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Refusal(415, "Send JSON, with the header `Content-Type: application/json`.")
        self._check_size(int(headers.get("content-length", 0)))
        if self._admitted >= self._settings.max_queue:
            raise Refusal(503, f"The queue is full, at its limit of {self._settings.max_queue:,} requests. Try again.")
        self._admitted += 1
        try:
            unread = [await self._body(receive)]

            async def replay() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, replay, send)
        finally:
            self._admitted -= 1

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_body:
            raise Refusal(413, f"The body is over the limit of {self._settings.max_body:,} bytes.")

    async def _body(self, receive: Receive) -> Message:
        """All of it as one message, or the message that the client has gone."""
        body = bytearray()
        try:
            async with asyncio.timeout(settings.BODY_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._check_size(len(body))
                    if not message.get("more_body"):
                        return {"type": "http.request", "body": bytes(body)}
        except TimeoutError:
            raise Refusal(408, f"The body did not arrive within {settings.BODY_SECONDS} seconds.") from None
        return message
