"""A user's files, read and checked for one plan, and the hold-outs that are cut from them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from absl import logging

from r3_keras import errors
from r3_keras.api.plan import Plan
from r3_keras.data import baskets, repeats, splits
from r3_keras.data.catalogue import Catalogue
from r3_keras.data.events import Events
from r3_keras.data.holdout import Holdout
from r3_keras.data.item_features import ItemFeatures
from r3_keras.data.schema import Schema
from r3_keras.lists import held_out
from r3_keras.numerics.arrays import Array
from r3_keras.paper.method import Search
from r3_keras.reading import catalogues, options, reader, sources
from r3_keras.text import item_terms

TEXTS = ("real", "shuffled", "none")


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """All that a model is trained on.

    Attributes:
        log: Every row, from `splits.as_log`. Its items include the catalogue's.
        schema: How it was read.
        catalogue: The items' fields, in the order of the log's items. There may be none.
        validation: The user's own held-out rows, if they gave any.
    """

    log: Events
    schema: Schema
    catalogue: Catalogue
    validation: Events | None = None

    @classmethod
    def read(
        cls,
        plan: Plan,
        reviews: sources.Source,
        *,
        items: sources.Source | None = None,
        complete: bool = False,
        validation: sources.Source | None = None,
        **reading: Any,
    ) -> Dataset:
        """Takes the arguments of `train`."""
        if items is not None and plan.lists is None and isinstance(plan.ratings, Search):
            raise errors.InputError("Only R3+ and the lists read a catalogue; drop --items.")
        catalogues.require_given(items, complete=complete)
        rows = reader.read(reviews, **reading)
        schema = dataclasses.replace(rows.schema or Schema(), ordered=plan.is_ordered)
        held = None if validation is None else reader.read_like(schema, validation, **reading)
        catalogue = None if items is None else _read_catalogue(items, rows, complete, reading)
        return cls.of(_log_for(plan, rows), schema, catalogue).validated_by(plan, held)

    @classmethod
    def of(cls, log: Events, schema: Schema, catalogue: Catalogue | None) -> Dataset:
        """Adds the catalogue's items to the log's, and learns how to encode its fields."""
        if catalogue is None:
            return cls(log, schema, Catalogue(log.items))
        log = dataclasses.replace(log, items=log.items.union(catalogue.items))
        catalogue = catalogue.for_items(log.items)
        return cls(log, schema, dataclasses.replace(catalogue, encoding=item_terms.fit(catalogue)))

    def validated_by(self, plan: Plan, given: Events | None) -> Dataset:
        """With those of the user's validation rows that can judge a fit."""
        if given is None:
            return self
        if plan.ratings and len(self.log.rated()) and not len(given.rated()):
            raise errors.InputError("The validation rows have no ratings to judge the ratings by.")
        usable = splits.usable_validation(
            self.log, given if plan.lists else given.rated(), allows_repeats=bool(plan.lists)
        )
        if unused := len(given) - len(usable):
            logging.warning(
                "Left out %d of %d validation rows, which have no rating to use, an ID that "
                "training lacks, or a twin there.",
                *(unused, len(given)),
            )
        return dataclasses.replace(self, validation=usable)

    def with_text(self, text: str, seed: int) -> Dataset:
        """With the rows' own text, with the texts dealt out among them again, or with none."""
        errors.one_of(TEXTS, text=text)
        if text == "real" or self.log.texts is None:
            return self
        texts = None
        if text == "shuffled":
            order, has_text = np.arange(len(self.log)), np.flatnonzero(self.log.text_hashes)
            order[has_text] = np.random.default_rng(seed).permutation(has_text)
            texts = self.log.texts[order]
        log = dataclasses.replace(self.log, texts=texts, review_keys=repeats.review_keys(self.log))
        return dataclasses.replace(self, log=log)

    def for_ratings(self) -> Holdout:
        """Each pair's latest rating. By default, each user's last is held out."""
        ratings, validation = self.log.latest_ratings(), self.validation
        if validation is not None:
            validation = validation.latest_ratings()
            validation = validation.take(
                ~repeats.is_among(validation.pair_keys(), ratings.pair_keys())
            )
        return self._holdout(ratings, validation, splits.validation_rows)

    def for_lists(self) -> Holdout:
        """The wanted rows. By default, the newest baskets and some users' last are held out."""
        wanted = functools.partial(baskets.wanted, is_ordered=self.schema.ordered)
        if not len(events := wanted(self.log)):
            raise errors.InputError("No row shows that anyone wants an item; check --kinds.")
        validation = None if self.validation is None else wanted(self.validation)
        return self._holdout(events, validation, held_out.held_rows)

    def _holdout(
        self, events: Events, validation: Events | None, held_rows: Callable[[Events], Array]
    ) -> Holdout:
        if validation is None:
            data = Holdout.within(events, held_rows(events))
        else:
            data = Holdout.apart(events, validation)
        scale = self.schema.scale or data.scale
        return dataclasses.replace(data, scale=scale, item_features=self._item_features)

    @functools.cached_property
    def _item_features(self) -> ItemFeatures | None:
        return item_terms.encode(self.catalogue) if self.catalogue.encoding else None


def _log_for(plan: Plan, rows: Events) -> Events:
    """The rows that the plan can use, in order. A constant rating is no rating."""
    log = splits.as_log(splits.as_sequence(rows) if plan.is_ordered else rows)
    latest = log.latest()
    if repeated := len(log) - len(latest):
        logging.info("%d rows repeat a pair. Each pair's latest rating counts.", repeated)
    (low, high), unrated = latest.scale, int(np.isnan(latest.ratings).sum())
    if plan.ratings and not low < high:
        found = f"Every rating is {low:g}" if low == high else "No row has a rating"
        if plan.lists is None:
            raise errors.InputError(f"{found}, so there are none to predict; train the lists.")
        logging.warning("%s, so only the lists are trained.", found)
    elif plan.ratings and unrated:
        use = "count for the lists alone" if plan.lists else "are left out"
        logging.warning("%d of %d rows have no rating, and %s.", unrated, len(latest), use)
    if low == high:
        log = dataclasses.replace(log, ratings=np.full(len(log), np.nan))
    return log if plan.lists else log.rated().compact()


def _read_catalogue(
    items: sources.Source, rows: Events, complete: bool, reading: dict[str, Any]
) -> Catalogue:
    catalogue = catalogues.read(items, options.Options(**reading), rows)
    joined = catalogues.require_join(catalogue, rows.items)
    logging.info(
        "The catalogue has %d items, and %d of the rows' %d.",
        *(len(catalogue.items), joined, len(rows.items)),
    )
    return catalogues.on_sale(catalogue, rows.items, complete=complete)
