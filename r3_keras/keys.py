"""Keys for stored work, which change whenever anything that shaped the work changes."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import inspect
import json
import pathlib
import sys
from typing import Any

from r3_keras import files


def describe(settings: Any) -> Any:
    """Settings as JSON values. A dataclass gives its class and the fields that it compares."""
    if dataclasses.is_dataclass(settings) and not isinstance(settings, type):
        names = [field.name for field in dataclasses.fields(settings) if field.compare]
        described = {name: describe(getattr(settings, name)) for name in names}
        return {"kind": type(settings).__name__, **described}
    if isinstance(settings, tuple | list):
        return [describe(value) for value in settings]
    if settings is None or isinstance(settings, bool | int | float | str):
        return settings
    return getattr(settings, "__qualname__", None) or str(settings)


def of(*parts: Any) -> str:
    """A key for these settings and values."""
    return hashlib.sha256(json.dumps(describe(parts), sort_keys=True).encode()).hexdigest()[:20]


def of_fit(method: Any, *parts: Any) -> str:
    """A key that also covers the code behind `method`, its libraries and the files it names."""
    return of(method, parts, _package("r3_keras"), _libraries(), _sources(method))


def _sources(settings: Any) -> Any:
    if isinstance(settings, tuple):
        return [_sources(value) for value in settings]
    if isinstance(settings, str | pathlib.Path):
        path = pathlib.Path(settings)
        named = sorted(path.rglob("*.py")) if isinstance(settings, pathlib.Path) else []
        return [(p.stat().st_size, p.stat().st_mtime_ns) for p in [path, *named] if p.is_file()]
    if inspect.isclass(settings) or inspect.isfunction(settings):
        return _package(settings.__module__.partition(".")[0])
    if dataclasses.is_dataclass(settings):
        values = [getattr(settings, f.name) for f in dataclasses.fields(settings) if f.compare]
        return _sources((type(settings), *values))
    return None


@functools.cache
def _package(name: str) -> str:
    source = getattr(sys.modules.get(name), "__file__", None)
    if source is None or not pathlib.Path(source).is_file():
        return name
    path = pathlib.Path(source)
    paths = sorted(path.parent.rglob("*.py")) if path.stem == "__init__" else [path]
    return of([files.digest(path) for path in paths])


@functools.cache
def _libraries() -> list[str]:
    return [importlib.metadata.version(name) for name in ("keras", "numpy", "scipy")]
