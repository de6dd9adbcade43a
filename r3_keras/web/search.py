"""Finds items by their titles and users by their IDs: exact matches first, then by popularity."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from r3_keras.data import ids
from r3_keras.model.model import Model
from r3_keras.numerics.arrays import Array

SHOWN = 10
_MARKS = re.compile("[\u0300-\u036f'’]")
# What a catalogue adds to a name, as in "Matrix, The (1999)".
_ADDITIONS = re.compile(r"(?i)(, (the|an?))?( \(.*\))?$|^(the|an?) ")


def _folded(text: str) -> str:
    """Lower-case words, with no accents and no punctuation."""
    bare = _MARKS.sub("", unicodedata.normalize("NFKD", text)).casefold()
    return " ".join(re.sub(r"[\W_]", " ", bare).split())


def _first(*tiers: Iterable[int]) -> tuple[Array, bool]:
    """The first distinct rows, and whether there are more."""
    found: dict[int, None] = {}
    for row in itertools.chain(*tiers):
        found[row] = None
        if len(found) > SHOWN:
            break
    return np.array(list(found)[:SHOWN], int), len(found) > SHOWN


class Index:
    """One model's names, which are prepared at the first search."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def _by_popularity(self, side: str, count: int) -> list[int]:
        history = self._model.history
        counts = history.latest.counts(side) if history else np.zeros(count)
        return np.argsort(-counts, kind="stable").tolist()

    @functools.cached_property
    def _items(self) -> list[tuple[int, str, str]]:
        """Each item's row, its title's words with a space before each, and its bare name."""
        titles = self._model.catalogue.titles()
        return [
            (row, f" {_folded(titles[row])}", _folded(_ADDITIONS.sub("", titles[row][:200])))
            for row in self._by_popularity("item", len(titles))
        ]

    @functools.cached_property
    def _users(self) -> list[tuple[int, str]]:
        names = self._model.users.strings()
        return [(row, _folded(names[row])) for row in self._by_popularity("user", len(names))]

    def items(self, query: str) -> tuple[Array, bool]:
        """Whole titles, then those with words that start like the query's, then the rest."""
        text, name = _folded(query), _folded(_ADDITIONS.sub("", query))
        starts, joined = [f" {word}" for word in text.split()], text.replace(" ", "")
        items = self._items if text else []
        # An ID behind a title is found only whole, and not if it could be a year or a size.
        by_id = [
            row
            for row in self._model.items.rows([query]).tolist()
            if row != ids.UNKNOWN
            if not text.isdigit()
            or self._model.catalogue.titles(np.array([row])) == [query.strip()]
        ]
        return _first(
            by_id,
            (row for row, words, bare in items if bare == name or words[1:] == text),
            (row for row, words, _ in items if all(start in words for start in starts)),
            (row for row, words, _ in items if joined in words.replace(" ", "")),
        )

    def users(self, query: str) -> tuple[Array, bool]:
        """The user of this ID, then those whose IDs start so."""
        text, exact = _folded(query), self._model.users.rows([query])
        starts = (row for row, name in self._users if text and name.startswith(text))
        return _first(exact[exact != ids.UNKNOWN].tolist(), starts)
