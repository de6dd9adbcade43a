"""The `r3-paper` command: the paper's tables, the demo and the benchmarks."""

import argparse
import pathlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from absl import logging

from experiments import paper
from r3_keras import errors
from r3_keras.cli import flags, shell
from r3_keras.storage import files

if TYPE_CHECKING:
    from experiments import methods, subjects
    from r3_keras.evaluation import reports


def _path(given: str) -> str:
    """Expands ~, which the shell leaves alone in make's variables."""
    return str(pathlib.Path(given).expanduser()) if given.startswith("~/") else given


def _add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--results",
        default="results",
        metavar="DIR",
        type=_path,
        help="where tables and records go",
    )
    flags.add_device(parser)


def _add_data(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--category", help="an Amazon 2018 category (default: the paper's three)")
    which.add_argument(
        "--data", metavar="FILE", type=_path, help="any review file, in place of a category"
    )
    parser.add_argument(
        "--test",
        metavar="FILE",
        type=_path,
        help="test ratings for --data (default: each user's last)",
    )
    parser.add_argument(
        "--validation", metavar="FILE", type=_path, help="validation ratings for --data"
    )
    parser.add_argument(
        "--split",
        help="last (default), random or future; for lists also order, new, cart, click",
    )
    parser.add_argument("--source", help="5-core (default) or full")
    parser.add_argument("--base-url", metavar="URL", help="where the categories are published")
    parser.add_argument("--since", metavar="DATE", help="the first day (2013-01-01 for a category)")
    parser.add_argument(
        "--core", type=int, metavar="K", help="least ratings of an ID (5 for a category)"
    )
    parser.add_argument("--single-pass", action="store_true", help="apply --core once")
    parser.add_argument("--keep-repeats", action="store_true", help="as the paper did; they leak")
    flags.add_reading(parser)


def _add_table3(parser: argparse.ArgumentParser) -> None:
    _add_data(parser)
    _add_results(parser)
    parser.add_argument(
        "--vectors",
        type=_path,
        help="google-news (the paper's categories), train (others) or a file",
    )


def _add_contest(parser: argparse.ArgumentParser, names: str) -> None:
    parser.add_argument("--methods", help=f"some of {names}, and your own as module:Class")
    parser.add_argument("--reference", metavar="METHOD", help="what the intervals are against")
    parser.add_argument("--seeds", type=int, metavar="N", help="how many seeds (default: 3)")
    parser.add_argument("--budget", help="quick, default or full")


def _add_peers_of_lists(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--items", metavar="FILE", type=_path, help="a catalogue for --data")
    parser.add_argument(
        "--sasrec-python", metavar="FILE", type=_path, help="a Python with RecTools"
    )


def _add_ranking(parser: argparse.ArgumentParser) -> None:
    _add_data(parser)
    _add_results(parser)
    _add_contest(parser, "popular,recent,own,tifu,pairs,pctm,ease,ease-fading,ials,sasrec,r3")
    _add_peers_of_lists(parser)
    parser.add_argument("--ordered", action="store_true", help="the rows' order is the sequence")
    parser.add_argument("--k", type=int, default=10, help="the length of a list")


def _add_table2(parser: argparse.ArgumentParser) -> None:
    _add_table3(parser)
    _add_contest(parser, "stats,offsets,pmf,hft,deepconn,r3-no-text,r3,r3-plus")
    parser.add_argument("--metric", default="rmse", help="rmse (default), mse or mae")
    parser.add_argument(
        "--hft-program", metavar="FILE", type=_path, help="your build of the published HFT"
    )
    parser.add_argument(
        "--deepconn-dir", metavar="DIR", type=_path, help="your copy of the published DeepCoNN"
    )
    parser.add_argument(
        "--deepconn-python", metavar="FILE", type=_path, help="a Python 2.7 with TensorFlow 0.12"
    )


def _add_bench(parser: argparse.ArgumentParser) -> None:
    _add_results(parser)
    parser.add_argument(
        "--only", help="benchmarks, separated by commas (default: all on generated data)"
    )
    parser.add_argument(
        "--size", choices=("small", "large", "both"), default="both", help="of generated inputs"
    )
    parser.add_argument(
        "--data", metavar="FILE", type=_path, help="real reviews, for the benchmarks that take them"
    )
    parser.add_argument("--test", metavar="FILE", type=_path, help="test ratings for --data")
    _add_peers_of_lists(parser)
    parser.add_argument("--encoder", metavar="MODULE:NAME", help="a function from texts to vectors")
    parser.add_argument(
        "--hft-program", metavar="FILE", type=_path, help="your build of the published HFT"
    )


def _subjects(arguments: shell.Arguments) -> list[subjects.Subject]:
    from data_prep import categories
    from experiments import subjects

    protocol = shell.given(arguments, "since", "core", "single_pass", "keep_repeats", "split")
    where, reading = shell.given(arguments, "source", "base_url"), flags.reading(arguments)
    if misplaced := (
        where if arguments.data else reading | shell.given(arguments, "test", "validation")
    ):
        flag = "--" + next(iter(misplaced)).replace("_", "-")
        raise errors.InputError(
            f"{flag} goes with {'--category' if arguments.data else '--data'}; drop it."
        )
    if arguments.data:
        paths = arguments.data, arguments.test, arguments.validation
        if all(paths) and arguments.split:
            raise errors.InputError("With --test and --validation, --split has nothing to cut.")
        return [subjects.of_file(*paths, reading, **protocol)]
    names = [arguments.category] if arguments.category else paper.CATEGORIES
    return [subjects.of_category(categories.Download(name, **where), **protocol) for name in names]


def _folder(arguments: shell.Arguments, chosen: Sequence[subjects.Subject]) -> pathlib.Path:
    from experiments import details

    name = details.file_name(chosen[0].name) if len(chosen) == 1 else "paper"
    return pathlib.Path(arguments.results, "tables", name)


def _publish(table: reports.Table, stem: pathlib.Path, *, csv: bool = True) -> None:
    formats = {".md": table.markdown(), ".tex": table.latex(f"{stem.parent.name}-{stem.name}")} | (
        {".csv": table.csv()} if csv else {}
    )
    for ending, text in formats.items():
        files.write_text(stem.with_name(stem.name + ending), text)
    print(table.text(), flush=True)
    logging.info("Saved %s.*", stem)


def _choice(arguments: shell.Arguments, *more: str) -> dict[str, Any]:
    """The settings of a `methods.Chosen`. Only the user's own names keep their case."""

    def spelled(name: str) -> str:
        return name if ":" in name else name.lower().replace("r3+", "r3-plus")

    settings = shell.given(arguments, "budget", "seeds", *more)
    if arguments.methods:
        settings["names"] = [spelled(name) for name in arguments.methods.replace(",", " ").split()]
    return settings | ({"reference": spelled(arguments.reference)} if arguments.reference else {})


def _table2(
    arguments: shell.Arguments,
    chosen: Sequence[subjects.Subject],
    choice: methods.Choice,
    vectors: str | None = None,
    metric: str = "rmse",
) -> None:
    from experiments import table2

    records = pathlib.Path(arguments.results, "records")
    results = table2.measure(chosen, choice, vectors=vectors, folder=records, metric=metric)
    unusual = [word for word in (chosen[0].protocol.split, metric) if word not in ("last", "rmse")]
    stem = _folder(arguments, chosen) / "-".join(["table2", *unusual])
    table2.save_details(results, chosen, stem)
    _publish(table2.table(results, chosen, choice), stem, csv=False)


def data(arguments: shell.Arguments) -> None:
    """Download and split a category, and print Table 1."""
    from experiments import table1

    print(table1.make(_subjects(arguments)).text())


def accuracy(arguments: shell.Arguments) -> None:
    """Tune and score every method: Table 2."""
    from experiments import methods

    flags.select_device(arguments)
    choice = methods.Choice(**_choice(arguments, "hft_program", "deepconn_dir", "deepconn_python"))
    _table2(arguments, _subjects(arguments), choice, arguments.vectors, arguments.metric)


def lists(arguments: shell.Arguments) -> None:
    """Tune and score every method for lists."""
    from data_prep import protocols
    from experiments import rankers, ranking

    flags.select_device(arguments)
    choice = rankers.Choice(**_choice(arguments, "items", "sasrec_python"))
    asked = {name: getattr(arguments, name) for name in ("split", "ordered", "k")}
    if arguments.split not in protocols.SPLITS:  # Only the lists have the others.
        arguments.split = None
    for subject in _subjects(arguments):
        records = pathlib.Path(arguments.results, "records")
        for split, result in ranking.measure(subject, choice, folder=records, **asked):
            name = f"ranking-{split}" + "-fields" * bool(choice.items)
            name += f"-at-{arguments.k}" * (arguments.k != 10)
            ranking.save_details([result], stem := _folder(arguments, [subject]) / name)
            _publish(ranking.table(result, choice), stem, csv=False)


def speed(arguments: shell.Arguments) -> None:
    """Time R3 and DeepCoNN: Table 3."""
    from experiments import table3

    flags.select_device(arguments)
    chosen = _subjects(arguments)
    _publish(table3.make(chosen, arguments.vectors), _folder(arguments, chosen) / "table3")


def demo(arguments: shell.Arguments) -> None:
    """Print Tables 1 to 3, and a few lists, for small generated samples."""
    from experiments import methods, showcase, subjects, table1, table3

    flags.select_device(arguments)
    chosen = [subjects.generated()]
    print(
        "These reviews are generated, with a planted text signal. They say nothing of real data.\n"
    )
    _publish(table1.make(chosen), _folder(arguments, chosen) / "table1")
    _table2(arguments, chosen, methods.Choice(budget="quick", seeds=2))
    _publish(table3.make(chosen, None), _folder(arguments, chosen) / "table3")
    print(showcase.lists().text())


def bench(arguments: shell.Arguments) -> None:
    """Time each feature beside its baseline."""
    from experiments.bench import suite

    flags.select_device(arguments)
    for name, table in suite.run(
        **shell.given(
            arguments,
            "only",
            "size",
            "data",
            "test",
            "hft_program",
            "items",
            "sasrec_python",
            "encoder",
        )
    ):
        _publish(table, pathlib.Path(arguments.results, "bench", name))


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `r3-paper`, and returns its exit status."""
    commands: dict[str, shell.Command] = {
        "data": (_add_data, data),
        "table2": (_add_table2, accuracy),
        "ranking": (_add_ranking, lists),
        "table3": (_add_table3, speed),
        "demo": (_add_results, demo),
        "bench": (_add_bench, bench),
    }
    return shell.run("r3-paper", "Reproduce the tables of the R3 paper.", commands, argv)
