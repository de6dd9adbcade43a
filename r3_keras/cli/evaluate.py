"""`r3 evaluate`."""

import argparse
import json

import r3_keras
from r3_keras import errors
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_folder(parser)
    flags.add_files(parser)
    parser.add_argument("-k", type=int, default=10, help="list length for hit rate and NDCG")
    parser.add_argument(
        "--against", metavar="OLD", help="a model to compare with; exits 1 if DIR is clearly worse"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: shell.Arguments) -> None:
    """Score a model on held-out rows."""
    model = r3_keras.load(arguments.model)
    old = None if arguments.against is None else r3_keras.load(arguments.against)
    result = r3_keras.evaluate(
        model, arguments.files, k=arguments.k, against=old, **flags.reading(arguments)
    )
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        _print(result, arguments)
    if old and result["against"]["is_worse"]:
        raise errors.R3Error(f"{arguments.model} is clearly worse than {arguments.against}.")


def _print(result: shell.Settings, arguments: shell.Arguments) -> None:
    print(
        f"{result['rows']:,} rows; {result['unknown_users']:,} by an unknown user, "
        f"{result['unknown_items']:,} of an unknown item"
    )
    if count := result.get("rows_in_model"):
        print(
            f"{count:,} rows are already in the model. They flatter its ratings, and the lists' "
            "figures leave them out; evaluate on rows that it has not seen."
        )
    if result.get("rows_again") and not result["lists_again"]:
        print(
            f"{result['rows_again']:,} rows are of an item that the user has had. This model "
            "hides those, so the lists' figures leave them out."
        )
    labels = {
        "rmse": "RMSE",
        "mae": "MAE",
        "hit_rate": f"Hit rate@{arguments.k}",
        "ndcg": f"NDCG@{arguments.k}",
        "ndcg_liked": "NDCG, liked",
        "ndcg_new": "NDCG, new",
        "ndcg_again": "NDCG, again",
        "coverage": "Coverage",
    }
    for key in (key for key in labels if key in result):
        (_, ours), *others = result[key].items()
        theirs = ", ".join(f"{name.replace('_', ' ')} {value:.4f}" for name, value in others)
        print(f"{labels[key]:<12} {ours:.4f}  ({theirs})")
    if against := result.get("against"):
        print(f"Against {arguments.against}, on the {against['rows']:,} rows that are new to both:")
        line = (
            "{new:.4f} against {old:.4f}: {difference:+.4f}, 95% interval {low:+.4f} to {high:+.4f}"
        )
        for key in (key for key in labels if key in against):
            print(f"{labels[key]:<12} {line.format(**against[key])}")
        for name in against["lost"]:
            print(f"The new model has no {name}, and the old one has.")
