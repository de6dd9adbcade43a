"""Arguments that several subcommands take."""

import argparse

from r3_keras.cli import shell

_ROLES = ("user", "item", "rating", "time", "order", "session", "quantity", "kind", "text")
_MODEL_SETTINGS = {
    "rank": (int, "the number of factors (default: 8)"),
    "scorer": (str, "dot, outer or mlp"),
    "vectors": (str, "the paper's word vectors: train (default), google-news or a word2vec file"),
    "l2": (float, "the L2, where Adam trains the vectors (default: tuned)"),
    "learning_rate": (float, "Adam's learning rate"),
    "batch_size": (int, "rows in one of Adam's steps"),
    "epochs": (int, "the most epochs"),
}


def add_model_folder(parser: argparse.ArgumentParser) -> None:
    """The first argument of every subcommand that uses a trained model."""
    parser.add_argument("model", metavar="DIR", help="a model folder")


def add_files(parser: argparse.ArgumentParser, name: str = "FILE") -> None:
    """Input files, and how to read them."""
    parser.add_argument("files", nargs="+", metavar=name, help="files, or a folder of parts")
    add_reading(parser)


def add_reading(parser: argparse.ArgumentParser) -> None:
    """The reader's settings."""
    group = parser.add_argument_group("reading files")
    for role in _ROLES[:-1]:
        group.add_argument(f"--{role}-column", metavar="NAME", help=f"the {role} column")
    group.add_argument(
        "--text-column", action="append", metavar="NAME…", help="text columns to join"
    )
    group.add_argument(
        "--kinds",
        metavar="KIND=USE,…",
        help="purchase, cart, view, return, removal, dislike or ignore",
    )
    group.add_argument("--allow-future", action="store_true", help="take times later than tomorrow")
    group.add_argument("--encoding", metavar="NAME", help="of a text file, such as cp1250")
    group.add_argument(
        "--unrated", type=float, metavar="VALUE", help='the rating that means "none"'
    )
    group.add_argument("--columns", metavar="A,B,…", help="names for a file with no header")
    group.add_argument("--date-order", choices=("day-first", "month-first"), help="for 01/02/2024")
    group.add_argument(
        "--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="of the ratings"
    )
    group.add_argument("--skip-bad-rows", action="store_true", help="skip and count bad rows")


def reading(arguments: shell.Arguments) -> shell.Settings:
    """The reader's settings that were given."""
    names = [f"{role}_column" for role in _ROLES]
    return shell.given(
        arguments,
        *names,
        "kinds",
        "allow_future",
        "columns",
        "date_order",
        "scale",
        "encoding",
        "unrated",
        "skip_bad_rows",
        *("items_id_column", "items_columns", "items_encoding"),
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    """Where Keras runs."""
    parser.add_argument(
        "--device", choices=("auto", "cpu", "gpu"), default="auto", help="auto uses a visible GPU"
    )


def select_device(arguments: shell.Arguments) -> None:
    """Applies `--device`."""
    if arguments.device != "auto":
        from r3_keras.network import devices

        devices.select(arguments.device)


def add_model_settings(parser: argparse.ArgumentParser) -> None:
    """The preset, and changes to it."""
    group = parser.add_argument_group("the model")
    group.add_argument(
        "--preset",
        choices=("plus", "paper"),
        default="plus",
        help="R3+ (default) or the paper's R3",
    )
    for name, (kind, about) in _MODEL_SETTINGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=kind, help=about)
    group.add_argument(
        "--offsets", action=argparse.BooleanOptionalAction, help="Eq. 1's (default: tuned)"
    )
    group.add_argument("--task", choices=("both", "ratings", "lists"), help="default: both")
    group.add_argument("--ordered", action="store_true", help="the rows' order is the sequence")
    add_items(parser)
    add_device(parser)


def add_items(parser: argparse.ArgumentParser) -> None:
    """The catalogue."""
    group = parser.add_argument_group("the catalogue")
    group.add_argument("--items", metavar="FILE", help="an item column and any others")
    group.add_argument("--items-id-column", metavar="NAME", help="default: the one that joins")
    group.add_argument("--items-columns", metavar="A,B,…", help="names, if it has no header")
    group.add_argument("--items-encoding", metavar="NAME", help="such as cp1250")


def add_complete(parser: argparse.ArgumentParser) -> None:
    """Whether the catalogue says what is on sale."""
    parser.add_argument(
        "--complete", action="store_true", help="never list an item that the catalogue lacks"
    )


def model_settings(arguments: shell.Arguments) -> shell.Settings:
    """The model's and the reader's settings that were given."""
    names = "preset", "task", "ordered", "items", "device", *_MODEL_SETTINGS
    offsets = {} if arguments.offsets is None else {"offsets": arguments.offsets}
    return shell.given(arguments, *names) | offsets | reading(arguments)
