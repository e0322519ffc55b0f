"""A folder of nightly runs, as one series for each workload, implementation and machine."""

import os
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

from kbench.analysis.verdicts import (
    changed_values,
    comparable_conditions,
    interruptions,
    is_right,
    software_versions,
    status_text,
)
from kbench.errors import InputError
from kbench.model.history import History, Point, Series, State, Step
from kbench.model.rows import Row, Run, group_shards
from kbench.stats.changepoints import Trend, follow

_LONGEST_NIGHT = timedelta(hours=20)


DRIFT_THRESHOLD_PERCENT = 10.0


@dataclass(frozen=True)
class Night:
    """The shards of one measurement of one commit."""

    machine: Hashable  # Machines differ in hardware, protocol or the tool that measured.
    started_at: datetime
    commit: str | None
    parts: list[Run]


def into_nights(runs: Iterable[Run]) -> list[Night]:
    """Group runs into nights, oldest first, without those that were only checked or are undated."""

    def machine(run: Run) -> Hashable:
        return (*comparable_conditions(run).items(), run.imported_from)

    def start(run: Run) -> datetime:
        assert run.started_at
        return run.started_at

    def together(first: Run, run: Run) -> bool:
        return run.commit == first.commit and start(run) - start(first) <= _LONGEST_NIGHT

    dated = [run for run in runs if run.started_at and run.method]
    dated.sort(key=lambda run: (start(run), str(run.path)))
    return [
        Night(machine(parts[0]), start(parts[0]), parts[0].commit, parts)
        for parts in group_shards(dated, machine, together)
    ]


def current(nights: list[Night]) -> list[Night]:
    """The latest night, and each other machine's latest if it ran the same commit."""
    ours = [night for night in nights if not night.parts[0].imported_from] or nights
    latest = {night.machine: night for night in ours}
    return [night for night in latest.values() if night.commit == ours[-1].commit]


@dataclass(frozen=True)
class _Criteria:
    threshold_percent: float
    series: int
    baseline: int  # The baseline and the current nights are indices into the list of nights.
    current: frozenset[int]


def analyse(
    runs: Sequence[Run], folder: Path, threshold_percent: float, baseline: str | None = None
) -> History:
    """Follow each series from `baseline`: a stored run's folder, a commit, or else the oldest."""
    nights = into_nights(runs)
    found = _points(nights, folder)
    latest = {id(night) for night in current(nights)}
    criteria = _Criteria(
        threshold_percent,
        series=max(len(found), 1),
        baseline=_baseline_night(nights, folder, baseline) if baseline else 0,
        current=frozenset(index for index, night in enumerate(nights) if id(night) in latest),
    )
    series = [one for points in found if (one := _series(points, criteria))]
    series.sort(key=lambda one: (get_args(State).index(one.state), -(one.drift_percent or 0)))
    return History(len(nights), threshold_percent, tuple(series), _notes(nights, runs))


def _points(nights: list[Night], folder: Path) -> list[list[Point]]:
    found: dict[object, list[Point]] = defaultdict(list)
    machines: dict[object, int] = {}
    works: dict[object, object] = {}
    for index, night in enumerate(nights):
        machine = machines.setdefault(night.machine, len(machines))
        observed_at = night.started_at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for run in night.parts:
            name = os.path.relpath(run.path or folder, folder)
            for row in run.results:
                # A row with no digest belongs to the workload that its name last stood for.
                work = works[row.key] = row.workload_digest or works.get(row.key, row.key)
                points = found[machine, work, row.implementation]
                if points and points[-1].night == index:  # One workload has two names.
                    points = found[machine, work, row.key]
                points.append(Point(row, run, index, name, observed_at))
    return list(found.values())


def _baseline_night(nights: list[Night], folder: Path, baseline: str) -> int:
    places = [place.resolve() for place in (folder / baseline, Path(baseline)) if place.is_dir()]
    for index, night in enumerate(nights):
        paths = (run.path.resolve() for run in night.parts if run.path)
        if places and any(path.is_relative_to(places[0]) for path in paths):
            return index
    for index, night in enumerate(nights):
        if len(baseline) >= 4 and (night.commit or "").startswith(baseline.lower()):
            return index
    recent = ", ".join(os.path.relpath(n.parts[0].path or folder, folder) for n in nights[-3:])
    raise InputError(
        f"--baseline {baseline!r} is neither a run in {folder} nor the commit of one. "
        f"The latest runs are: {recent or 'none'}."
    )


def _series(points: list[Point], criteria: _Criteria) -> Series | None:
    last = points[-1]
    timed = [point for point in points if point.time_ns]
    if not timed and not last.row.failed:
        return None  # It was never timed on this machine, and is not wrong.
    series = Series(
        case=last.row.case,
        implementation=last.row.implementation,
        op=last.row.op,
        device=last.run.environment.device.product,
        protocol=last.run.method.protocol if last.run.method else "",
        state="new",
        reason=None,
        points=tuple(points),
        imported_from=last.run.imported_from,
    )
    if timed:
        series = _with_trend(series, timed, criteria)
    if last.night not in criteria.current:
        return replace(series, state="ended", reason=f"last run at {last.name}")
    if last.row.failed or last.row.status == "skipped":
        return _without_a_time(series, points, criteria.baseline)
    return series


def _with_trend(series: Series, timed: list[Point], criteria: _Criteria) -> Series:
    since = (index for index, point in enumerate(timed) if point.night >= criteria.baseline)
    baseline = next(since, len(timed) - 1)
    trend = follow(
        [point.time_ns or 0 for point in timed],
        baseline,
        criteria.threshold_percent,
        criteria.series,
        statistics.median(_standard_error(point.row) for point in timed[-20:]),
    )
    return replace(
        series,
        state=trend.state if len(timed) > 1 else "new",
        reason=_explanation(trend, timed, baseline),
        steps=tuple(_step(timed[index - 1], timed[index], size) for index, size in trend.steps),
        baseline=timed[baseline],
        baseline_ns=trend.baseline_ns,
        latest_ns=trend.latest_ns,
        drift_percent=100 * (trend.latest_ns / trend.baseline_ns - 1),
    )


def _standard_error(row: Row) -> float:
    """Estimate the standard error of one run's log time from its 95% interval."""
    low, high = row.interval_ns or (0, 0)
    return (high - low) / (2 * 1.96) / (row.time_ns or 1)


def _step(before: Point, after: Point, percent: float) -> Step:
    changes = changed_values(software_versions(before.run), software_versions(after.run))
    return Step(before, after, percent, changes)


def _explanation(trend: Trend, timed: list[Point], baseline: int) -> str | None:
    if trend.lost_gain:
        index, percent = trend.lost_gain
        return f"{percent:.1f}% slower than it was up to {timed[index].name}"
    if trend.state == "regressed" and not any(i > baseline and p > 0 for i, p in trend.steps):
        return "slow drift: no single step explains it"
    return None


def _without_a_time(series: Series, points: list[Point], baseline: int) -> Series:
    row = points[-1].row
    right = [point for point in points if is_right(point.row)]
    if right and right[-1].night >= baseline:
        reason = f"last right at {right[-1].name}; now {status_text(row)}"
        return replace(series, state="broken", reason=reason)
    return replace(series, state="failing" if row.failed else "ended", reason=status_text(row))


def _notes(nights: list[Night], runs: Sequence[Run]) -> tuple[str, ...]:
    notes = []
    if len(nights) == 1:
        notes.append("There is only one run, so there is no baseline to compare it with yet.")
    if (machines := len({night.machine for night in nights})) > 1:
        notes.append(
            f"These runs come from {machines} combinations of hardware, protocol and tool. "
            "Each has series of its own."
        )
    if left_out := len(runs) - sum(len(night.parts) for night in nights):
        notes.append(f"{left_out} run(s) with no date or no protocol were left out.")
    notes += interruptions(run for night in current(nights) for run in night.parts)
    return tuple(notes)
