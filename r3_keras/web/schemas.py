"""What the service takes and gives, with its limits."""

import dataclasses
from typing import Annotated, Any, Literal

import pydantic

from r3_keras.data import ids
from r3_keras.model import explanation

MAX_K, MAX_OFFSET, MAX_USERS, MAX_ENTRIES = 1000, 10_000, 1000, 100_000
MAX_PAIRS, MAX_LISTED, MAX_SESSION = 10_000, 200_000, 200
# A batch would repeat all its unknown candidates in each list.
MAX_UNKNOWN = 200


def _up_to(count: int) -> Any:
    return pydantic.Field(max_length=count, fail_fast=True)


def _as_text(value: object) -> object:
    """A JSON number is the ID that it is in Python: 1.0 is "1"."""
    return ids.canonical(value) if isinstance(value, float) else value


Id = Annotated[
    str,
    pydantic.Field(max_length=1000),
    pydantic.BeforeValidator(_as_text, json_schema_input_type=str | float),
]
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
    at_most: Few = []
    offset: Annotated[int, pydantic.Field(ge=0, le=MAX_OFFSET)] = 0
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
        if len(self.users or self.after or self.cart or ()) * (self.offset + self.k) > MAX_ENTRIES:
            raise ValueError(f"users × (offset + k) is over the limit of {MAX_ENTRIES:,}")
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


class Search(_Asked):
    """Words of an item's title, or the start of an ID."""

    q: Annotated[str, pydantic.Field(min_length=1, max_length=200)]


class Items(_Asked):
    """Some items."""

    item: Annotated[list[Id], _up_to(2 * MAX_SESSION)] = []


class _Given(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")


class _Answer(_Given):
    model: Annotated[str, pydantic.Field(description="The name of the model that answered.")]


class Problem(_Given):
    """Why a request was refused."""

    detail: str


class Entry(_Given):
    """A listed item. `fields` holds those that `show` named."""

    item: str
    prediction: float
    fields: dict[str, str] = {}


class _Notes(_Answer):
    unknown_items: list[str]
    unmet_conditions: list[str]


class Listing(_Notes):
    """One user's list, best first, and what of the request had no effect."""

    items: list[Entry]
    known_user: bool


class Listings(_Answer):
    """A list for each user, in order."""

    lists: list[Listing]


class Alike(_Given):
    """A similar item."""

    item: str
    score: float
    fields: dict[str, str] = {}


class SimilarItems(_Notes):
    """The items most like one, best first."""

    items: list[Alike]
    known_item: bool


class Predictions(_Answer):
    """One value for each pair, in order."""

    predictions: list[float]
    known_users: list[bool]
    known_items: list[bool]
    low: list[float] = []
    high: list[float] = []


@dataclasses.dataclass(frozen=True, kw_only=True)
class Explanation(explanation.Explanation):
    """One item for one user, taken apart."""

    model: str


class Titled(_Given):
    """An item, and its title or else its ID."""

    item: str
    title: str


class Titles(_Answer):
    """Those of the items that the model knows."""

    items: list[Titled]


class Found(Titles):
    """The best matches, and whether there are more."""

    users: list[str]
    more_items: bool
    more_users: bool


class Health(_Answer):
    """The loaded model. `error` says why the one in the folder is not being served."""

    status: Literal["ok", "stale"]
    error: str | None
    loaded_at: str
    has_lists: bool
    data: dict[str, Any] | None
