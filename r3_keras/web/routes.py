"""The routes. Each turns a request into one call of `Model`."""

import asyncio
import contextlib
import dataclasses
import importlib.resources
import itertools
import os
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any

import fastapi
import prometheus_client
from fastapi import exceptions, responses
from prometheus_client import multiprocess

from r3_keras import errors
from r3_keras.data.facts import Json
from r3_keras.model import explanation
from r3_keras.model.listings import Entry
from r3_keras.model.model import Model
from r3_keras.web import guard, schemas, watcher

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'"
)
router = fastapi.APIRouter()


def _model(request: fastapi.Request) -> Model:
    return request.app.state.watcher.current.model


def _json(content: Json, status: int = 200) -> fastapi.Response:
    return responses.JSONResponse(content, status, {"Cache-Control": "no-store"})


def _entries(found: list[Entry], value: str, show: Sequence[str]) -> list[Json]:
    return [
        {"item": item, value: number}
        | ({"fields": dict(zip(show, cells, strict=True))} if show else {})
        for item, number, *cells in found
    ]


def _lists(model: Model, users: list[str | None], **asked: Any) -> list[Json]:
    pairs = zip(model.recommend(users, **asked), model.knows(users)[0].tolist(), strict=True)
    show = asked.get("show", ())
    return [
        {"items": _entries(found, "prediction", show), "known_user": known}
        for found, known in pairs
    ]


def _one_list(model: Model, asked: schemas.OneList) -> fastapi.Response:
    given = asked.given("user") | {"after": [asked.after], "cart": [asked.cart]}
    return _json(_lists(model, [asked.user], **given)[0])


# One list takes less time than handing it to a thread, so this route alone runs on the loop.
@router.get("/recommend", response_model=schemas.Listing)
async def recommend(
    request: fastapi.Request, asked: Annotated[schemas.OneList, fastapi.Query()]
) -> fastapi.Response:
    """What a user, or a visitor who has just seen the items `after`, will want next."""
    return _one_list(_model(request), asked)


@router.post("/recommend", response_model=schemas.Listings | schemas.Listing)
def recommend_by_body(
    request: fastapi.Request, asked: Annotated[schemas.OneOrMany, fastapi.Body()]
) -> fastapi.Response:
    """The same with long lists of candidates; or, with `users`, a batch."""
    if isinstance(asked, schemas.OneList):
        return _one_list(_model(request), asked)
    users = [None] * len(asked.after or asked.cart or [()]) if asked.users is None else asked.users
    return _json({"lists": _lists(_model(request), list(users), **asked.given("users"))})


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
    return _json({name: values.tolist() for name, values in columns.items()})


@router.get("/similar")
def similar(
    request: fastapi.Request, asked: Annotated[schemas.Similar, fastapi.Query()]
) -> fastapi.Response:
    """The items most like one, as `items` with `item` and `score`, and `known_item`."""
    model = _model(request)
    found = _entries(model.similar([asked.item], **asked.given("item"))[0], "score", asked.show)
    return _json({"items": found, "known_item": bool(model.knows(items=[asked.item])[1][0])})


@router.get("/explain", response_model=explanation.Explanation)
def explain(
    request: fastapi.Request, asked: Annotated[schemas.Why, fastapi.Query()]
) -> fastapi.Response:
    """Why an item is on a list, and the parts of its predicted rating."""
    found = explanation.explain(
        _model(request),
        asked.item,
        asked.user,
        after=asked.after or None,
        cart=asked.cart or None,
        at=asked.at,
        top=asked.top,
    )
    return _json(dataclasses.asdict(found))


@router.get("/search")
def search(
    request: fastapi.Request, q: Annotated[str, fastapi.Query(min_length=1, max_length=200)]
) -> fastapi.Response:
    """Ten items whose title or ID holds every word of `q`, and ten users whose ID starts so."""
    model, words = _model(request), q.casefold().split()
    pairs = zip(model.items.strings(), model.catalogue.titles(), strict=True)
    items = (
        {"item": i, "title": t} for i, t in pairs if all(w in f"{i} {t}".casefold() for w in words)
    )
    users = sorted(user for user in model.users.strings() if user.startswith(q.strip()))
    return _json({"items": list(itertools.islice(items, 10)), "users": users[:10]})


@router.get("/health")
async def health(request: fastapi.Request) -> fastapi.Response:
    """Which model is loaded. The status is "stale" while the folder holds one that cannot be."""
    watching = request.app.state.watcher
    loaded, problem = watching.current, watching.problem
    status = {"status": "stale" if problem else "ok", "error": problem}
    return _json(
        status
        | {
            "model": loaded.name,
            "loaded_at": loaded.loaded_at,
            "data": loaded.model.info.get("data"),
        }
    )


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


def _invalid(_: fastapi.Request, error: Exception) -> fastapi.Response:
    """The cause alone. FastAPI's own answer would send the whole input back."""
    assert isinstance(error, exceptions.RequestValidationError)
    causes = (
        f"{'.'.join(map(str, e['loc'][1:] or e['loc']))}: {e['msg']}" for e in error.errors()[:5]
    )
    return _json({"detail": "; ".join(causes).encode(errors="replace").decode()[:1000]}, 422)


def create(folder: str, *, host: str = "127.0.0.1", token: str = "") -> fastapi.FastAPI:
    """The service for a model folder, to be bound to `host`."""

    @contextlib.asynccontextmanager
    async def lifespan(app: fastapi.FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(app.state.watcher.watch())
        yield
        task.cancel()

    # FastAPI's documentation pages would load scripts from outside.
    app = fastapi.FastAPI(title="R3", docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.watcher, app.state.registry = (
        watcher.Watcher(folder),
        prometheus_client.CollectorRegistry(),
    )
    app.include_router(router)
    app.add_exception_handler(exceptions.RequestValidationError, _invalid)
    app.add_exception_handler(
        errors.InputError, lambda _, error: _json({"detail": str(error)}, 400)
    )
    app.add_middleware(guard.Guard, host=host, token=token, registry=app.state.registry)
    return app


def from_environment() -> fastapi.FastAPI:
    """The service that `server.run` asks each worker for."""
    settings = os.environ
    return create(
        settings["R3_SERVE_FOLDER"],
        host=settings["R3_SERVE_HOST"],
        token=settings.get(guard.TOKEN, ""),
    )
