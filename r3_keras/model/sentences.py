"""Why an item is on a list, in one sentence that a shop can show to its customer."""

import functools

import numpy as np

from r3_keras.data import kinds, times
from r3_keras.data.requests import Requests
from r3_keras.evaluation import list_metrics
from r3_keras.lists import reasons
from r3_keras.model.model import Model

_VERBS = {kinds.CART: "saved", kinds.VIEW: "looked at"}


def verb(model: Model, request: Requests, item_row: int) -> str | None:
    """What the user last did with an item; None if they have not had it."""
    if item_row in request.sessions.item_rows:
        return "looked at"
    if not len(rows := reasons.own_rows(model.recommender, request, item_row)):
        return None
    if not np.isnan(rating := rows.ratings[-1]):
        return "liked" if list_metrics.is_liked(rating, model.schema.scale) else "rated"
    if reasons.is_purchase(rows).any():
        return "bought"
    return _VERBS.get(rows.column("kinds")[-1], "had")


def of(model: Model, request: Requests, item_row: int, causes: list[reasons.Cause]) -> str:
    """The first that holds of: the cart, the user's own habit, their history, and popularity."""

    def titles(some: list[reasons.Cause]) -> str:
        return " and ".join(model.catalogue.titles(np.array([cause.item_row for cause in some])))

    in_cart = [cause for cause in causes if cause.is_in_cart]
    is_often_with = functools.partial(reasons.are_often_together, model.recommender, item_row)
    if together := [cause for cause in in_cart if is_often_with(cause.item_row)]:
        return f"Often bought with {titles(together)}"
    if done := verb(model, request, item_row):
        return _habit(model, request, item_row) or f"You {done} this before"
    if in_cart:
        return f"Because your cart has {titles(in_cart)}"
    if causes:
        verbs = [verb(model, request, cause.item_row) for cause in causes]
        if len(set(verbs)) == 1:
            return f"Because you {verbs[0]} {titles(causes)}"
        clauses = (f"{each} {titles([cause])}" for each, cause in zip(verbs, causes, strict=True))
        return f"Because you {' and '.join(clauses)}"
    if _has_dates(model) and reasons.is_popular(model.recommender, request, item_row, lately=True):
        return "Popular this week"
    if reasons.is_popular(model.recommender, request, item_row, lately=False):
        return "Popular with other customers"
    has_history = bool(len(request.own_items(model.recommender.log.wanted)))
    return "Picked from your history as a whole" if has_history else "Chosen by other customers"


def _has_dates(model: Model) -> bool:
    """Mere counts in the time column say nothing of days and weeks."""
    return model.schema.time_unit != times.COUNT


def _habit(model: Model, request: Requests, item_row: int) -> str | None:
    rows = reasons.own_rows(model.recommender, request, item_row)
    is_bought = reasons.is_purchase(rows)
    days = reasons.usual_days_between(rows.take(is_bought) if is_bought.any() else rows)
    if days is None or not _has_dates(model):
        return None
    period = "day" if days == 1 else f"{days} days"
    return f"You {'buy' if is_bought.any() else 'come back to'} this about every {period}"
