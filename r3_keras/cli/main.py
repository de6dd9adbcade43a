"""The `r3` command."""

from collections.abc import Sequence

from r3_keras.cli import (
    ablate,
    evaluate,
    explain,
    export,
    forget,
    info,
    inspect,
    predict,
    recommend,
    serve,
    shell,
    similar,
    train,
    update,
)

_MODULES = (
    *(inspect, train, evaluate, ablate, predict, recommend, similar, explain),
    *(serve, update, forget, export, info),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `r3`, and returns its exit status."""
    commands = {m.__name__.rpartition(".")[2]: (m.add_arguments, m.run) for m in _MODULES}
    return shell.run("r3", "Stars and lists: train on reviews, serve from IDs.", commands, argv)
