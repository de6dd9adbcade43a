"""What a caller can say about a list, besides whose it is and how long."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from r3_keras import errors
from r3_keras.data import ids, times
from r3_keras.data.requests import ItemLists, Requests
from r3_keras.model import pages
from r3_keras.model.contents import Contents
from r3_keras.numerics.arrays import Array

ORDERS = ("next", "rating")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Filters:
    """Which items may appear.

    Attributes:
        candidates: The only items allowed. Unknown ones are left out.
        exclude: Items that are not allowed.
        min_ratings: The least number of users of an item.
        where: Conditions on the catalogue's fields, such as "genres=Comedy|Horror" or "price<20".
        at_most: How many items may share a value of a field, as "brand=2" or {"brand": 2}.
        offset: How many of the list's first items to pass over, for a later page.
    """

    candidates: ids.Ids | None = None
    exclude: ids.Ids | None = None
    min_ratings: int = 0
    where: str | Sequence[str] = ()
    at_most: str | Sequence[str] | Mapping[str, int] = ()
    offset: int = 0

    def __post_init__(self) -> None:
        errors.at_least(0, min_ratings=self.min_ratings, offset=self.offset)

    def allowed(self, model: Contents) -> Array | None:
        """Marks the model's items that are on sale and pass; None if all do."""
        masks = [model.catalogue.matches(condition) for condition in _each(self.where)]
        for given, is_wanted in ((self.candidates, True), (self.exclude, False)):
            if given is not None:
                mask = np.full(len(model.items) + 1, not is_wanted)  # And the unknown one.
                mask[model.items.rows(given)] = is_wanted
                masks.append(mask[:-1])
        if self.min_ratings:
            masks.append(model.parts.history.require("min_ratings").item_counts >= self.min_ratings)
        if (on_sale := model.catalogue.on_sale) is not None:
            masks.append(on_sale)
        allowed = functools.reduce(np.logical_and, masks) if masks else None
        return None if allowed is None or allowed.all() else allowed

    def page(self, model: Contents, k: int) -> pages.Page:
        """The part of each list that is wanted."""
        errors.at_least(1, k=k)
        given = self.at_most
        if isinstance(given, Mapping):
            given = [f"{name}={most}" for name, most in given.items()]
        caps = []
        for cap in _each(given):
            if not (parts := re.fullmatch(r"(.+)= *0*([1-9]\d{0,8}) *", str(cap))):
                raise errors.InputError(
                    f"at_most must be FIELD=N, with N from 1 up; got {errors.quote(cap)}."
                )
            caps.append(pages.Cap(model.catalogue.field(parts[1].strip()).groups, int(parts[2])))
        return pages.Page(k, self.offset, caps)

    def unmet_conditions(self, model: Contents) -> list[str]:
        """Those of `where` that no item on sale meets."""
        on_sale = model.catalogue.on_sale
        return [
            condition
            for condition in _each(self.where)
            if not model.catalogue.matches(condition).any(
                where=True if on_sale is None else on_sale
            )
        ]

    def unknown_items(self, model: Contents, lists: int) -> list[list[str]]:
        """For each list, the items given for it that the model does not know."""
        return [_unknown(self.candidates, model.items)] * lists


def _each(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _unknown(given: ids.Ids | None, items: ids.IdIndex) -> list[str]:
    if given is None or not len(given := given if isinstance(given, np.ndarray) else list(given)):
        return []
    return [ids.canonical(given[at]) for at in np.flatnonzero(items.rows(given) < 0)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListOptions(Filters):
    """What `recommend` takes besides the users.

    Attributes:
        by: "next" orders by what the user will want next, and "rating" by predicted rating.
        at: The time of the request, or one for each user; by default just after the newest row.
        after: For each user, a list of the items just seen, oldest first.
        cart: For each user, a list of the items in their cart. The list is what goes with those.
        only: "new" lists only what the user has not had, and "again" only what they have. By
            default, their own items are listed if people come back for them.
        include_rated: Allows the items in the user's history and session in any case.
    """

    by: str | None = None
    at: object = None
    after: Sequence[ids.Ids] | None = None
    cart: Sequence[ids.Ids] | None = None
    only: str | None = None
    include_rated: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        errors.one_of((None, *ORDERS), by=self.by)
        errors.one_of((None, "new", "again"), only=self.only)
        if self.only == "new" and self.include_rated:
            raise errors.InputError("only new and include_rated contradict each other; drop one.")

    def requests(self, model: Contents, user_rows: Array) -> Requests:
        """A request for each of these rows of the model's users."""
        return Requests(
            user_rows=user_rows,
            times=self._times(len(user_rows), model.schema.time_unit),
            sessions=item_lists("after", self.after, len(user_rows), model.items),
            carts=_as_sets(item_lists("cart", self.cart, len(user_rows), model.items), model.items),
            only=self.only,
            allowed=self.allowed(model),
            include_rated=self.include_rated,
        )

    def unknown_items(self, model: Contents, lists: int) -> list[list[str]]:
        """For each list, the items given for it that the model does not know."""
        found = super().unknown_items(model, lists)
        for given in (self.cart, self.after):
            if given is not None and _unknown([item for own in given for item in own], model.items):
                found = [
                    _unknown(own, model.items) + rest
                    for own, rest in zip(given, found, strict=True)
                ]
        return found

    def _times(self, users: int, unit: str | None) -> Array:
        if self.at is None:
            return np.full(users, times.NOW)
        if len(given := times.of_request(self.at, unit)) not in (1, users):
            raise errors.InputError(f"Give one time, or one for each user; got {len(given)}.")
        return np.resize(given, users)


def item_lists(
    name: str, given: Sequence[ids.Ids] | None, users: int, items: ids.IdIndex
) -> ItemLists:
    """The known items of one list for each user."""
    if given is None:
        return ItemLists()
    are_lists = all(np.iterable(each) and not isinstance(each, str) for each in given)
    if len(given) != users or not are_lists:
        raise errors.InputError(
            f"{name} must hold one list of items for each of the {users} user(s)."
        )
    owners = np.repeat(np.arange(users), [len(each) for each in given])
    item_rows = items.rows([item for each in given for item in each])
    return ItemLists(owners[item_rows >= 0], item_rows[item_rows >= 0])


def _as_sets(lists: ItemLists, items: ids.IdIndex) -> ItemLists:
    """Each item once, whatever the order that they were given in."""
    return (
        ItemLists(*np.divmod(np.unique(lists.keys(len(items))), len(items)))
        if len(lists)
        else lists
    )
