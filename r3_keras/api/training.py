"""Training on a user's own reviews."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.data import catalogue, datasets, facts, repeats, splits
from r3_keras.data import fields as stored_fields
from r3_keras.evaluation import selection
from r3_keras.lists import method as ranking
from r3_keras.model import model
from r3_keras.numerics.arrays import Arrays
from r3_keras.paper import method as paper
from r3_keras.paper.variants import method
from r3_keras.ratings import method as ratings_method
from r3_keras.reading import catalogues, options, reader, sources
from r3_keras.storage import checkpoints
from r3_keras.text import item_terms

TEXTS = ("real", "shuffled", "none")
PRESETS = ("plus", "paper")
TASKS = ("both", "ratings", "lists")
L2_GRID = (30.0, 10.0, 100.0)


def take_reader_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Takes the reader's settings out of `settings`."""
    names = (field.name for field in dataclasses.fields(options.Options))
    return {name: settings.pop(name) for name in names if name in settings}


def with_text(reviews: datasets.Reviews, text: str, seed: int) -> datasets.Reviews:
    """The reviews with their own text, with the texts dealt out among them again, or with none."""
    errors.one_of(TEXTS, text=text)
    if text == "real" or reviews.texts is None:
        return reviews
    reviews = dataclasses.replace(reviews, original_keys=repeats.review_keys(reviews))
    assert reviews.texts is not None
    if text == "none":
        return dataclasses.replace(reviews, texts=None)
    order, written = np.arange(len(reviews)), np.flatnonzero(reviews.text_hashes)
    order[written] = np.random.default_rng(seed).permutation(written)
    return dataclasses.replace(reviews, texts=reviews.texts.take(order))


def _rating_settings(preset: Any, changes: dict[str, Any]) -> list[Any]:
    """The settings to try. A preset's name leaves open the L2, and with it the paper's offsets."""
    if isinstance(preset, str) or not dataclasses.is_dataclass(preset):
        errors.one_of(PRESETS, preset=preset)
        settings = getattr(method.R3, preset)(**changes)
        if not hasattr(settings, "l2") or "l2" in changes:
            return [settings]
        readings = [settings]
        if preset == "paper" and "offsets" not in changes:
            readings.append(method.R3.paper(**changes, offsets=True))
        return [dataclasses.replace(own, l2=l2) for own in readings for l2 in L2_GRID]
    if isinstance(preset, ratings_method.Plus):
        return [method.R3.plus(**vars(preset) | changes)]
    return [method.R3.paper(**vars(preset) | changes) if changes else preset]


@dataclasses.dataclass(frozen=True)
class Plan:
    """What to train.

    Attributes:
        ratings: The rating settings among which the held-out rows choose; none for lists alone.
        lists: The list model's settings, or None for ratings alone.
        is_ordered: Whether the rows' order is the sequence.
    """

    ratings: list[Any]
    lists: Any
    is_ordered: bool

    @classmethod
    def of(
        cls,
        preset: Any,
        *,
        task: str | None = None,
        lists: Any = None,
        ordered: bool = False,
        device: str = "auto",
        distribute: bool = False,
        **changes: Any,
    ) -> Plan:
        """Checks the settings, refuses any that nothing would use, and applies `device`."""
        errors.one_of((None, *TASKS), task=task)
        if "callbacks" in changes:
            raise errors.InputError("train makes several fits; give callbacks to r3_keras.fit.")
        errors.one_of(("auto", "cpu", "gpu"), device=device)
        if distribute:  # XLA does not compile those steps, and oneDNN now and then crashes them.
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
        ratings = _rating_settings(preset, changes)
        is_paper, is_solved = (
            preset == "paper" or type(ratings[0]) is paper.Paper,
            not hasattr(ratings[0], "l2"),
        )
        task = task or ("ratings" if is_paper else "both")
        unused = {
            f"The paper's model has no lists; drop the task {task}.": is_paper
            and task != "ratings",
            f"{next(iter(changes), 'The preset')} is for the ratings; drop it, or train both.": (
                task == "lists" and (changes or preset != "plus")
            ),
            "The lists' settings have no effect on the task ratings.": task == "ratings" and lists,
            "R3+ solves its ratings on one machine's CPU; drop the GPU and --distribute.": (
                task == "ratings" and is_solved and (distribute or device == "gpu")
            ),
        }
        for message, applies in unused.items():
            if applies:
                raise errors.InputError(message)
        if device != "auto" and not (task == "ratings" and is_solved):
            from r3_keras.network import devices

            devices.select(device)
        if task != "ratings":
            lists = lists or ranking.Lists()
            lists = dataclasses.replace(lists, distribute=distribute or lists.distribute)
        if distribute and not is_solved:
            ratings = [dataclasses.replace(settings, distribute=True) for settings in ratings]
        return cls([] if task == "lists" else ratings, lists, ordered)

    def rows_of(self, reviews: datasets.Reviews) -> datasets.Reviews:
        """The latest row of each pair, in order. A constant rating is no rating."""
        rows = splits.for_training(splits.as_sequence(reviews) if self.is_ordered else reviews)
        if merged := len(reviews) - len(rows):
            logging.info("Merged %d repeated rows into the latest of their pair.", merged)
        (low, high), unrated = rows.scale, int(np.isnan(rows.ratings).sum())
        if self.ratings and not low < high:
            found = f"Every rating is {low:g}" if low == high else "No row has a rating"
            if self.lists is None:
                raise errors.InputError(f"{found}, so there are none to predict; train the lists.")
            logging.warning("%s, so only the lists are trained.", found)
        elif self.ratings and unrated:
            use = "count for the lists alone" if self.lists else "are left out"
            logging.warning("%d of %d rows have no rating, and %s.", unrated, len(rows), use)
        if low == high:
            rows = dataclasses.replace(rows, ratings=np.full(len(rows), np.nan))
        return rows if self.lists else rows.rated().compact()

    def read(
        self,
        reviews: sources.Source,
        *,
        items: sources.Source | None = None,
        validation: sources.Source | None = None,
        **reading: Any,
    ) -> tuple[datasets.Reviews, catalogue.Catalogue | None, dict[str, Any]]:
        """The rows, the catalogue and the keywords that `job` and `fit` take."""
        read = reader.read(reviews, **reading)
        low, high = reading.get("scale") or read.scale
        more: dict[str, Any] = {"scale": (float(low), float(high))}
        if validation is not None:
            more["validation"] = reader.read_test(validation, **reading)
        fields = read_catalogue(items, read, reading)
        return self.rows_of(read), fields, more

    def job(
        self,
        rows: datasets.Reviews,
        fields: catalogue.Catalogue | None = None,
        *,
        seed: int,
        text: str = "real",
        scale: tuple[float, float] | None = None,
        validation: datasets.Reviews | None = None,
    ) -> tuple[datasets.Job, Arrays]:
        """Holds out `validation`, or else the last of each user's rows; and encodes the fields."""
        errors.at_least(0, seed=seed)
        rows, content, stored = with_text(rows, text, seed), None, {}
        scale = scale or rows.scale
        if fields is not None:
            if self.lists is None and not isinstance(self.ratings[0], ratings_method.Plus):
                raise errors.InputError("Only R3+ and the lists read a catalogue; drop --items.")
            rows = dataclasses.replace(rows, items=rows.items.union(fields.items))
            fields = fields.for_items(rows.items)
            encoder = item_terms.Encoder.fit(fields)
            content = encoder.encode(fields)
            stored = fields.to_arrays() | stored_fields.flatten(encoder, "encoder.")
        if validation is None:
            return datasets.Job(rows, splits.validation_rows(rows), scale, seed, content), stored
        if self.ratings and len(rows.rated()) and not len(validation.rated()):
            raise errors.InputError("The validation rows have no ratings to judge the stars by.")
        given = validation if self.lists else validation.rated()
        rows, held = splits.with_validation(rows, given)
        if unused := len(validation) - held.sum():
            logging.warning(
                "Left out %d of %d validation rows, which have no rating to use, an ID that "
                "training lacks, or a twin there.",
                *(unused, len(validation)),
            )
        return datasets.Job(rows, held, scale, seed, content, is_kept_out=True), stored

    def fit(
        self,
        rows: datasets.Reviews,
        fields: catalogue.Catalogue | None = None,
        *,
        text: str = "real",
        **more: Any,
    ) -> model.Model:
        """Validates on the held-out rows of the `job`, and refits."""
        job, stored = self.job(rows, fields, text=text, **more)
        models, is_rated = [], ~np.isnan(job.rows.ratings)
        with checkpoints.until_done():
            if self.ratings and is_rated[job.final].any():
                own = job
                if not is_rated.all():
                    rated = job.rows.rated()
                    held = job.held[is_rated] if job.is_kept_out else splits.validation_rows(rated)
                    own = dataclasses.replace(job, rows=rated, held=held)
                models.append(selection.choose_and_refit(self.ratings, own))
            if self.lists:
                models.append(selection.choose_and_refit([self.lists], job))
        return joined(models, job, stored, text)


def joined(
    models: list[model.Model], job: datasets.Job, fields: Arrays, text: str = "real"
) -> model.Model:
    """One model of the stars', the lists' or both, with the catalogue."""
    first, last, rows = models[0], models[-1], job.final_rows
    both = first.with_parts(**last.parts).with_parts(catalogue=fields)
    data = facts.Data.of(rows, first.stars.scale if first.stars else None)
    return both.with_facts(text=text, lists=last.facts.lists, data=data)


def read_catalogue(
    items: sources.Source | None, rows: datasets.Ratings, reading: dict[str, Any]
) -> catalogue.Catalogue | None:
    """The catalogue, if one is given. It must describe at least one of the rows' items."""
    if items is None:
        return None
    fields = catalogues.read(items, options.Options(**reading))
    joined = catalogues.require_join(fields, rows.items)
    logging.info(
        "The catalogue has %d items, and %d of the rows' %d.",
        len(fields.items),
        joined,
        len(rows.items),
    )
    return fields


def train(
    reviews: sources.Source,
    *,
    items: sources.Source | None = None,
    validation: sources.Source | None = None,
    preset: Any = "plus",
    text: str = "real",
    seed: int = 0,
    **settings: Any,
) -> model.Model:
    """Trains a model of the stars and one of the lists, each judged on held-out rows.

    Args:
        reviews: Columns user and item, and optionally rating, time and text.
        items: A catalogue: an item column, and any others.
        validation: Your own held-out rows. They make the choices, and stay out of the model.
        preset: The ratings' model: "plus", "paper", or settings of your own from `R3`.
        text: "real", "shuffled" or "none".
        seed: The same seed gives the same model on a CPU.
        **settings: Changes to the preset, the keywords of `Plan.of`, and the reader's `Options`.

    Raises:
        InputError: The reviews or a setting cannot be used.
        TrainingError: Training diverged.
    """
    reading = take_reader_settings(settings)
    plan = Plan.of(preset, **settings)
    rows, fields, more = plan.read(reviews, items=items, validation=validation, **reading)
    return plan.fit(rows, fields, seed=seed, text=text, **more)
