"""Typed values to named arrays and back. It stores every part of a model, and checkpoints.

A dataclass is stored field by field, under dotted names such as "lists.tables.vectors", and its
type hints say how to read it back. A field may be an array, a number, a string, a tuple, None,
another dataclass, an `ArrayCodec` or a `Lazy` value.
"""

import collections
import dataclasses
import functools
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from r3_keras import errors
from r3_keras.numerics.arrays import Array, Arrays

Files = Mapping[str, Mapping[str, Array]]


@typing.runtime_checkable
class ArrayCodec(Protocol):
    """A value that turns itself into one array."""

    def to_array(self) -> Array:
        """The value, as an array."""

    @classmethod
    def from_array(cls, stored: Array) -> Self:
        """Undoes `to_array`."""


class Lazy[Value]:
    """A value that may be absent, and is parsed when it is first wanted.

    Each subclass names the file that holds it, so a part's type says where its fields are stored.
    """

    file: ClassVar[str]

    def __init__(self, value: Value | None = None) -> None:
        self._value = value
        self._parse: Callable[[], Value | None] | None = None

    def get(self) -> Value | None:
        """The value; None if the model has none, or this copy of it lacks the file."""
        if parse := self._parse:  # Two threads may both parse it, to equal values.
            self._value = parse()
            self._parse = None
        return self._value

    def require(self, purpose: str) -> Value:
        """The value, which `purpose` needs."""
        if (value := self.get()) is None:
            raise errors.InputError(
                f"{purpose} needs the model's {self.file}-*.npz, which this copy lacks; use the "
                "whole model folder."
            )
        return value

    def map(self, change: Callable[[Value], Value]) -> Self:
        """The changed value, if there is one."""
        value = self.get()
        return self if value is None else type(self)(change(value))


def to_files(value: object, file: str, shared: Mapping[str, object]) -> dict[str, Arrays]:
    """The arrays of a dataclass, by file.

    Args:
        value: The dataclass.
        file: The file of all that is not inside a `Lazy`.
        shared: Values that many fields refer to, by those fields' name. They are left out.
    """
    files: dict[str, Arrays] = collections.defaultdict(dict)
    for own_file, name, array in _flatten(value, file, "", shared):
        files[own_file][name] = array
    return dict(files)


def from_files[Value](
    kind: type[Value], files: Files, file: str, shared: Mapping[str, object]
) -> Value:
    """Undoes `to_files`."""
    return _Reader(files, shared).required(kind, file, "")


def to_arrays(value: object) -> Arrays:
    """The arrays of a dataclass that has no `Lazy` field."""
    return to_files(value, "", {})[""]


def from_arrays[Value](kind: type[Value], named: Mapping[str, Array]) -> Value:
    """Undoes `to_arrays`."""
    return from_files(kind, {"": named}, "", {})


def _join(prefix: str, name: object) -> str:
    return f"{prefix}.{name}" if prefix else str(name)


def _flatten(
    value: object, file: str, name: str, shared: Mapping[str, object]
) -> Iterator[tuple[str, str, Array]]:
    if value is None:
        return
    if isinstance(value, Lazy):
        yield from _flatten(value.get(), value.file, name, shared)
    elif isinstance(value, ArrayCodec):
        yield file, name, value.to_array()
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            member = getattr(value, field.name)
            if type(member) is not type(shared.get(field.name)):
                yield from _flatten(member, file, _join(name, field.name), shared)
    elif isinstance(value, tuple) and all(map(dataclasses.is_dataclass, value)):
        for number, member in enumerate(value):
            yield from _flatten(member, file, _join(name, number), shared)
    else:
        yield file, name, np.asarray(value.encode() if isinstance(value, str) else value)


@dataclasses.dataclass(frozen=True)
class _Reader:
    files: Files
    shared: Mapping[str, object]

    def _has(self, file: str, name: str) -> bool:
        return any(key == name or key.startswith(f"{name}.") for key in self.files.get(file, ()))

    def optional(self, hint: Any, file: str, name: str) -> Any:
        return self.required(hint, file, name) if self._has(file, name) else None

    def required(self, hint: Any, file: str, name: str) -> Any:
        kind, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if kind is typing.Union:
            return self.optional(arguments[0], file, name)
        is_array = not isinstance(kind, type) or kind is np.ndarray
        if is_array:
            return self._array(file, name)
        if issubclass(kind, Lazy):
            lazy = kind()
            lazy._parse = functools.partial(self.optional, arguments[0], kind.file, name)
            return lazy
        if issubclass(kind, ArrayCodec):
            return kind.from_array(self._array(file, name))
        if dataclasses.is_dataclass(kind):
            return self._dataclass(kind, file, name)
        if kind is tuple and dataclasses.is_dataclass(arguments[0]):
            members: list[object] = []
            while (
                member := self.optional(arguments[0], file, _join(name, len(members)))
            ) is not None:
                members.append(member)
            return tuple(members)
        plain = self._array(file, name).tolist()
        return plain.decode() if kind is str else kind(plain)

    def _dataclass(self, kind: Any, file: str, name: str) -> object:
        members = {}
        for field, hint in typing.get_type_hints(kind).items():
            if hint is type(self.shared.get(field)):
                members[field] = self.shared[field]
            else:
                members[field] = self.required(hint, file, _join(name, field))
        return kind(**members)

    def _array(self, file: str, name: str) -> Array:
        if name not in self.files[file]:
            raise errors.InputError(f"The model is damaged: it lacks {name}; copy it again.")
        return self.files[file][name]
