"""Starts the service, in one process or several."""

import contextlib
import functools
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable

import fastapi
import uvicorn
from absl import logging

from r3_keras import errors
from r3_keras.storage import files
from r3_keras.web import app, connections, guard, watcher

_RETRY_SECONDS = 1.0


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
            "r3_keras.web.server:for_worker",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,  # Its lines would hold user IDs.
            log_level="warning",
            http=connections.Connection,
            proxy_headers=False,  # Nothing reads the client's address.
            ws="none",
            timeout_graceful_shutdown=30,
        )


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    """A worker that outlived a killed parent would keep the port."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _when_sound(create: Callable[[], fastapi.FastAPI]) -> fastapi.FastAPI:
    """Waits for a folder that can be served. The other workers answer meanwhile."""
    # uvicorn's own handlers only set a flag, which nothing reads until the service runs.
    handlers = {n: signal.signal(n, signal.SIG_DFL) for n in (signal.SIGTERM, signal.SIGINT)}
    said = None
    try:
        while True:
            try:
                return create()
            except (errors.R3Error, OSError) as error:
                if said != (said := str(error)):
                    print(f"A worker waits for a sound model: {said}", file=sys.stderr)
                time.sleep(_RETRY_SECONDS)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def for_worker() -> fastapi.FastAPI:
    """The service that `run` asks each worker for."""
    create = functools.partial(
        app.create,
        os.environ["R3_SERVE_FOLDER"],
        host=os.environ["R3_SERVE_HOST"],
        token=os.environ.get(guard.TOKEN, ""),
    )
    if (parent := multiprocessing.parent_process()) is None:
        return create()
    threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
    return _when_sound(create)
