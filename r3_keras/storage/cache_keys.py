"""Keys for stored work, which change when anything that shaped the work changes, and only then."""

import dataclasses
import hashlib
import importlib.metadata
import inspect
import json
import pathlib
import re
import sys
from typing import Any

_PROJECT = pathlib.Path(__file__).parents[2]
_PACKAGES = ("r3_keras", "baselines", "data_prep", "experiments")
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
# The libraries whose version can change a result, by the name that imports them.
_LIBRARIES = {name: (name,) for name in ("numpy", "scipy", "pyarrow", "duckdb", "gensim")}
_LIBRARIES |= {"keras": ("keras", "tensorflow", "jax")}  # type: ignore[dict-item]


def describe(settings: Any) -> Any:
    """Settings as JSON values. A dataclass gives its class and the fields that it compares."""
    if dataclasses.is_dataclass(settings) and not isinstance(settings, type):
        names = [field.name for field in dataclasses.fields(settings) if field.compare]
        described = {name: describe(getattr(settings, name)) for name in names}
        return {"kind": type(settings).__name__, **described}
    if isinstance(settings, dict):
        return {str(name): describe(value) for name, value in settings.items()}
    if isinstance(settings, tuple | list):
        return [describe(value) for value in settings]
    if settings is None or isinstance(settings, bool | int | float | str):
        return settings
    return getattr(settings, "__qualname__", None) or str(settings)


def for_values(*values: Any) -> str:
    """A key for these settings and values."""
    return hashlib.sha256(json.dumps(describe(values), sort_keys=True).encode()).hexdigest()[:20]


def for_code(*modules: str) -> str:
    """A key for these modules' source, all at hand that they import, and the libraries used."""
    pending, seen, found = list(modules), set(), set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        package = name.partition(".")[0]
        found |= {f"{library} {_version(library)}" for library in _LIBRARIES.get(package, ())}
        for path in _source_files(name) if name in modules or _is_at_hand(package) else ():
            source = path.read_bytes()
            found.add(hashlib.sha256(source).hexdigest())
            for origin, names in _IMPORT.findall(source.decode(errors="replace")):
                words = re.findall(r"[\w.]+", names)
                pending += [origin, *(f"{origin}.{word}" for word in words)] if origin else words
    return for_values(sorted(found))


def for_fit(method: Any, *values: Any) -> str:
    """A key that also covers the code behind `method` and the files that it names."""
    members = _members(method)
    named = [pathlib.Path(member) for member in members if isinstance(member, str | pathlib.Path)]
    named += [p for m in members if isinstance(m, pathlib.Path) for p in sorted(m.rglob("*.py"))]
    stamps = [(p.stat().st_size, p.stat().st_mtime_ns) for p in named if p.is_file()]
    modules = {m.__module__ for m in members if inspect.isclass(m) or inspect.isfunction(m)}
    return for_values(method, values, stamps, for_code(*modules))


def _members(settings: Any) -> list[Any]:
    """Every value within some settings, and the class of every dataclass."""
    if dataclasses.is_dataclass(settings) and not isinstance(settings, type):
        values = [getattr(settings, f.name) for f in dataclasses.fields(settings) if f.compare]
        return _members((type(settings), *values))
    if isinstance(settings, tuple):
        return [member for value in settings for member in _members(value)]
    return [settings]


def _is_at_hand(package: str) -> bool:
    """Whether it is ours, or the user's own in the working folder."""
    path = pathlib.Path(getattr(sys.modules.get(package), "__file__", None) or "/")
    return package in _PACKAGES or path.parent in (pathlib.Path.cwd(), pathlib.Path.cwd() / package)


def _source_files(name: str) -> list[pathlib.Path]:
    """The file of one of our modules, or every file of someone else's package."""
    package = name.partition(".")[0]
    if package in _PACKAGES:
        path = _PROJECT.joinpath(*name.split("."))  # The top package only lists the public names.
        paths = [path.with_suffix(".py"), path / "__init__.py"] if "." in name else []
    else:
        path = pathlib.Path(getattr(sys.modules.get(package), "__file__", None) or "")
        paths = list(path.parent.rglob("*.py")) if path.stem == "__init__" else [path]
    return [path for path in paths if path.is_file()]


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None
