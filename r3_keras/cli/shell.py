"""What both commands share: parsing, logging, and turning failures into one line."""

import argparse
import atexit
import gc
import logging as standard_logging
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from absl import logging
from absl.flags import argparse_flags

import r3_keras
from r3_keras import errors

Arguments = argparse.Namespace
# Keywords for a function of the API.
Settings = dict[str, Any]
# Adds a subcommand's arguments; and runs it. The latter's docstring is the subcommand's help.
Command = tuple[Callable[[argparse.ArgumentParser], None], Callable[[Arguments], None]]


class _Parser(argparse_flags.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # With abbreviations, --see would pass for --seed.
        super().__init__(inherited_absl_flags=None, allow_abbrev=False, **settings)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Optional files may follow the flags, where argparse has already settled on none."""
        found, rest = super().parse_known_args(args, namespace)
        if getattr(found, "files", None) == [] and not any(word[:1] == "-" for word in rest):
            found.files, rest = rest, []
        return found, rest

    def error(self, message: str) -> NoReturn:
        raise errors.InputError(f"{message}. See `{self.prog} --help`.")


class _Handler(standard_logging.Handler):
    def emit(self, record: standard_logging.LogRecord) -> None:
        bars = sys.modules.get("tqdm")  # Its `write` keeps a line clear of any progress bar.
        (bars.tqdm.write if bars else print)(self.format(record), file=sys.stderr)


def _log_to_stderr(quiet: bool) -> None:
    handler = _Handler()
    handler.addFilter(lambda record: "site-packages/tensorflow" not in record.pathname)
    logger = logging.get_absl_logger()
    logger.handlers, logger.propagate = [handler], False
    warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
    logger.setLevel(standard_logging.WARNING if quiet else standard_logging.INFO)


def _one_text_column_each(words: Sequence[str]) -> list[str]:
    """Repeats --text-column before each further name. A path that follows it is not a name."""
    spelled: list[str] = []
    for word in words:
        if spelled[-2:-1] == ["--text-column"] and word[:1] != "-" and not os.path.exists(word):  # noqa: PTH110
            spelled.append("--text-column")
        spelled.append(word)
    return spelled


def run(name: str, about: str, commands: Mapping[str, Command], argv: Sequence[str] | None) -> int:
    """Runs one subcommand, and returns the exit status: 2 for bad input, 1 for other failures."""
    parser = _Parser(prog=name, description=about)
    parser.add_argument("--version", action="version", version=f"{name} {r3_keras.__version__}")
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command, (add_arguments, action) in commands.items():
        own = choices.add_parser(command, help=action.__doc__, description=action.__doc__)
        add_arguments(own)
        own.add_argument("--quiet", action="store_true", help="log warnings only")
    atexit.register(gc.freeze)  # Spares a last scan of TensorFlow's objects, which takes a second.
    if threading.current_thread() is threading.main_thread():
        # Unwinding removes scratch files, which the signal's default action would leave.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        arguments = parser.parse_args(_one_text_column_each(sys.argv[1:] if argv is None else argv))
        _log_to_stderr(arguments.quiet)
        commands[arguments.command][1](arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print(f"{name}: interrupted; the same command resumes.", file=sys.stderr)
        return 128 + signal.SIGINT
    except (errors.R3Error, OSError) as error:
        print(f"{name}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        is_bad_path = isinstance(
            error, FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError
        )
        return 2 if isinstance(error, errors.InputError) or is_bad_path else 1
    except Exception as error:
        # DuckDB, TensorFlow and JAX each have a way of their own to say it.
        words = f"{type(error).__name__} {str(error)[:20]}"
        if not re.search("MemoryError|OutOfMemory|ResourceExhausted|RESOURCE_EXHAUSTED", words):
            raise
        print(
            f"{name}: out of memory; free some, or use fewer rows or a larger machine.",
            file=sys.stderr,
        )
        return 1
    return 0


def given(arguments: Arguments, *names: str) -> Settings:
    """The named arguments that the user set."""
    values = {name: getattr(arguments, name, None) for name in names}
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }
