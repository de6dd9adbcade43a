"""Finds items by their titles and users by their IDs: exact matches first, then by popularity."""

import functools
import heapq
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from r3_keras.data import ids
from r3_keras.model.model import Model
from r3_keras.numerics import arrays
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


class _Names:
    """One name for each of some rows, in a single text, which `str.find` scans at once."""

    def __init__(self, rows: Array, names: Sequence[str]) -> None:
        self._rows, self._text = rows, "\n".join(["", *names, ""])
        self._starts = arrays.starts_of(np.array([len(name) + 1 for name in names], int))

    def having(self, part: str, *others: str) -> Iterator[int]:
        """The rows whose names hold all these parts, in order. A line break is a name's edge."""
        text, at = self._text, 0
        while 0 <= (at := text.find(part, at)) < len(text) - 1:
            start, end = text.rindex("\n", 0, at + 1), text.index("\n", at + 1)
            if all(other in text[start : end + 1] for other in others):
                yield int(self._rows[np.searchsorted(self._starts, start)])
            at = end


class Index:
    """One model's names, which are prepared at the first search. The most popular come first."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def _by_popularity(self, side: str, count: int) -> Array:
        history = self._model.history
        counts = history.latest.counts(side) if history else np.zeros(count)
        return np.argsort(-counts, kind="stable")

    @functools.cached_property
    def _titles(self) -> tuple[Array, _Names, _Names, _Names]:
        """Each item's place by popularity; and its words, its bare name and its letters alone."""
        titles = self._model.catalogue.titles()
        rows = self._by_popularity("item", len(titles))
        titles = [titles[row] for row in rows.tolist()]
        words = list(map(_folded, titles))
        return (
            np.argsort(rows),
            _Names(rows, [f" {each}" for each in words]),
            _Names(rows, [_folded(_ADDITIONS.sub("", title[:200])) for title in titles]),
            _Names(rows, [each.replace(" ", "") for each in words]),
        )

    @functools.cached_property
    def _users(self) -> _Names:
        rows = self._by_popularity("user", len(self._model.users))
        return _Names(rows, list(map(_folded, self._model.users.strings(rows))))

    def items(self, query: str) -> tuple[Array, bool]:
        """Whole titles, then those with words that start like the query's, then the rest."""
        text, name = _folded(query), _folded(_ADDITIONS.sub("", query))
        # An ID behind a title is found only whole, and not if it could be a year or a size.
        by_id = [
            row
            for row in self._model.items.rows([query]).tolist()
            if row != ids.UNKNOWN
            if not text.isdigit()
            or self._model.catalogue.titles(np.array([row])) == [query.strip()]
        ]
        if not text:
            return _first(by_id)
        places, words, bare, letters = self._titles
        whole = bare.having(f"\n{name}\n"), words.having(f"\n {text}\n")
        # The longest word is likely to be the rarest, so it is the one that is scanned for.
        starts = sorted((f" {word}" for word in text.split()), key=len, reverse=True)
        return _first(
            by_id,
            heapq.merge(*whole, key=places.item),
            words.having(*starts),
            letters.having(text.replace(" ", "")),
        )

    def users(self, query: str) -> tuple[Array, bool]:
        """The user of this ID, then those whose IDs start so."""
        text, exact = _folded(query), self._model.users.rows([query])
        starts = self._users.having(f"\n{text}") if text else ()
        return _first(exact[exact != ids.UNKNOWN].tolist(), starts)
