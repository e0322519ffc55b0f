"""Rows with only what a history reads, so that hundreds of thousands of them fit in memory."""

import functools
from collections.abc import Hashable
from typing import Any

from kbench.model.rows import Row, Source
from kbench.store.codec import checked_fields, decode
from kbench.store.digests import Json

_NOTHING: Json = {}


class BriefRows:
    """Checks every field of a stored row, and keeps a few. What rows share is held once."""

    def __init__(self) -> None:
        self._held: dict[Hashable, Any] = {}

    def __call__(self, entry: Json, shared: Json) -> Row:
        try:
            fields = checked_fields(Row, entry)
        except ValueError:  # The damage is named as every other reader names it.
            return decode(Row, {**entry, **shared})
        get, once = fields.get, self._held.setdefault
        labels, tunables = get("labels", _NOTHING), get("tunables", _NOTHING)
        names = fields["case"], fields["implementation"], fields["status"], get("op", "")
        digests = get("workload_digest"), get("implementation_digest")
        words = (*names, *digests, get("reason"), get("warnings", ()), get("statistic", "median"))
        case, name, status, op, workload, code, reason, warnings, statistic = once(words, words)
        return Row(
            case,
            name,
            status,
            reason,
            get("median_ns"),
            get("speedup"),
            get("speedup_interval"),
            warnings,
            op,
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
            folder=shared["folder"],
        )


@functools.lru_cache(1024)
def _labels(baseline: str | None, visits: str | None) -> dict[str, str]:
    labels = {"baseline": baseline, "visits": visits}
    return {name: text for name, text in labels.items() if text is not None}


@functools.lru_cache(8192)
def _sources(files: tuple[tuple[str, str], ...]) -> tuple[Source, ...]:
    return tuple(Source(*file) for file in files)
