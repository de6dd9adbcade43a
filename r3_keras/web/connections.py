"""uvicorn's HTTP connection, with limits on silence and on a request's head, and no upgrades.

It is the one built on httptools, which answers a quarter more lists than the one on h11.
"""

import asyncio
import json

import httptools
from uvicorn.protocols.http import httptools_impl

from r3_keras.web import guard

# While a request is awaited or is partly sent. Between requests, uvicorn's own limit is shorter.
SILENT_SECONDS = 15.0
# Up to here a request's head is read whole, so that its sender is sure to get the refusal.
MAX_HEAD_BYTES = 1 << 20


class Connection(httptools_impl.HttpToolsProtocol):
    """One client's connection."""

    _timer: asyncio.TimerHandle | None = None
    _is_due = True  # Whether the client has yet to send a request, or the rest of one.
    _pending_bytes = 0  # About how many have come since the last whole head, or piece of a body.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_more()

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        self._pending_bytes += len(data)
        try:
            while data:
                data = self._parse(bytes(data))
        except httptools.HttpParserError:
            return self._refuse("400 Bad Request", "Invalid HTTP request received.")
        if self._pending_bytes > MAX_HEAD_BYTES:
            return self._refuse("414 URI Too Long", guard.TOO_LONG)
        self._await_more()

    def _parse(self, data: bytes) -> bytes:
        """Returns what must be parsed again: a request that offered an upgrade, less that offer.

        httptools would drop its body, and Java's client makes such an offer by default.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as stop:
            method, version = self.parser.get_method(), self.parser.get_http_version().encode()
            if method == b"CONNECT":  # That is itself an upgrade.
                raise httptools.HttpParserError from stop
            lines = [b"%s %s HTTP/%s" % (method, self.url, version)]
            lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([*lines, b"", data[stop.args[0] :]])
        return b""

    def _should_upgrade(self) -> bool:
        """So that uvicorn starts no answer to a request that `_parse` will read again."""
        return True

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_due = True

    def on_headers_complete(self) -> None:
        # httptools refuses a long address with no reason, so the query goes round it to the guard.
        whole, self._pending_bytes = self.url, 0
        self.url, _, query = whole.partition(b"?")
        super().on_headers_complete()
        self.url, self.scope["query_string"] = whole, query

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._pending_bytes = 0

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_due, self._pending_bytes = False, 0

    def _await_more(self) -> None:
        if self._timer:
            self._timer.cancel()
        # Blank lines begin no request, but they too have ended uvicorn's own wait.
        is_due = self._is_due or self._pending_bytes
        self._timer = self.loop.call_later(SILENT_SECONDS, self._close_if_idle) if is_due else None

    def _close_if_idle(self) -> None:
        if self._is_due or self.cycle.response_complete:
            self.transport.close()

    def _refuse(self, status: str, detail: str) -> None:
        body = json.dumps({"detail": detail})
        self.transport.write(
            f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()
        )
        self.transport.close()
