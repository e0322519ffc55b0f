"""A folder of nightly runs, as one series for each workload, implementation and machine."""

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

from kbench.analysis.evidence import Noise, assumed_noise, more_or_less
from kbench.analysis.tracks import Machine, Track
from kbench.analysis.trends import Criteria, assess
from kbench.analysis.verdicts import (
    comparable_conditions,
    interruptions,
    is_right,
    status_text,
)
from kbench.errors import InputError
from kbench.model.archive import ROWS_ONLY, Archive
from kbench.model.history import History, Point, Series, Shift, State
from kbench.model.outcome import was_lost_with_device
from kbench.model.rows import Run, group_shards
from kbench.stats.changepoints import LEVEL_RUNS
from kbench.text import count

_LONGEST_NIGHT = timedelta(hours=20)
_INCONCLUSIVE = (
    "An inconclusive series is too noisy or too short to be called steady or changed. "
    "It fails nothing."
)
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


def analyse(
    runs: Sequence[Run],
    folder: Path,
    threshold_percent: float,
    baseline: str | None = None,
    archive: Archive = ROWS_ONLY,
) -> History:
    """Follow each series from `baseline`: a stored run's folder, a commit, or else the oldest."""
    nights = into_nights(runs)
    machines = _points(nights, folder)
    latest = {id(night) for night in current(nights)}
    tonight = {index for index, night in enumerate(nights) if id(night) in latest}
    first = _baseline_night(nights, folder, baseline) if baseline else 0
    criteria = Criteria(threshold_percent, sum(map(len, machines)), first, archive)
    series: list[Series] = []
    shifts: list[Shift] = []
    notes: tuple[str, ...] = ()
    for found in machines:
        tracks = [Track.of(points, archive) for points in found]
        machine = Machine([track for track in tracks if track])
        for points, track in zip(found, tracks, strict=True):
            # A row that was never timed on this machine, and is not wrong, has no series.
            if track or points[-1].row.failed:
                one = _series(points)
                one = assess(one, track, machine, criteria) if track else one
                series.append(_as_of_tonight(one, tonight, first))
        ran_tonight = any(points[-1].night in tonight for points in found)
        if ran_tonight and (shift := machine.shift(first, threshold_percent)):
            shifts.append(shift)
            notes += (_shift_note(shift, assumed_noise(found[0][-1].run)),)
    series.sort(key=lambda one: (get_args(State).index(one.state), -(one.drift_percent or 0)))
    notes += _notes(nights, runs)
    if any(one.state == "inconclusive" for one in series):
        notes += (_INCONCLUSIVE,)
    return History(len(nights), threshold_percent, tuple(series), notes, tuple(shifts))


def _points(nights: list[Night], folder: Path) -> list[list[list[Point]]]:
    """Return the points of each series of each machine."""
    machines: dict[object, dict[object, list[Point]]] = {}
    works: dict[object, object] = {}
    for index, night in enumerate(nights):
        found = machines.setdefault(night.machine, defaultdict(list))
        observed_at = night.started_at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for run in night.parts:
            name = os.path.relpath(run.path or folder, folder)
            for row in run.results:
                # A row with no digest belongs to the workload that its name last stood for.
                work = works[row.key] = row.workload_digest or works.get(row.key, row.key)
                points = found[work, row.implementation]
                if points and points[-1].night == index:  # One workload has two names.
                    points = found[work, row.key]
                points.append(Point(row, run, index, name, observed_at))
    return [list(found.values()) for found in machines.values()]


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


def _series(points: list[Point]) -> Series:
    last = points[-1]
    return Series(
        case=last.row.case,
        implementation=last.row.implementation,
        op=last.row.op,
        device=last.run.environment.device.product,
        protocol=last.run.method.label if last.run.method else "",
        state="new",
        reason=None,
        points=tuple(points),
        imported_from=last.run.imported_from,
    )


def _as_of_tonight(series: Series, tonight: set[int], baseline: int) -> Series:
    last = series.points[-1]
    if last.night not in tonight:
        return replace(series, state="ended", reason=f"last run at {last.name}")
    if last.row.failed or last.row.status == "skipped":
        return _without_a_time(series, baseline)
    return series


def _without_a_time(series: Series, baseline: int) -> Series:
    row = series.points[-1].row
    right = [point for point in series.points if is_right(point.row)]
    if right and right[-1].night >= baseline and not was_lost_with_device(row.reason):
        reason = f"last right at {right[-1].name}; now {status_text(row)}"
        return replace(series, state="broken", reason=reason)
    return replace(series, state="failing" if row.failed else "ended", reason=status_text(row))


def _shift_note(shift: Shift, noise: Noise) -> str:
    cause = f", with {', '.join(shift.changes)}" if shift.changes else ""
    if not shift.changes and abs(math.log1p(shift.change_percent / 100)) < noise.plateau:
        counts = "A shared CPU does that by itself, so it is taken to be the machine."
    elif shift.changes or shift.runs >= LEVEL_RUNS:
        counts = "A row that it moves beyond the noise counts as changed."
    else:
        counts = f"That is taken to be the machine, unless it lasts for {LEVEL_RUNS} runs."
    return (
        f"Everything moved together on {shift.device}: {count(shift.rows, 'row')} of unchanged "
        f"code took {more_or_less(shift.change_percent)} than at the baseline, for "
        f"{count(shift.runs, 'run')} from {shift.since}{cause}. {counts}"
    )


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
