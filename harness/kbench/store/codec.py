"""Frozen values to JSON and back."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Mapping
from datetime import datetime
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    NotRequired,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


def encode(value: Any) -> Any:
    """Convert a value to JSON, leaving out None fields. Numbers that JSON lacks become strings."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): encode(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        items = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {name: encode(item) for name, item in items if item is not None}
    return value.isoformat() if isinstance(value, datetime) else str(value)


def decode(kind: type[T], data: Any) -> T:
    """Build a `kind`, ignoring keys that a later release added. A ValueError names the field."""
    from pydantic import ValidationError

    try:
        value: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(": ".join(map(str, (*first["loc"], first["msg"])))) from None
    return value


def checked_fields(kind: type, data: Any) -> dict[str, Any]:
    """Check `data` as `decode` does, but leave each dataclass a dict, which is twice as quick."""
    fields: dict[str, Any] = _fields_validator(kind)(data)
    return fields


@functools.cache
def _fields_validator(kind: type) -> Callable[[Any], Any]:
    return _adapter(_with_dicts(kind)).validator.validate_python


def _with_dicts(kind: Any) -> Any:
    """The same type, with a TypedDict in place of each dataclass."""
    from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

    if dataclasses.is_dataclass(kind):
        hints = {name: _with_dicts(hint) for name, hint in get_type_hints(kind).items()}
        for field in dataclasses.fields(kind):
            if (field.default, field.default_factory) != 2 * (dataclasses.MISSING,):
                hints[field.name] = NotRequired[hints[field.name]]
        return TypedDict("Fields", hints)  # type: ignore[operator]
    origin, arguments = get_origin(kind), tuple(map(_with_dicts, get_args(kind)))
    if origin in (UnionType, Union):
        return functools.reduce(operator.or_, arguments)
    container: Any = {tuple: tuple, Mapping: dict}.get(origin)
    return container[arguments] if container else kind


@functools.cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    # Commands that only write or list do not wait for pydantic to load.
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
