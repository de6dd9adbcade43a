"""The service as one application: its routes, its refusals and its description."""

import asyncio
import contextlib
import warnings
from collections.abc import AsyncIterator

import fastapi
import prometheus_client
from fastapi import exceptions, responses

import r3_keras
from r3_keras import errors
from r3_keras.model import listings
from r3_keras.web import batching, guard, routes, schemas, watcher

_REFUSALS = {
    400: "The model cannot answer this request.",
    401: "The token is missing or wrong.",
    413: "The body is too large.",
    414: "The address is too long.",
    415: "The body is not declared as JSON.",
    422: "A field is missing, unknown or out of range.",
    503: "The service has run out of memory.",
}


def _refusal(detail: str, status: int) -> fastapi.Response:
    detail = detail.encode(errors="replace").decode()[:1000]
    return responses.JSONResponse({"detail": detail}, status, {"Cache-Control": "no-store"})


def _invalid(request: fastapi.Request, error: Exception) -> fastapi.Response:
    """The cause alone. FastAPI's own answer would send the whole input back."""
    assert isinstance(error, exceptions.RequestValidationError)
    if request.method == "POST" and "json" not in request.headers.get("content-type", "").lower():
        return _refusal("Send JSON, with the header Content-Type: application/json.", 415)
    causes = (
        f"{'.'.join(map(str, e['loc'][1:] or e['loc']))}: {e['msg']}" for e in error.errors()[:5]
    )
    return _refusal("; ".join(causes), 422)


@contextlib.asynccontextmanager
async def _watching(app: fastapi.FastAPI) -> AsyncIterator[None]:
    task = asyncio.create_task(app.state.watcher.watch())
    yield
    task.cancel()


def create(folder: str, *, host: str = "127.0.0.1", token: str = "") -> fastapi.FastAPI:
    """The service for a model folder, to be bound to `host`."""
    warnings.filterwarnings("ignore", category=listings.RequestWarning)  # Answers say the same.
    # FastAPI's documentation pages would load scripts from outside.
    app = fastapi.FastAPI(
        title="R3", version=r3_keras.__version__, docs_url=None, redoc_url=None, lifespan=_watching
    )
    app.state.watcher = watcher.Watcher(folder)
    app.state.batcher = batching.Batcher(routes.single_lists)
    app.state.registry = prometheus_client.CollectorRegistry()
    app.include_router(
        routes.router,
        responses={
            status: {
                "description": about,
                "content": {"application/json": {"schema": schemas.Problem.model_json_schema()}},
            }
            for status, about in _REFUSALS.items()
        },
    )
    app.add_exception_handler(exceptions.RequestValidationError, _invalid)
    app.add_exception_handler(errors.InputError, lambda _, error: _refusal(str(error), 400))
    app.add_exception_handler(MemoryError, lambda *_: _refusal(_REFUSALS[503], 503))
    app.add_middleware(guard.Guard, host=host, token=token, registry=app.state.registry)
    description = app.openapi()  # It is kept. The guard checks the token, so FastAPI cannot tell.
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"token": []}] if token.strip() else [{}, {"token": []}]
    return app
