"""Starts the service, in one process or several."""

import contextlib
import os
import socket

import uvicorn
from absl import logging

from r3_keras import errors
from r3_keras.storage import files
from r3_keras.web import guard, watcher


def run(folder: str, *, host: str, port: int, workers: int) -> None:
    """Serves until SIGTERM or Ctrl-C, and then finishes the open requests."""
    errors.at_least(1, workers=workers)
    if not 0 <= port < 2**16:
        raise errors.InputError(f"port must be from 0 to 65535, got {port}.")
    if not guard.is_loopback(host) and not os.environ.get(guard.TOKEN, "").strip():
        raise errors.InputError(
            f"Lists reveal what people bought, so serving on {errors.quote(host)} needs a bearer "
            f"token; set {guard.TOKEN}, or serve on 127.0.0.1."
        )
    watcher.Watcher(folder)  # A bad folder, or a port in use, fails here in one line.
    with socket.create_server(
        (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    ) as probe:
        port = probe.getsockname()[1]
    logging.info("Serving %s at http://%s:%d/", folder, f"[{host}]" if ":" in host else host, port)
    with files.scratch() if workers > 1 else contextlib.nullcontext() as counters:
        # Workers are new processes, and learn what to serve from their environment.
        os.environ |= {"R3_SERVE_FOLDER": folder, "R3_SERVE_HOST": host}
        os.environ |= {"PROMETHEUS_MULTIPROC_DIR": str(counters)} if counters else {}
        uvicorn.run(
            "r3_keras.web.routes:from_environment",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,  # Its lines would hold user IDs.
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=30,
        )
