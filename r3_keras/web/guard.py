"""What every request passes first: the Host header, the token and the size. It is also counted."""

import hmac
import ipaddress
import time
import urllib.parse

import prometheus_client
from starlette import exceptions, responses, types

TOKEN = "R3_TOKEN"
MAX_BODY_BYTES, MAX_QUERY_BYTES = 4 << 20, 64 << 10
TOO_LONG = (
    f"The address is over the limit of {MAX_QUERY_BYTES >> 10} KiB; send long lists as JSON, with "
    "POST /recommend."
)
PUBLIC = ("/", "/page.js")  # They hold nothing of the model, and the page asks for the token.
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB; send smaller batches."


def is_loopback(host: str) -> bool:
    """Whether a name or address means this machine, with no lookup that another could answer."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """ASGI middleware."""

    def __init__(
        self,
        app: types.ASGIApp,
        *,
        host: str,
        token: str,
        registry: prometheus_client.CollectorRegistry,
    ) -> None:
        self._app, self._token = app, token.strip().encode()
        # A web page could reach us through a name that it controls, but would lack a token.
        self._checks_host = is_loopback(host) and not self._token
        self._seconds = prometheus_client.Histogram(
            "r3_request_seconds",
            "Time to answer, by route and status.",
            ["route", "status"],
            buckets=(0.001, 0.002, 0.005, 0.02, 0.1, 0.5, 2),
            registry=registry,
        )

    def _refusal(self, scope: types.Scope) -> tuple[int, str] | None:
        headers = dict(scope["headers"])
        if self._checks_host:
            try:
                name = urllib.parse.urlsplit("//" + headers.get(b"host", b"").decode()).hostname
            except ValueError:
                name = None
            if not is_loopback(name or ""):
                return 400, (
                    "The Host header must be localhost or a loopback address. To serve behind a "
                    f"proxy, set {TOKEN}."
                )
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        is_bearer = scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), self._token)
        if self._token and not is_bearer and scope["path"] not in PUBLIC:
            if scheme.lower() == b"bearer" and given.strip():
                return 401, "The token is wrong."
            return 401, "Send the token, as Authorization: Bearer TOKEN."
        if len(scope["query_string"]) > MAX_QUERY_BYTES:
            return 414, TOO_LONG
        return (
            (413, _TOO_LARGE) if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES else None
        )

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, size = time.perf_counter(), 500, 0

        async def bounded() -> types.Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise exceptions.HTTPException(413, _TOO_LARGE)
            return message

        async def noted(message: types.Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        app = self._app
        if refusal := self._refusal(scope):
            challenge = {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None
            app = responses.JSONResponse({"detail": refusal[1]}, refusal[0], challenge)
        try:
            await app(scope, bounded, noted)
        finally:  # By route, never by path: a path may hold anything.
            route = getattr(scope.get("route"), "path", "other")
            self._seconds.labels(route, status).observe(time.perf_counter() - start)
