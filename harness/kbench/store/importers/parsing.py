"""What the importers share to read JSON: streams of it, and checks of its fields."""

import json
import re
import unicodedata
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from kbench.model.case import SAFE_INTEGER
from kbench.spec.nodes import quote

MAX_RESULTS = 100_000
_SPACE = re.compile(r"[\s\ufeff]*")  # Files that were joined keep their byte-order marks.
_Model = TypeVar("_Model", bound=BaseModel)


class Unreadable(ValueError):
    """The file is in a known format, and this is what is wrong with it."""


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {quote(value)}")
    return value


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


Name = Annotated[str, AfterValidator(_tidy)]  # Names that look alike get the same digest.
Number = Annotated[float, BeforeValidator(_not_a_flag)]
Finite = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_not_a_flag)]
Time = Annotated[Finite, Field(gt=0, le=SAFE_INTEGER)]
Count = Annotated[int, Field(gt=0, le=SAFE_INTEGER), BeforeValidator(_not_a_flag)]


def checked(model: type[_Model], data: Any, place: str = "") -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing" or first["input"] is None:
            cause = "it is missing"
        elif first["type"] == "model_type":  # Pydantic's message names a class of ours.
            cause = f"expected a mapping, not {quote(first['input'])}"
        field = ".".join(map(str, first["loc"]))
        raise Unreadable(": ".join(filter(None, (place, field, cause)))) from None


def check_size(results: int) -> None:
    if results > MAX_RESULTS:
        raise Unreadable(f"it has more than the limit of {MAX_RESULTS:,} results; split it")


def line_at(text: str, position: int) -> str:
    line = text.count("\n", 0, position) + 1
    return f"line {line}"


def json_at(text: str, start: int) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error).partition(":")[0]
    fix = "remove the line if it was cut short or is another program's output"
    if text.startswith("```", start):
        fix = "remove the Markdown fence"
    raise Unreadable(f"{line_at(text, start)} is not valid JSON: {cause}; {fix}")


def is_json_stream(text: str) -> bool:
    """Whether one JSON object is followed by another, as in JSON Lines or the output of jq."""
    if not text.startswith("{", start := _after_space(text, 0)):
        return False
    try:
        return text.startswith("{", _after_space(text, json_at(text, start)[1]))
    except Unreadable:
        return False


def json_stream(text: str) -> list[Any]:
    """Every value in the text. A list, such as `jq --slurp` makes, stands for its items."""
    values: list[Any] = []
    position = 0
    while (position := _after_space(text, position)) < len(text):
        value, position = json_at(text, position)
        values += value if isinstance(value, list) else [value]
    return values


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The json module would keep the last of two values, and say nothing."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {quote(key)} is given twice")
        mapping[key] = value
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
