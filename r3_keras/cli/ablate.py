"""`r3 ablate`."""

import argparse

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_files(parser)
    parser.add_argument("--test", metavar="FILE", help="test ratings (default: each user's last)")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="fits of each kind")
    parser.add_argument(
        "--plot", default="ablation.png", metavar="FILE", help="default: ablation.png"
    )
    flags.add_model_settings(parser)


def run(arguments: shell.Arguments) -> None:
    """Tell whether reviews and fields help on your data."""
    from r3_keras.evaluation import plots

    plots.check_path(arguments.plot)
    result = r3_keras.ablate(
        arguments.files, arguments.test, seeds=arguments.seeds, **flags.model_settings(arguments)
    )
    for table in result.tables():
        print(table.text())
    print(result.verdict)
    result.plot(arguments.plot)
    print(f"Saved {arguments.plot}")
