"""The usable times of each series in a history, and the speed of the machine that they share."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from statistics import median

from kbench.analysis.evidence import is_disturbed, percent, same_code
from kbench.analysis.verdicts import changed_values, software_versions
from kbench.model.archive import Archive
from kbench.model.history import Point, Shift
from kbench.model.rows import Run
from kbench.stats.between_runs import common_change

_MEMORY = 5  # A row's level is the mean of about this many of its latest runs.


@dataclass(frozen=True, eq=False)
class Track:
    points: list[Point]
    logs: list[float]
    versions: list[int]  # Each point's code has a number, which rises at each edit.
    with_shared: "Track | None" = None  # It adds the times from a shared device, if there are any.

    @classmethod
    def of(cls, points: Sequence[Point], archive: Archive) -> "Track | None":
        """Times from a shared device are left out, unless there are no others."""
        timed = [(point, time_ns) for point in points if (time_ns := point.row.time_ns)]
        if not timed:
            return None
        whole = cls._of_all(timed, archive)
        quiet = [each for each in timed if not is_disturbed(each[0].row)]
        if len(quiet) == len(timed):
            return whole
        return replace(cls._of_all(quiet, archive) if quiet else whole, with_shared=whole)

    @property
    def disturbed(self) -> bool:
        return is_disturbed(self.points[-1].row)

    @classmethod
    def _of_all(cls, timed: list[tuple[Point, float]], archive: Archive) -> "Track":
        kept, versions = [point for point, _ in timed], [0]
        for old, new in pairwise(point.row for point in kept):
            versions.append(versions[-1] + (not same_code(old, new, archive)))
        return cls(kept, [math.log(time_ns) for _, time_ns in timed], versions)


class Machine:
    """What the series of one machine show together."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self._cases: dict[object, list[Track]] = defaultdict(list)
        self._software: dict[int, dict[str, object]] = {}
        self._nights: dict[int, list[tuple[Track, int]]] = defaultdict(list)
        for track in tracks:
            row = track.points[-1].row
            self._cases[row.op, row.case].append(track)
            for index, point in enumerate(() if track.disturbed else track.points):
                self._nights[point.night].append((track, index))
        self.slowness: dict[int, float] = {}  # Each night has a log factor on all of its times.
        self._controls: dict[int, int] = {}
        self._follow_controls()

    def _follow_controls(self) -> None:
        """Hold each night's unchanged rows against their own earlier levels."""
        levels: dict[Track, float] = {}
        ages: dict[Track, int] = {}
        for night, entries in sorted(self._nights.items()):
            recent = list(self.slowness.values())[-3:]
            usual = median(recent) if recent else 0.0
            changes = [
                track.logs[index] - levels[track] - usual
                for track, index in entries
                if index and track.versions[index] == track.versions[index - 1]
            ]
            slowness = self.slowness[night] = usual + common_change(changes)
            self._controls[night] = len(changes)
            for track, index in entries:
                kept = index and track.versions[index] == track.versions[index - 1]
                age = ages[track] = min(ages[track] + 1, _MEMORY) if kept else 1
                level = levels.get(track, 0.0)
                levels[track] = level + (track.logs[index] - slowness - level) / age

    def controls(self, night: int) -> int:
        """How many rows of that night ran the same code as in their run before."""
        return self._controls.get(night, 0)

    def siblings(self, track: Track) -> list[Track]:
        row = track.points[-1].row
        return [other for other in self._cases[row.op, row.case] if other is not track]

    def software(self, run: Run) -> dict[str, object]:
        if id(run) not in self._software:
            self._software[id(run)] = software_versions(run)
        return self._software[id(run)]

    def shift(self, baseline: int, threshold_percent: float) -> Shift | None:
        """The move of the unchanged rows since the baseline, if it is beyond the threshold."""
        nights = [night for night in self.slowness if night >= baseline]
        if len(nights) < 2 or self.controls(nights[-1]) < 2:
            return None
        before = median(self.slowness[night] for night in nights[: min(len(nights) // 4, 4) + 1])
        change = self.slowness[nights[-1]] - before
        if abs(change) <= math.log1p(threshold_percent / 100):
            return None
        moved = list(takewhile(lambda n: (self.slowness[n] - before) / change > 0.5, nights[:0:-1]))
        last, first = (self._point(night) for night in (nights[-len(moved) - 1], moved[-1]))
        return Shift(
            device=first.run.environment.device.product,
            protocol=first.run.method.label if first.run.method else "",
            change_percent=percent(change),
            rows=self.controls(nights[-1]),
            runs=len(moved),
            since=first.name,
            changes=changed_values(self.software(last.run), self.software(first.run)),
        )

    def _point(self, night: int) -> Point:
        track, index = self._nights[night][0]
        return track.points[index]


def changes_in(values: Sequence[object]) -> set[int]:
    """The indices of the values that differ from the one before."""
    return {index for index in range(1, len(values)) if values[index] != values[index - 1]}
