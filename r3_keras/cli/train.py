"""`r3 train`."""

import argparse

import r3_keras
from r3_keras.cli import flags, shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_files(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="the model folder to write")
    parser.add_argument(
        "--force", action="store_true", help="replace a model that has far more rows"
    )
    parser.add_argument(
        "--validation", metavar="FILE", help="your own held-out rows, which are not trained on"
    )
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same model")
    parser.add_argument(
        "--text", choices=("real", "shuffled", "none"), default="real", help="the text to train on"
    )
    parser.add_argument(
        "--distribute", action="store_true", help="use all local GPUs, or the hosts of TF_CONFIG"
    )
    flags.add_model_settings(parser)
    flags.add_complete(parser)


def run(arguments: shell.Arguments) -> None:
    """Train a model on a review file."""
    from r3_keras.api import training

    settings = flags.model_settings(arguments) | shell.given(
        arguments, "seed", "text", "distribute", "validation", "complete", "out", "force"
    )
    model = r3_keras.train(arguments.files, **settings)
    if not training.is_chief(distribute=arguments.distribute):
        return
    info, rmse, lists = model.info, model.facts.validation.rmse, model.facts.lists
    facts = ["{rows:,} rows, {users:,} users, {items:,} items".format(**info["data"])]
    if model.ratings:
        facts.append("too few to validate on" if rmse is None else f"validation RMSE {rmse:.4f}")
        facts += [info[key] for key in ("word_vectors", "device") if key in info]
    print(f"Saved {arguments.out}: {'; '.join(facts)}")
    if lists:
        quality = f"validation NDCG@10 {lists.validation_ndcg or 0:.4f}"
        plain = "by plain counts, since the held-out rows show nothing better"
        own = "are listed, since people come back for them" if lists.lists_again else "are hidden"
        print(f"Lists: {quality if lists.is_personal else plain}; own items {own}; {lists.device}")
