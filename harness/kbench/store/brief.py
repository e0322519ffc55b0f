"""Reading only what a history needs of each row, so that a long one fits in memory.

Every field is still checked, against the types of `Row`. The others are then dropped, a row at a
time, before any becomes a dataclass.
"""

import contextlib
import copy
import dataclasses
import functools
import json
import operator
import re
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from types import UnionType
from typing import Any, NotRequired, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from kbench.model.rows import Row, Source
from kbench.store.digests import Json
from kbench.store.files import read_json
from kbench.store.index import DecodedEntry

_NOTHING: Json = {}
_ROW_START = b'{"case":'
_BEFORE_ROWS = re.compile(rb'[{,]\s*"results":\s*\[\s*\Z')
_AFTER_ROWS = re.compile(rb"\]\s*\}\s*\Z")
# A frozen dataclass is five times as slow to fill. This has Row's slots, and so can become one.
_UnfrozenRow: Any = dataclasses.make_dataclass(
    "_UnfrozenRow",
    [(field.name, field.type, copy.copy(field)) for field in dataclasses.fields(Row)],
    slots=True,
)


class BriefReader:
    """Reads one run.json after another. What their rows have in common is held once."""

    def __init__(self) -> None:
        self._held: dict[Hashable, Any] = {}
        entry = _typed_dict({**_fields(Row), "position": NotRequired[int]})
        self._validator = TypeAdapter(entry).validator

    def __call__(self, path: Path) -> Any:
        with contextlib.suppress(OSError, ValueError, RecursionError):
            header, texts = _cut_into_rows(path.read_bytes())
            return self._with_results(header, map(self._validator.validate_json, texts), path)
        document = read_json(path)
        with contextlib.suppress(ValueError, TypeError, KeyError):
            if isinstance(entries := document["results"], list):
                checked = map(self._validator.validate_python, entries)
                return self._with_results(document, checked, path)
        return document  # The usual decoding will name the damage.

    def _with_results(self, header: Json, entries: Iterable[Json], path: Path) -> Json:
        folder = path.parent
        return {**header, "results": [self._entry(fields, folder) for fields in entries]}

    def _entry(self, fields: Json, folder: Path) -> DecodedEntry:
        get, once = fields.get, self._held.setdefault
        labels, tunables = get("labels", _NOTHING), get("tunables")
        names = fields["case"], fields["implementation"], fields["status"], get("op", "")
        digests = get("workload_digest"), get("implementation_digest")
        words = (*names, *digests, get("reason"), get("warnings", ()), get("statistic", "median"))
        case, name, status, op, workload, code, reason, warnings, statistic = once(words, words)
        row = _UnfrozenRow(
            case,
            name,
            status,
            reason,
            median_ns=get("median_ns"),
            speedup=get("speedup"),
            speedup_interval=get("speedup_interval"),
            warnings=warnings,
            op=op,
            point=_NOTHING,
            tunables=once(repr(tunables), tunables) if tunables else _NOTHING,
            statistic=statistic,
            mean_ns=get("mean_ns"),
            interval_ns=get("interval_ns"),
            labels=_labels(labels.get("baseline"), labels.get("visits")),
            workload_digest=workload,
            implementation_digest=code,
            # Only a row without visits has its interval taken again from its samples.
            samples_digest=None if "visits" in labels else get("samples_digest"),
            sources=_sources(tuple([(s["path"], s["digest"]) for s in get("sources", ())])),
            folder=folder,
        )
        row.__class__ = Row
        return DecodedEntry(row, get("position"))


def _cut_into_rows(data: bytes) -> tuple[Json, list[bytes]]:
    """The header, and each row's text. Parsing rows one by one takes half the time of all at once.

    A ValueError says that the layout is not the writer's. A wrong cut leaves text that is not JSON.
    """
    head, *pieces, last = data.split(_ROW_START)
    pieces = [piece.rstrip(b" \n") for piece in pieces]
    end = _AFTER_ROWS.search(last)
    if not (end and _BEFORE_ROWS.search(head) and all(piece.endswith(b",") for piece in pieces)):
        raise ValueError("the results are not a list at the end")
    rows = [*(piece[:-1] for piece in pieces), last[: end.start()]]
    return json.loads(head + b"]}"), [_ROW_START + row for row in rows]


@functools.lru_cache(1024)
def _labels(baseline: str | None, visits: str | None) -> dict[str, str]:
    labels = {"baseline": baseline, "visits": visits}
    return {name: text for name, text in labels.items() if text is not None}


@functools.lru_cache(8192)
def _sources(files: tuple[tuple[str, str], ...]) -> tuple[Source, ...]:
    return tuple(Source(*file) for file in files)


def _typed_dict(fields: Json) -> Any:
    return TypedDict("Fields", fields)  # type: ignore[operator]


def _fields(kind: Any) -> Json:
    hints = {name: _with_dicts(hint) for name, hint in get_type_hints(kind).items()}
    for field in dataclasses.fields(kind):
        if (field.default, field.default_factory) != 2 * (dataclasses.MISSING,):
            hints[field.name] = NotRequired[hints[field.name]]
    return hints


def _with_dicts(kind: Any) -> Any:
    """The same type, with a TypedDict in place of each dataclass."""
    if dataclasses.is_dataclass(kind):
        return _typed_dict(_fields(kind))
    origin, arguments = get_origin(kind), tuple(map(_with_dicts, get_args(kind)))
    if origin in (UnionType, Union):
        return functools.reduce(operator.or_, arguments)
    container: Any = {tuple: tuple, Mapping: dict}.get(origin)
    return container[arguments] if container else kind
