"""Typed values to named arrays and back. A nested value's fields get dotted names."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from r3_keras import errors
from r3_keras.numerics.arrays import Array, Arrays

Value = TypeVar("Value")


def flatten(value: Any, prefix: str = "") -> Arrays:
    """The arrays, numbers, strings and tuples in a dataclass. A field of None is left out."""
    named: Arrays = {}
    for field in dataclasses.fields(value):
        member = getattr(value, field.name)
        if dataclasses.is_dataclass(member):
            named |= flatten(member, f"{prefix}{field.name}.")
        elif isinstance(member, str):
            named[prefix + field.name] = np.array(member.encode())
        elif member is not None:
            named[prefix + field.name] = np.asarray(member)
    return named


def restore(kind: type[Value], named: Mapping[str, Array], prefix: str = "") -> Value:
    """Undoes `flatten`. Other names in `named` are not read."""
    members: dict[str, Any] = {}
    for field, hint in typing.get_type_hints(kind).items():
        name, optional = prefix + field, type(None) in typing.get_args(hint)
        hint = typing.get_args(hint)[0] if optional else hint
        if not any(key == name or key.startswith(name + ".") for key in named):
            if not optional:
                raise errors.InputError(f"The model is damaged: it lacks {name}; copy it again.")
            members[field] = None
        elif isinstance(hint, type) and dataclasses.is_dataclass(hint):
            members[field] = restore(hint, named, name + ".")
        elif hint is str:
            members[field] = named[name].item().decode()
        elif typing.get_origin(hint) is tuple:
            members[field] = tuple(named[name].tolist())
        else:
            members[field] = named[name].item() if hint in (int, float, bool) else named[name]
    return kind(**members)
