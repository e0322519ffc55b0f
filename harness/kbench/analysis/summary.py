"""What each implementation's rows add up to over a long sweep."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kbench.model.case import REFERENCE
from kbench.model.rows import Row, Run

_SHORT_RUN = 8  # Up to this many cases of an op can be taken in without a summary.


@dataclass(frozen=True)
class Summary:
    """One implementation of one op, against one baseline. Each row is counted exactly once."""

    op: str
    implementation: str
    baseline: str
    averaged: int  # This many rows have a speedup, and only they are in the mean.
    geometric_mean: float | None
    worst: Row | None
    failures: Mapping[str, int]  # Both counts are by status.
    without_speedup: Mapping[str, int]


def baseline_of(row: Row) -> str:
    """The implementation that a row's speedup is against."""
    return row.labels.get("baseline", REFERENCE)


def speedup_of(row: Row) -> float | None:
    """A baseline has no speedup, even where a stored row gives it one against itself."""
    return None if row.implementation == baseline_of(row) else row.speedup


def needs_summary(run: Run) -> bool:
    cases = Counter(op for op, _ in {(row.op, row.case) for row in run.results})
    timed = any(row.time_ns is not None for row in run.results)
    return timed and max(cases.values()) > _SHORT_RUN


def summarise(rows: Sequence[Row]) -> list[Summary]:
    """Summarise one measurement. Speedups against different baselines never share a mean."""
    # A row that was not timed may have no label, so it takes that of its case, or of its op.
    usual: dict[str | tuple[str, str], str] = {}
    for row in rows:
        if "baseline" in row.labels or speedup_of(row):
            usual.setdefault(row.op, baseline_of(row))
            usual.setdefault((row.op, row.case), baseline_of(row))
    ops: dict[str, dict[tuple[str, str], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        baseline = baseline_of(row)
        if not ("baseline" in row.labels or speedup_of(row)):
            baseline = usual.get((row.op, row.case)) or usual.get(row.op, REFERENCE)
        ops[row.op][baseline, row.implementation].append(row)
    return [
        _summary(op, name, baseline, own)
        for op, found in ops.items()
        for (baseline, name), own in sorted(found.items(), key=lambda item: item[0][0])
    ]


def _summary(op: str, implementation: str, baseline: str, rows: Iterable[Row]) -> Summary:
    speedups: list[tuple[float, Row]] = []
    failures: Counter[str] = Counter()
    others: Counter[str] = Counter()
    for row in rows:
        speedup = speedup_of(row) if row.status == "passed" else None
        if speedup and 0 < speedup < math.inf:
            speedups.append((speedup, row))
        else:
            (failures if row.failed else others)[row.status] += 1
    mean = statistics.geometric_mean(speedup for speedup, _ in speedups) if speedups else None
    worst = min(speedups, key=lambda pair: pair[0])[1] if speedups else None
    return Summary(
        op, implementation, baseline, len(speedups), mean, worst, dict(failures), dict(others)
    )
