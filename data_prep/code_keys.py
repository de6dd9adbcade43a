"""Keys for prepared data and run records, which change with the code behind them and no other."""

import hashlib
import importlib.metadata
import pathlib
import re
import sys

from r3_keras.storage import cache_keys

_PROJECT = pathlib.Path(__file__).parents[1]
_PACKAGES = ("r3_keras", "baselines", "data_prep", "experiments")
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
# The libraries whose version can change a result, by the name that imports them.
_LIBRARIES = {name: [name] for name in ("numpy", "scipy", "pyarrow", "duckdb", "gensim")}
_LIBRARIES["keras"] = ["keras", "tensorflow", "jax"]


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
    return cache_keys.for_values(sorted(found))


def for_fit(method: object, *values: object) -> str:
    """A key for these values, and for `method` with its code and the files that it names."""
    code = for_code(*cache_keys.modules_of(method))
    return cache_keys.for_values(method, values, cache_keys.stamps_of(method), code)


def _is_at_hand(package: str) -> bool:
    """Whether it is ours, or the user's own in the working folder."""
    path = pathlib.Path(getattr(sys.modules.get(package), "__file__", None) or "/")
    return package in _PACKAGES or path.parent in (pathlib.Path.cwd(), pathlib.Path.cwd() / package)


def _source_files(name: str) -> list[pathlib.Path]:
    """The file of one of our modules, or every file of someone else's package."""
    package = name.partition(".")[0]
    if package not in _PACKAGES:
        return cache_keys.source_files(package)
    if name == package:  # It only lists the public names.
        return []
    path = _PROJECT.joinpath(*name.split("."))
    return [path for path in (path.with_suffix(".py"), path / "__init__.py") if path.is_file()]


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None
