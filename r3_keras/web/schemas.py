"""What the service takes and gives, with its limits."""

from typing import Annotated, Any, Literal

import pydantic

MAX_K, MAX_USERS, MAX_ENTRIES, MAX_PAIRS, MAX_LISTED, MAX_SESSION = (
    1000,
    1000,
    100_000,
    10_000,
    200_000,
    200,
)


def _up_to(count: int) -> Any:
    return pydantic.Field(max_length=count, fail_fast=True)


Id = Annotated[str, pydantic.Field(max_length=1000)]
Listed = Annotated[list[Id], _up_to(MAX_LISTED)]
Session = Annotated[list[Id], _up_to(MAX_SESSION)]
Few = Annotated[list[Id], _up_to(20)]


class _Asked(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    def given(self, *besides: str) -> dict[str, Any]:
        """The fields that the caller set, but for those named."""
        return {name: getattr(self, name) for name in self.model_fields_set.difference(besides)}


class _Filters(_Asked):
    k: Annotated[int, pydantic.Field(ge=1, le=MAX_K)] = 10
    candidates: Listed | None = None
    exclude: Listed | None = None
    min_ratings: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    where: Few = []
    show: Few = []


class Similar(_Filters):
    """The items most like one."""

    item: Id


class _Lists(_Filters):
    by: Literal["next", "rating"] | None = None
    only: Literal["new", "again"] | None = None
    include_rated: bool = False


class OneList(_Lists):
    """A list for a user, a session, both or neither."""

    user: Id | None = None
    after: Session = []
    cart: Session = []
    at: Id | None = None


class ManyLists(_Lists):
    """Lists for `users`, each with an `after` and a `cart`. `at` is one time, or one for each."""

    users: Annotated[list[Id | None], _up_to(MAX_USERS)] | None = None
    after: Annotated[list[Session], _up_to(MAX_USERS)] | None = None
    cart: Annotated[list[Session], _up_to(MAX_USERS)] | None = None
    at: float | Id | Annotated[list[float | Id | None], _up_to(MAX_USERS)] | None = None

    @pydantic.model_validator(mode="after")
    def _is_small_enough(self) -> ManyLists:
        if len(self.users or self.after or self.cart or ()) * self.k > MAX_ENTRIES:
            raise ValueError(f"users × k is over the limit of {MAX_ENTRIES:,}")
        return self


def _kind(body: object) -> str:
    if not isinstance(body, dict):
        return "one"
    lists = [given for name in ("after", "cart") if isinstance(given := body.get(name), list)]
    has_lists_of_lists = any(isinstance(each, list) for given in lists for each in given)
    return "batch" if has_lists_of_lists or "users" in body else "one"


OneOrMany = Annotated[
    Annotated[OneList, pydantic.Tag("one")] | Annotated[ManyLists, pydantic.Tag("batch")],
    pydantic.Discriminator(_kind),
]


class Pairs(_Asked):
    """As many users as items, and optionally the share of ratings that an interval should cover."""

    users: Annotated[list[Id | None], _up_to(MAX_PAIRS)]
    items: Annotated[list[Id | None], _up_to(MAX_PAIRS)]
    interval: float | None = None


class Why(_Asked):
    """An item, for a user, a session, both or neither."""

    item: Id
    user: Id | None = None
    after: Session = []
    cart: Session = []
    at: Id | None = None
    top: Annotated[int, pydantic.Field(ge=1, le=100)] = 10


class Entry(pydantic.BaseModel):
    """A listed item. `fields` holds those that `show` named."""

    item: str
    prediction: float
    fields: dict[str, str] | None = None


class Listing(pydantic.BaseModel):
    """One user's list, best first."""

    items: list[Entry]
    known_user: bool


class Listings(pydantic.BaseModel):
    """A list for each user, in order."""

    lists: list[Listing]


class Predictions(pydantic.BaseModel):
    """One value for each pair, in order."""

    predictions: list[float]
    known_users: list[bool]
    known_items: list[bool]
    low: list[float] | None = None
    high: list[float] | None = None
