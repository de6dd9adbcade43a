"""Lists as Python's callers get them."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from r3_keras import errors
from r3_keras.model.contents import Contents
from r3_keras.model.options import Filters
from r3_keras.numerics.blocks import Block

# An item, its predicted rating or its score, and then any fields that were asked for.
Entry = tuple[Any, ...]


class RequestWarning(UserWarning):
    """Part of a request for a list had no effect, or left the list empty."""


def why_empty(condition: str) -> str:
    """A sentence about a condition that no item meets."""
    hint = '; for either of several values, part them with "|"' if "," in condition else ""
    return f"No item meets {errors.quote(condition)}{hint}."


class Listing(list[Entry]):
    """One list, best first, which also says what of its request had no effect.

    Attributes:
        unknown_items: Those of `after`, `cart` and `candidates` that the model does not know.
        unmet_conditions: Those of `where` that no item meets, and that leave the list empty.
    """

    unknown_items: Sequence[str] = ()
    unmet_conditions: Sequence[str] = ()

    def __repr__(self) -> str:
        notes = "".join(f" ({name.replace('_', ' ')}: {own})" for name, own in vars(self).items())
        return super().__repr__() + notes


def of(
    model: Contents, count: int, found: Iterable[Block], show: Sequence[str], asked: Filters
) -> list[Listing]:
    """The lists of `count` requests."""
    shown = [model.catalogue.field(name) for name in ([show] if isinstance(show, str) else show)]
    lists = [Listing() for _ in range(count)]
    for block in found:
        columns = [model.items.strings(block.item_rows), block.values.tolist()]
        columns += [field.strings(block.item_rows) for field in shown]
        entries = zip(*columns, strict=True)
        for position, entry in zip(block.positions.tolist(), entries, strict=True):
            lists[position].append(entry)
    unmet = [] if any(lists) else asked.unmet_conditions(model)
    unknowns = asked.unknown_items(model, count)
    for own, unknown in zip(lists, unknowns, strict=True):
        if unknown:
            own.unknown_items = unknown
        if unmet:
            own.unmet_conditions = unmet
    for condition in unmet:
        warnings.warn(why_empty(condition), RequestWarning, stacklevel=3)
    if any(unknowns):  # The text never varies, so Python shows it once.
        message = "The model does not know some items of a request; see a list's unknown_items."
        warnings.warn(message, RequestWarning, stacklevel=3)
    return lists
