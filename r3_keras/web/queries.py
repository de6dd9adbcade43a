"""A GET's query as one of `schemas`. FastAPI's own way takes as long as a list does."""

import functools
import typing
from typing import Any

import fastapi
import pydantic
from fastapi import exceptions


@functools.cache
def _list_fields(kind: type[pydantic.BaseModel]) -> set[str]:
    def has_list(hint: object) -> bool:
        return typing.get_origin(hint) is list or any(map(has_list, typing.get_args(hint)))

    return {name for name, field in kind.model_fields.items() if has_list(field.annotation)}


def of[Asked: pydantic.BaseModel](request: fastapi.Request, kind: type[Asked]) -> Asked:
    """The request's query. A name that is repeated gives a list, where the field is one."""
    query, lists = request.query_params, _list_fields(kind)
    try:
        return kind.model_validate(
            {name: query.getlist(name) if name in lists else own for name, own in query.items()}
        )
    except pydantic.ValidationError as error:
        causes = [cause | {"loc": ("query", *cause["loc"])} for cause in error.errors()]
        raise exceptions.RequestValidationError(causes) from error


def described(kind: type[pydantic.BaseModel]) -> dict[str, Any]:
    """What OpenAPI says of such a query."""
    schema = kind.model_json_schema()
    return {
        "parameters": [
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "schema": own,
            }
            for name, own in schema["properties"].items()
        ]
    }
