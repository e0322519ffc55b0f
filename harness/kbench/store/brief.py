"""Reading only what a history needs of each row, so that a long one fits in memory.

Every field is still checked, against the types of `Row`. The others are then dropped, a row at a
time, before any becomes a dataclass.
"""

import dataclasses
import functools
import operator
from collections.abc import Hashable, Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes only this one.

from kbench.model.rows import Row, Source
from kbench.store.digests import Json
from kbench.store.files import read_json
from kbench.store.index import DecodedEntry

_NOTHING: Json = {}


class BriefReader:
    """Reads one run.json after another. What their rows have in common is held once."""

    def __init__(self) -> None:
        self._held: dict[Hashable, Any] = {}
        self._folder = Path()
        entry = _typed_dict({**_fields(Row), "position": NotRequired[int]})
        results: Any = list[Annotated[entry, AfterValidator(self._entry)]]  # type: ignore[valid-type]
        self._adapter = TypeAdapter(_typed_dict({"results": results}, extra="allow"))

    def __call__(self, path: Path) -> Any:
        self._folder = path.parent
        try:
            return self._adapter.validate_json(path.read_bytes())
        except (OSError, ValueError):  # The usual reader then names the damage, or does better.
            return read_json(path)

    def _entry(self, fields: Json) -> DecodedEntry:
        get, once = fields.get, self._held.setdefault
        labels, tunables = get("labels", _NOTHING), get("tunables")
        names = fields["case"], fields["implementation"], fields["status"], get("op", "")
        digests = get("workload_digest"), get("implementation_digest")
        words = (*names, *digests, get("reason"), get("warnings", ()), get("statistic", "median"))
        case, name, status, op, workload, code, reason, warnings, statistic = once(words, words)
        row = Row(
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
            folder=self._folder,
        )
        return DecodedEntry(row, get("position"))


@functools.lru_cache(1024)
def _labels(baseline: str | None, visits: str | None) -> dict[str, str]:
    labels = {"baseline": baseline, "visits": visits}
    return {name: text for name, text in labels.items() if text is not None}


@functools.lru_cache(8192)
def _sources(files: tuple[tuple[str, str], ...]) -> tuple[Source, ...]:
    return tuple(Source(*file) for file in files)


def _typed_dict(fields: Json, extra: Any = "ignore") -> Any:
    return with_config(ConfigDict(extra=extra))(TypedDict("Fields", fields))  # type: ignore[operator]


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
