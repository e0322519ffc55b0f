"""The kinds of value that kernelindex's manifests are made of, each with its normal form."""

import contextlib
import re
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, AnyUrl, BeforeValidator, ConfigDict, Field, with_config

from kbench.model.case import SAFE_INTEGER
from kbench.store.digests import DIGEST

if TYPE_CHECKING:
    from typing import TypedDict
else:  # Before Python 3.12, pydantic refuses the standard library's TypedDict.
    from typing_extensions import TypedDict

_NS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9}
_DURATION = re.compile(rf"([0-9]{{1,40}}(?:\.[0-9]{{1,40}})?)\s?({'|'.join(_NS)})")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?Z", re.ASCII)


@with_config(ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))
class Closed(TypedDict):
    """An object that has no fields but those declared, and none that is null."""


def _matching(pattern: str, wanted: str) -> AfterValidator:
    compiled = re.compile(pattern)

    def check(text: str) -> str:
        if not compiled.fullmatch(text):
            raise ValueError(f"expected {wanted}")
        return text

    return AfterValidator(check)


def _whole(value: Any) -> Any:
    """In JSON, 8.0 and 8 are one number."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _nanoseconds(value: Any) -> Any:
    if not isinstance(value, str):
        return _whole(value)
    if not (match := _DURATION.fullmatch(value)):
        raise ValueError("expected whole nanoseconds, or a duration such as '8.15 ms'")
    # The index uses floating point too, and so refuses some exact values such as '1.005 us'.
    time_ns = float(match[1]) * _NS[match[2]]
    if not time_ns.is_integer():
        raise ValueError(f"expected a whole number of nanoseconds, such as {round(time_ns)}")
    return int(time_ns)


def _https(text: str) -> str:
    with contextlib.suppress(ValueError):
        if AnyUrl(text).scheme == "https":
            return text
    raise ValueError("expected an https address")


def _text(limit: int) -> AfterValidator:
    def check(text: str) -> str:
        if _UNSTORABLE.search(text):
            raise ValueError("expected text with no NUL and no lone surrogate")
        if len(text.encode("utf-16-le")) > 2 * limit:  # JavaScript counts UTF-16 units.
            raise ValueError(f"expected at most {limit} characters, an emoji counting as two")
        return text

    return AfterValidator(check)


def _instant(text: str) -> str:
    if not _INSTANT.fullmatch(text):
        raise ValueError("expected a time in UTC, such as 2026-03-05T08:38:15Z")
    datetime.fromisoformat(text)
    return text


def _as_set(items: list[str]) -> list[str]:
    # JavaScript sorts by UTF-16 units.
    return sorted(set(items), key=lambda item: item.encode("utf-16-be"))


AsSet = AfterValidator(_as_set)

Text50 = Annotated[str, _text(50)]
Text100 = Annotated[str, _text(100)]
Text200 = Annotated[str, _text(200)]
Text500 = Annotated[str, _text(500)]
Text1000 = Annotated[str, _text(1000)]
Text2000 = Annotated[str, _text(2000)]

Token = Annotated[str, _matching(r"[a-z][a-z0-9_]*", "a lower-case token, such as fp16")]
Slug = Annotated[Text100, _matching(r"[a-z0-9][a-z0-9-]*", "lower-case letters, digits and -")]
Name = Annotated[Text200, _matching(r"[a-z0-9][a-z0-9._-]*", "lower-case letters, digits and ._-")]
Arithmetic = Annotated[Text200, _matching(r"[a-z0-9_+*%/() -]+", "arithmetic on axes")]
Digest = Annotated[str, _matching(DIGEST.pattern, "sha256: and 64 lower-case hexadecimal digits")]
Commit = Annotated[str, _matching(r"[0-9a-f]{40}", "a commit's 40 hexadecimal digits")]
Url = Annotated[Text2000, AfterValidator(_https)]
Instant = Annotated[str, AfterValidator(_instant)]

Integer = Annotated[int, Field(ge=-SAFE_INTEGER, le=SAFE_INTEGER), BeforeValidator(_whole)]
Size = Annotated[int, Field(ge=0, le=SAFE_INTEGER), BeforeValidator(_whole)]
Count = Annotated[int, Field(gt=0, le=SAFE_INTEGER), BeforeValidator(_whole)]
Duration = Annotated[int, Field(ge=0, le=SAFE_INTEGER), BeforeValidator(_nanoseconds)]
Magnitude = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Ratio = Annotated[float, Field(ge=0, le=1)]


class Artifact(Closed):
    uri: Text2000
    digest: Digest
