"""`r3 inspect`."""

import argparse
import json

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_files(parser)
    flags.add_items(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: shell.Arguments) -> None:
    """Show how a review file is read."""
    import numpy as np

    from r3_keras.evaluation import reports

    facts = r3_keras.inspect(arguments.files, items=arguments.items, **flags.reading(arguments))
    if arguments.json:
        print(json.dumps(facts, indent=2))
        return
    lines = {f"{role} column": name for role, name in facts["columns"].items()}
    lines |= {
        key: f"{facts[key]:,}"
        for key in ("rows", "users", "items", "rows_with_rating", "rows_with_text")
    }
    lines |= {f"skipped: {reason}": f"{count:,}" for reason, count in facts["skipped_rows"].items()}
    lines |= {f"encoding of {name}": encoding for name, encoding in facts["encodings"].items()}
    lines |= {key: f"{facts[key]:,}" for key in ("orders", "rows_by_visitors") if facts[key]}
    for name, kind in facts["kinds"].items():
        lines[f"kind {name}"] = "{rows:,} rows, used as: {use}".format(**kind)
    if facts["mean_rating"] is not None:
        lines["mean rating"] = f"{facts['mean_rating']:.4f}"
    lines |= {"sparsity": f"{facts['density']:.4%} of user-item pairs are rated"}
    for key in (key for key in ("first_time", "last_time") if facts[key] is not None):
        lines[key] = f"{np.datetime64(facts[key], 's')} UTC"
    lines |= {key: f"{count:,}" for key, count in facts["leaks"].items()}
    peak = max(facts["histogram"].values(), default=0)
    for value, count in facts["histogram"].items():
        lines[f"rated {value}"] = f"{count:<11,}{'#' * round(30 * count / peak)}"
    if fields := facts.get("catalogue"):
        lines["catalogue"] = "{items:,} items; {joined:,} join, {new:,} are new".format(**fields)
        lines["catalogue ID column"] = fields["id_column"]
        lines |= {f"field {name}": kind for name, kind in fields["columns"].items()}
    for name, value in lines.items():
        label = name if " " in name else name.replace("_", " ")
        print(reports.printable(f"{label:<26} {value}"))
