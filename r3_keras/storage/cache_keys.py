"""Keys for stored work, which change when anything that shaped the work changes."""

import dataclasses
import hashlib
import inspect
import json
import pathlib
import sys
from typing import Any


def describe(settings: object) -> Any:
    """Settings as JSON values. A dataclass gives its class and the fields that it compares."""
    if dataclasses.is_dataclass(settings) and not isinstance(settings, type):
        names = [field.name for field in dataclasses.fields(settings) if field.compare]
        values = {name: describe(getattr(settings, name)) for name in names}
        return {"kind": type(settings).__name__, **values}
    if isinstance(settings, dict):
        return {str(name): describe(value) for name, value in settings.items()}
    if isinstance(settings, tuple | list):
        return [describe(value) for value in settings]
    if settings is None or isinstance(settings, bool | int | float | str):
        return settings
    return getattr(settings, "__qualname__", None) or str(settings)


def for_values(*values: object) -> str:
    """A key for these settings and values."""
    return hashlib.sha256(json.dumps(describe(values), sort_keys=True).encode()).hexdigest()[:20]


def for_checkpoint(method: object, *values: object) -> str:
    """A key that also covers the files that `method` names, and every package behind it."""
    packages = {module.partition(".")[0] for module in modules_of(method)}
    paths = {path for package in packages for path in source_files(package)}
    code = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    return for_values(method, values, stamps_of(method), code)


def modules_of(method: object) -> set[str]:
    """The modules that define the classes and functions in some settings."""
    return {m.__module__ for m in _members(method) if inspect.isclass(m) or inspect.isfunction(m)}


def stamps_of(method: object) -> list[tuple[int, int]]:
    """The size and time of each file that some settings name, and of the code in each folder."""
    members = _members(method)
    named = [pathlib.Path(member) for member in members if isinstance(member, str | pathlib.Path)]
    named += [p for m in members if isinstance(m, pathlib.Path) for p in sorted(m.rglob("*.py"))]
    return [(path.stat().st_size, path.stat().st_mtime_ns) for path in named if path.is_file()]


def source_files(package: str) -> list[pathlib.Path]:
    """Every file of a loaded package, or the one file of a loaded module."""
    path = pathlib.Path(getattr(sys.modules.get(package), "__file__", None) or "")
    paths = list(path.parent.rglob("*.py")) if path.stem == "__init__" else [path]
    return [path for path in paths if path.is_file()]


def _members(settings: object) -> list[object]:
    """Every value within some settings, and the class of every dataclass."""
    if dataclasses.is_dataclass(settings) and not isinstance(settings, type):
        values = [getattr(settings, f.name) for f in dataclasses.fields(settings) if f.compare]
        return _members((type(settings), *values))
    if isinstance(settings, tuple):
        return [member for value in settings for member in _members(value)]
    return [settings]
