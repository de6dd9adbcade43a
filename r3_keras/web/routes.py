"""The routes. Each turns a request into one call of `Model`."""

import dataclasses
import importlib.resources
import os
from collections.abc import Sequence
from typing import Annotated, Any

import fastapi
import prometheus_client
from fastapi import responses
from prometheus_client import multiprocess

from r3_keras.data.facts import Json
from r3_keras.model import explanation
from r3_keras.model.listings import Listing
from r3_keras.model.model import Model
from r3_keras.numerics.arrays import Array
from r3_keras.web import queries, schemas

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'; form-action 'none'"
)
router = fastapi.APIRouter()


def _model(request: fastapi.Request) -> Model:
    return request.app.state.watcher.current.model


def _answer(model: Model, content: Json) -> fastapi.Response:
    return responses.JSONResponse(
        content | {"model": model.name}, 200, {"Cache-Control": "no-store"}
    )


def _listed(found: Listing, value: str, show: Sequence[str]) -> Json:
    entries = [
        {"item": item, value: number}
        | ({"fields": dict(zip(show, cells, strict=True))} if show else {})
        for item, number, *cells in found
    ]
    return {
        "items": entries,
        "unknown_items": found.unknown_items[: schemas.MAX_UNKNOWN],
        "unmet_conditions": found.unmet_conditions,
    }


def _lists(model: Model, users: list[str | None], **asked: Any) -> list[Json]:
    known = (model.users.rows(users) >= 0).tolist()
    show = asked.get("show", ())
    return [
        _listed(found, "prediction", show) | {"known_user": is_known, "model": model.name}
        for found, is_known in zip(model.recommend(users, **asked), known, strict=True)
    ]


def single_lists(model: Model, batch: Sequence[schemas.OneList]) -> list[Json]:
    """The answers to requests that differ only in their users, sessions and carts."""
    given = batch[0].given("user", "after", "cart")
    for name in ("after", "cart"):
        if any(own := [getattr(asked, name) for asked in batch]):
            given[name] = own
    return _lists(model, [asked.user for asked in batch], **given)


# One list takes less time than handing it to a thread, so this route alone runs on the loop.
@router.get(
    "/recommend", response_model=schemas.Listing, openapi_extra=queries.described(schemas.OneList)
)
async def recommend(request: fastapi.Request) -> fastapi.Response:
    """What a user, or a visitor who has just seen the items `after`, will want next."""
    asked = queries.of(request, schemas.OneList)
    model = _model(request)
    return _answer(model, await request.app.state.batcher(model, asked))


@router.post("/recommend", response_model=schemas.Listings | schemas.Listing)
def recommend_by_body(
    request: fastapi.Request, asked: Annotated[schemas.OneOrMany, fastapi.Body()]
) -> fastapi.Response:
    """The same with long lists of candidates; or, with `users`, a batch."""
    model = _model(request)
    if isinstance(asked, schemas.OneList):
        return _answer(model, single_lists(model, [asked])[0])
    users = [None] * len(asked.after or asked.cart or [()]) if asked.users is None else asked.users
    return _answer(model, {"lists": _lists(model, list(users), **asked.given("users"))})


@router.post("/predict", response_model=schemas.Predictions)
def predict(request: fastapi.Request, asked: schemas.Pairs) -> fastapi.Response:
    """The rating of each pair."""
    model = _model(request)
    found = model.predict(asked.users, asked.items, interval=asked.interval)
    columns = dict(
        zip(
            ("predictions", "low", "high"),
            [found] if asked.interval is None else found,
            strict=False,
        )
    )
    columns["known_users"], columns["known_items"] = model.knows(asked.users, asked.items)
    return _answer(model, {name: values.tolist() for name, values in columns.items()})


@router.get(
    "/similar",
    response_model=schemas.SimilarItems,
    openapi_extra=queries.described(schemas.Similar),
)
def similar(request: fastapi.Request) -> fastapi.Response:
    """The items most like one."""
    asked = queries.of(request, schemas.Similar)
    model = _model(request)
    found = _listed(model.similar([asked.item], **asked.given("item"))[0], "score", asked.show)
    return _answer(model, found | {"known_item": bool(model.knows(items=[asked.item])[1][0])})


@router.get(
    "/explain", response_model=schemas.Explanation, openapi_extra=queries.described(schemas.Why)
)
def explain(request: fastapi.Request) -> fastapi.Response:
    """Why an item is on a list, and the parts of its predicted rating."""
    asked = queries.of(request, schemas.Why)
    model = _model(request)
    found = explanation.explain(
        model,
        asked.item,
        asked.user,
        after=asked.after or None,
        cart=asked.cart or None,
        at=asked.at,
        top=asked.top,
    )
    return _answer(model, dataclasses.asdict(found))


def _titled(model: Model, rows: Array) -> list[Json]:
    pairs = zip(model.items.strings(rows), model.catalogue.titles(rows), strict=True)
    return [{"item": item, "title": title} for item, title in pairs]


@router.get(
    "/search", response_model=schemas.Found, openapi_extra=queries.described(schemas.Search)
)
def search(request: fastapi.Request) -> fastapi.Response:
    """Ten items by title and ten users by ID: exact matches, and then the most popular."""
    asked = queries.of(request, schemas.Search)
    loaded = request.app.state.watcher.current
    (items, more_items), (users, more_users) = (
        loaded.index.items(asked.q),
        loaded.index.users(asked.q),
    )
    found = {"items": _titled(loaded.model, items), "users": loaded.model.users.strings(users)}
    return _answer(loaded.model, found | {"more_items": more_items, "more_users": more_users})


@router.get(
    "/titles", response_model=schemas.Titles, openapi_extra=queries.described(schemas.Items)
)
def titles(request: fastapi.Request) -> fastapi.Response:
    """What these items are called."""
    asked = queries.of(request, schemas.Items)
    model = _model(request)
    rows = model.items.rows(asked.item)
    return _answer(model, {"items": _titled(model, rows[rows >= 0])})


@router.get("/health", response_model=schemas.Health)
async def health(request: fastapi.Request) -> fastapi.Response:
    """Which model is loaded. The status is "stale" while the folder holds one that cannot be."""
    watching = request.app.state.watcher
    loaded, problem = watching.current, watching.problem
    content = {
        "status": "stale" if problem else "ok",
        "error": problem,
        "loaded_at": loaded.loaded_at,
        "has_lists": loaded.model.lists is not None,
        "data": loaded.model.info.get("data"),
    }
    return _answer(loaded.model, content)


@router.get("/metrics", response_class=responses.PlainTextResponse)
def metrics(request: fastapi.Request) -> fastapi.Response:
    """Prometheus metrics, of all the workers together."""
    registry = request.app.state.registry
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(registry := prometheus_client.CollectorRegistry())
    text = prometheus_client.generate_latest(registry)
    return fastapi.Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
@router.get("/page.js", include_in_schema=False)
def page(request: fastapi.Request) -> fastapi.Response:
    """The page on which a person can judge the model."""
    name, kind = (
        ("page.html", "html") if request.scope["route"].path == "/" else ("page.js", "javascript")
    )
    content = importlib.resources.files(__package__).joinpath(name).read_bytes()
    return fastapi.Response(content, 200, {"Content-Security-Policy": _POLICY}, f"text/{kind}")
