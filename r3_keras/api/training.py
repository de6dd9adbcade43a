"""Training on a user's own reviews: read, hold out, fit each model, and put the parts together."""

import dataclasses
import importlib
from typing import Any

from r3_keras import errors
from r3_keras.api.dataset import Dataset
from r3_keras.api.plan import Plan
from r3_keras.api.presets import RatingSettings
from r3_keras.data import factors, facts
from r3_keras.data.events import Events
from r3_keras.data.history import History
from r3_keras.data.keywords import Keywords
from r3_keras.lists.method import FittedLists
from r3_keras.model.model import Model
from r3_keras.model.parts import Parts
from r3_keras.numerics import parallel
from r3_keras.paper.method import FittedNetwork
from r3_keras.paper.variants.predictor import NetworkPredictor
from r3_keras.ratings.method import FittedPlus
from r3_keras.ratings.part import RatingsPart
from r3_keras.reading import options, sources
from r3_keras.storage import checkpoints, files, folder
from r3_keras.storage.folder import InCatalogueFile, InHistoryFile, InListsFile, InTextFile
from r3_keras.text import corpus, keywords

# A newer export may drop old rows, but seldom half of them.
_MIN_SHARE_OF_ROWS = 0.5


def train(
    reviews: sources.Source,
    *,
    items: sources.Source | None = None,
    complete: bool = False,
    validation: sources.Source | None = None,
    out: files.Path | None = None,
    force: bool = False,
    preset: str | RatingSettings = "plus",
    text: str = "real",
    seed: int = 0,
    **settings: Any,
) -> Model:
    """Trains a model of the ratings and one of the lists, each judged on held-out rows.

    Args:
        reviews: Columns user and item, and optionally rating, time and text.
        items: A catalogue: an item column, and any others.
        complete: Whether `items` has all that is on sale. Other items are then never listed.
        validation: Your own held-out rows. They make the choices, and stay out of the model.
        out: A folder to save to. If its model has over twice as many rows, as after an export
            that was cut off, training does not start.
        force: Replaces such a model all the same.
        preset: The ratings' model: "plus", "paper", or settings of your own from `R3`.
        text: "real", "shuffled" or "none".
        seed: The same seed gives the same model on a CPU.
        **settings: Changes to the preset, the keywords of `Plan.of`, and the reader's `Options`.

    Raises:
        InputError: The reviews or a setting cannot be used.
        TrainingError: Training diverged.
    """
    reading, others = options.split_off(settings)
    plan = Plan.of(preset, **others)
    if out is not None:
        folder.check_target(out)
    dataset = Dataset.read(
        plan, reviews, items=items, complete=complete, validation=validation, **reading
    )
    if out is not None and not force:
        _refuse_a_stump(len(dataset.log), out)
    model = carry_out(plan, dataset, text=text, seed=seed)
    if out is not None and is_chief(distribute=bool(others.get("distribute"))):
        model.save(out)
    return model


def is_chief(*, distribute: bool) -> bool:
    """Whether this process is the one that saves and reports."""
    if not distribute:
        return True
    from r3_keras.network import devices  # It loads Keras.

    return devices.is_chief(distribute=True)


def _refuse_a_stump(rows: int, out: files.Path) -> None:
    earlier = folder.info(out).get("data", {}).get("rows", 0)
    if rows < _MIN_SHARE_OF_ROWS * earlier:
        raise errors.InputError(
            f"There are {rows:,} rows, and the model in {out} has {earlier:,}. Check that the "
            "export is whole; to replace that model all the same, pass --force."
        )


def carry_out(plan: Plan, dataset: Dataset, *, text: str, seed: int) -> Model:
    """Fits each model of the plan to its own hold-out."""
    errors.at_least(0, seed=seed)
    dataset, holdouts = dataset.with_text(text, seed), {}
    if plan.ratings and len(dataset.log.rated()):
        holdouts["ratings"] = dataset.for_ratings()
    if plan.lists:
        holdouts["lists"] = dataset.for_lists()
    holdouts = dict(zip(holdouts, corpus.share(*holdouts.values()), strict=True))

    if plan.lists and dataset.log.texts is not None:
        _encode_text_and_load_keras(holdouts["lists"].final)

    ratings, lists, words = None, None, None
    with checkpoints.until_done():
        if plan.ratings and "ratings" in holdouts:
            ratings = plan.ratings.fit(holdouts.pop("ratings"), seed=seed)
        if plan.lists:
            words = keywords.of(holdouts["lists"].final)  # The fit frees the tokens.
            lists = plan.lists.fit(holdouts.pop("lists"), seed=seed)
    return assemble(dataset, ratings, lists, words, text=text, seed=seed)


def _encode_text_and_load_keras(events: Events) -> None:
    """Both at once, since the import takes seconds on one core. The corpus keeps the vectors."""

    def encode() -> None:  # It must log nothing, since the import holds back standard error.
        if text := corpus.of(events):
            text.review_vectors(None)

    parallel.both(encode, lambda: importlib.import_module("r3_keras.network"))


def assemble(
    dataset: Dataset,
    ratings: FittedPlus | FittedNetwork | None,
    lists: FittedLists | None,
    words: Keywords | None,
    *,
    text: str = "real",
    seed: int,
) -> Model:
    """One model of whatever was fitted, with the log and the catalogue."""
    parts = dataclasses.replace(
        _parts_of(ratings),
        lists=InListsFile(lists.part if lists else None),
        history=InHistoryFile(History.of(dataset.log, dataset.schema.ordered)),
        catalogue=InCatalogueFile(dataset.catalogue),
        keywords=InTextFile(words),
    )
    about = facts.Facts(seed=seed, device=lists.facts.device if lists else "")
    about = dataclasses.replace(
        ratings.facts if ratings else about,
        served_by="Keras" if parts.unfolded else "NumPy",
        data=facts.DataFacts.of(dataset.log, ratings.predictor.scale if ratings else None),
        text=text,
        lists=lists.facts if lists else None,
    )
    log = dataset.log
    return Model(users=log.users, items=log.items, schema=dataset.schema, facts=about, parts=parts)


def _parts_of(ratings: FittedPlus | FittedNetwork | None) -> Parts:
    if ratings is None:
        return Parts()
    if isinstance(ratings, FittedPlus):
        return Parts(ratings=ratings.part)
    predictor = ratings.predictor
    return Parts(
        ratings=RatingsPart(predictor) if isinstance(predictor, factors.FactorModel) else None,
        unfolded=predictor if isinstance(predictor, NetworkPredictor) else None,
        attention=InTextFile(ratings.attention),
        topics=InTextFile(ratings.topics),
    )
