"""The state of one series in a history, from three views of it.

Its ratio to another row of its case shows an edit best. Its time over the machine's shows a change
that has no such partner. Its bare time shows what moved every row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import median

from kbench.analysis.evidence import (
    WILD,
    assumed_noise,
    baseline_of,
    is_disturbed,
    more_or_less,
    percent,
    stored_time_error,
    time_error,
    times_blame,
)
from kbench.analysis.partners import Pair
from kbench.analysis.tracks import Machine, Track, changes_in
from kbench.analysis.verdicts import changed_values, software_versions
from kbench.model.archive import Archive
from kbench.model.history import Point, Series, Step
from kbench.stats.between_runs import run_noise
from kbench.stats.changepoints import LEVEL_RUNS, Doubt, Trend, follow

_RECENT_RUNS = 20


@dataclass(frozen=True)
class Criteria:
    threshold_percent: float
    series: int
    baseline: int  # This is an index into the list of nights.
    archive: Archive

    @property
    def limit(self) -> float:
        return math.log1p(self.threshold_percent / 100)

    def start(self, points: Sequence[Point]) -> int:
        since = (index for index, point in enumerate(points) if point.night >= self.baseline)
        return next(since, len(points) - 1)


@dataclass(frozen=True)
class _View:
    trend: Trend
    points: Sequence[Point]
    remark: str | None = None


def assess(series: Series, track: Track, machine: Machine, criteria: Criteria) -> Series:
    start = criteria.start(track.points)
    judge = _Judge(track, machine, criteria)
    bare = judge.bare()
    series = replace(
        series,
        baseline=track.points[start],
        baseline_ns=bare.trend.baseline_level,
        latest_ns=bare.trend.latest_level,
        drift_percent=bare.trend.drift_percent,
    )
    if len((track.with_shared or track).points) < 2:
        return series
    view, own_drift = judge.decide(bare)
    trend, points = view.trend, view.points
    series = replace(
        series,
        state=trend.state,
        reason=_explanation(view, criteria),
        steps=tuple(_step(points[index - 1], points[index], size) for index, size in trend.steps),
        own_drift_percent=own_drift,
    )
    # A regression stands until a sound run clears it.
    latest = series.points[-1]
    unheard = is_disturbed(latest.row) and (points[-1] is not latest or points is track.points)
    if unheard and trend.state != "regressed":
        return replace(series, state="inconclusive", reason="the device was shared during the run")
    return series


class _Judge:
    def __init__(self, track: Track, machine: Machine, criteria: Criteria) -> None:
        self._track, self._machine, self._criteria = track, machine, criteria
        self._noise = assumed_noise(track.points[-1].run)
        self._edits = changes_in(track.versions)
        self._upgrades = changes_in([machine.software(point.run) for point in track.points])
        self._slowness = [machine.slowness.get(point.night, 0.0) for point in track.points]
        self._time_error = cache(lambda i: time_error(track.points[i].row, criteria.archive))

    def bare(self) -> _View:
        return self._of_times(self._track.logs, math.hypot(self._noise.machine, self._noise.time))

    def decide(self, bare: _View) -> tuple[_View, float]:
        """Return the view that gives the state, and the row's own drift in percent."""
        trend = bare.trend
        change = trend.change_of(self._track.logs)
        own_drift = percent(change - trend.change_of(self._slowness))
        # Most series end here, which keeps a long history quick.
        may_hide = self._noise.erratic and _between(trend, self._edits | self._upgrades)
        may_hide |= self._track.with_shared is not None
        if trend.state == "steady" and abs(change) < self._criteria.limit / 2 and not may_hide:
            return bare, own_drift
        paired, net = self._paired(), self._net()
        own_drift = paired.trend.drift_percent if paired else own_drift
        if self._track.disturbed:
            return paired or _undecided(bare), own_drift
        views = filter(None, (paired, self._lasting(bare), net))
        if changed := [view for view in views if view.trend.direction]:
            return max(changed, key=lambda view: view.trend.direction), own_drift
        if trend.direction:
            moved = more_or_less(percent(change))
            why = f"counts if it lasts for {LEVEL_RUNS} runs"
            why = "the machine alone can explain" if self._is_plateau(trend) else why
            return replace(_undecided(bare), remark=f"took {moved}, which {why}"), own_drift
        steady = (view for view in (paired, bare, net) if view and view.trend.state == "steady")
        return next(steady, paired or bare), own_drift

    def _of_times(self, logs: Sequence[float], assumed: float) -> _View:
        points, causes = self._track.points, self._edits | self._upgrades
        within = median(stored_time_error(point.row) for point in points[-_RECENT_RUNS:])
        least = max(_noise_between(logs, causes, assumed), within)
        doubt = Doubt(self._criteria.series, least, self._noise.erratic, self._time_error)
        start = self._criteria.start(points)
        return _View(follow(logs, start, self._criteria.threshold_percent, doubt, causes), points)

    def _lasting(self, bare: _View) -> _View | None:
        """The bare times count once their change has lasted, or came with new software."""
        trend = bare.trend
        change, shared = trend.change_of(self._track.logs), trend.change_of(self._slowness)
        if not (trend.lasting or _between(trend, self._upgrades)) or self._is_plateau(trend):
            return None
        others = self._machine.controls(self._track.points[-1].night) > 1
        if others and abs(change - shared) <= self._criteria.limit < abs(shared):
            return replace(bare, remark="moved with the other rows")
        return bare

    def _is_plateau(self, trend: Trend) -> bool:
        """Whether the machine alone could hold the bare times where they are."""
        within = abs(trend.change_of(self._track.logs)) < self._noise.plateau
        return within and not _between(trend, self._upgrades)

    def _net(self) -> _View:
        """View the times without the machine's share."""
        track, noise = self._track, self._noise
        logs = [log - slowness for log, slowness in zip(track.logs, self._slowness, strict=True)]
        blind = not all(self._machine.controls(point.night) for point in track.points[1:])
        view = self._of_times(logs, math.hypot(noise.time, noise.machine if blind else 0))
        trend = view.trend
        if not trend.direction:
            return view
        # A row that stood still while the others moved has not changed.
        moved = trend.direction * trend.change_of(track.logs) > self._criteria.limit
        caused = _between(trend, self._edits | self._upgrades)
        return (
            view if moved and (caused or trend.lasting or not noise.erratic) else _undecided(view)
        )

    def _paired(self) -> _View | None:
        """View the ratio to a partner, unless that says nothing of this row."""
        pairs = (Pair.of(self._track, other) for other in self._machine.siblings(self._track))
        pair = min(filter(None, pairs), key=self._preference, default=None)
        if pair is None:
            return None
        upgrades = changes_in([self._machine.software(point.run) for point in pair.points])
        foreign = pair.partner_edits | upgrades
        causes = pair.edits | foreign
        logs = [ratio.log for ratio in pair.ratios]
        within = median(ratio.error for ratio in pair.ratios[-_RECENT_RUNS:])
        least = max(_noise_between(logs, causes, math.hypot(within, self._noise.ratio)), within)
        errors = [math.hypot(ratio.error, self._noise.ratio) for ratio in pair.ratios]
        doubt = Doubt(self._criteria.series, least, of_run=errors.__getitem__)
        start, threshold = self._criteria.start(pair.points), self._criteria.threshold_percent
        trend = follow(logs, start, threshold, doubt, causes)
        # A step that came with a change to the partner must neither count nor hide a later one.
        theirs = [(i, size) for i, size in trend.steps if i in foreign and not pair.owns(i, size)]
        for index, size in theirs:
            logs[index:] = [log - math.log1p(size / 100) for log in logs[index:]]
        if theirs:
            trend = follow(logs, start, threshold, doubt, causes)
        if not trend.direction:
            # Two rows that changed at once can keep their ratio.
            together = pair.partner_edits & pair.edits | upgrades
            return None if _between(trend, together) else _View(trend, pair.points)
        if not self._is_own(pair, trend, foreign):
            return None
        name = pair.partner.points[-1].row.implementation
        moved = more_or_less(percent(trend.change_of(logs)))
        return _View(trend, pair.points, f"takes {moved} against {name}")

    def _preference(self, pair: Pair) -> tuple[int, bool, float]:
        start = self._criteria.start(pair.points)
        is_baseline = baseline_of(pair.points[-1].row) == pair.partner.points[-1].row.implementation
        edits = sum(index > start for index in pair.partner_edits)
        # A partner that came later cannot show what happened before it.
        late = pair.points[start].night
        return late, not is_baseline, edits + median(ratio.error for ratio in pair.ratios)

    def _is_own(self, pair: Pair, trend: Trend, foreign: set[int]) -> bool:
        """Whether a change in the ratio is this row's doing."""
        own, partner = trend.change_of(pair.own_logs), trend.change_of(pair.partner_logs)
        if abs(partner) < WILD:
            if _between(trend, pair.edits) and not _between(trend, foreign):
                return True
            caused = (
                size for i, size in trend.steps if _between(trend, {i} & (pair.edits | foreign))
            )
            if trend.direction * sum(caused) > self._criteria.threshold_percent:
                return True
        shift = trend.change_of([self._machine.slowness.get(p.night, 0.0) for p in pair.points])
        change = trend.change_of([ratio.log for ratio in pair.ratios])
        if any(is_disturbed(pair.points[index].row) for index in (*trend.since, *trend.latest)):
            return False
        if change * trend.direction <= 0 or own * trend.direction <= self._criteria.limit:
            return False
        settled = trend.lasting or not self._noise.erratic or _between(trend, pair.edits | foreign)
        return settled and times_blame(change, own - shift, partner - shift)


def _between(trend: Trend, indices: set[int]) -> bool:
    return any(trend.since.start < index < trend.latest.stop for index in indices)


def _noise_between(logs: Sequence[float], causes: set[int], assumed: float) -> float:
    """The noise between neighbouring runs with nothing changed, or if they are few, between any."""
    pairs = range(1, len(logs))
    quiet = [index for index in pairs if index not in causes]
    if len(quiet) < LEVEL_RUNS <= len(pairs):
        quiet = list(pairs)
    return run_noise([logs[index] - logs[index - 1] for index in quiet], assumed)


def _undecided(view: _View) -> _View:
    return replace(view, trend=replace(view.trend, state="inconclusive", lost_gain=None))


def _step(before: Point, after: Point, size: float) -> Step:
    changes = changed_values(software_versions(before.run), software_versions(after.run))
    return Step(before, after, size, changes)


def _explanation(view: _View, criteria: Criteria) -> str | None:
    trend, start, found = view.trend, criteria.start(view.points), None
    if trend.lost_gain:
        index, size = trend.lost_gain
        found = f"{size:.1f}% slower than it was up to {view.points[index].name}"
    elif trend.state == "regressed" and not any(i > start and p > 0 for i, p in trend.steps):
        found = "slow drift: no single step explains it"
    return "; ".join(filter(None, (view.remark, found))) or None
