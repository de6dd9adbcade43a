"""`r3 serve`."""

import argparse
import os

from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs R3_TOKEN set")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument(
        "--workers", type=int, default=1, metavar="N", help="processes (default: 1)"
    )


def run(arguments: shell.Arguments) -> None:
    """Serve a model over HTTP, and switch to each new one that is saved in its folder."""
    # One list is too little work to share out, and BLAS's idle threads would take a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from r3_keras.web import server

    server.run(arguments.model, **shell.given(arguments, "host", "port", "workers"))
