"""Frozen values to JSON and back."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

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


@functools.cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    # Commands that only write or list do not wait for pydantic to load.
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
