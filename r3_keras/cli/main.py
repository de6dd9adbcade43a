"""The `r3` command."""

from collections.abc import Sequence

from r3_keras.cli import (
    ablate,
    evaluate,
    explain,
    export,
    info,
    inspect,
    predict,
    recommend,
    shell,
    similar,
    train,
    update,
)

_MODULES = (
    inspect,
    train,
    evaluate,
    predict,
    recommend,
    similar,
    update,
    explain,
    ablate,
    export,
    info,
)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `r3`, and returns its exit status."""
    commands = {m.__name__.rpartition(".")[2]: (m.add_arguments, m.run) for m in _MODULES}
    return shell.run("r3", "Stars and lists: train on reviews, serve from IDs.", commands, argv)
