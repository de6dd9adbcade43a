"""`r3 recommend`."""

import argparse

import r3_keras
from r3_keras.cli import flags, lists, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    who = parser.add_mutually_exclusive_group()
    who.add_argument(
        "--user",
        nargs="+",
        action="extend",
        metavar="ID",
        help="user IDs; write --user=-x for one that starts with -",
    )
    who.add_argument("--users", metavar="FILE", help="one ID a line, or a table with a user column")
    who.add_argument("--all", action="store_true", help="every user that the model knows")
    lists.add_session(parser)
    parser.add_argument("--by", choices=("next", "rating"), help="the order (default: next)")
    parser.add_argument(
        "--only", choices=("new", "again"), help="items that the user has not had, or has"
    )
    lists.add_filters(parser)
    parser.add_argument(
        "--include-rated", action="store_true", help="allow the user's own items in any case"
    )
    parser.add_argument("--flag-unknown", action="store_true", help="add a known_user column")


def run(arguments: shell.Arguments) -> None:
    """List what each user will want next, as CSV."""
    import pyarrow as pa

    from r3_keras.data import columnar
    from r3_keras.model.options import ListOptions
    from r3_keras.reading import cells, id_lists

    model = r3_keras.load(arguments.model)
    has_users = arguments.all or arguments.users or arguments.user
    if arguments.all:
        users = columnar.id_strings(model.users)
    elif arguments.users:
        users = id_lists.read(arguments.users, "user")
    else:
        users = cells.strings(pa.array(arguments.user or [""]))
    rows = model.users.rows(columnar.id_keys(users))
    options = shell.given(arguments, "at", "only", "include_rated")
    options |= lists.filters(arguments, model)
    for name, items in shell.given(arguments, "after", "cart").items():
        options[name] = [items] * len(rows)
        is_known = model.knows(items=items)[1]
        lists.name_unknown(
            pa.array(items).filter(~is_known), f"item(s) of --{name} are passed over"
        )
    if has_users:
        lists.name_unknown(users.filter(rows < 0), "user(s) are treated as new visitors")
    header = ["user", "rank", "item", "prediction"] + ["known_user"] * arguments.flag_unknown
    chosen = ListOptions(**options)
    requests, page = chosen.requests(model, rows), chosen.page(model, arguments.k)
    blocks = model.recommend_blocks(requests, page, arguments.by)
    is_known_user = rows >= 0 if arguments.flag_unknown else None
    lists.write(header, users, model, blocks, arguments, is_known_user)
