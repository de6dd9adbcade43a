"""uvicorn's HTTP connection, with a limit on silence and a clear answer to an overlong request.

It is the one built on h11. That on httptools is faster, but drops the body of a request that offers
an upgrade, as Java's client does by default.
"""

import asyncio
import json

import h11
from uvicorn.protocols.http import h11_impl

from r3_keras.web import guard

# While a request is awaited or is partly sent. Between requests, uvicorn's own limit is shorter.
SILENT_SECONDS = 15.0
# Up to here a request's head is read whole, so that its sender is sure to get the refusal.
MAX_HEAD_BYTES = 1 << 20


class Connection(h11_impl.H11Protocol):
    """One client's connection."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_more()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._await_more()

    def _await_more(self) -> None:
        if self._timer:
            self._timer.cancel()
        is_due = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        self._timer = self.loop.call_later(SILENT_SECONDS, self.transport.close) if is_due else None

    def _unsupported_upgrade_warning(self) -> None:
        """An offer to upgrade is simply declined."""

    def send_400_response(self, msg: str) -> None:
        is_long = len(self.conn.trailing_data[0]) > MAX_HEAD_BYTES
        body = json.dumps({"detail": guard.TOO_LONG if is_long else msg}).encode()
        head = "414 URI Too Long" if is_long else "400 Bad Request"
        self.transport.write(
            f"HTTP/1.1 {head}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            "Connection: close\r\n\r\n".encode()
            + body
        )
        self.transport.close()
