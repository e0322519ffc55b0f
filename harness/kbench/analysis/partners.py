"""Two series of one case, in the runs that timed them in turns."""

import math
from dataclasses import dataclass
from statistics import median

from kbench.analysis.evidence import Ratio, partners_time, ratio_between, times_blame
from kbench.analysis.tracks import Track, changes_in
from kbench.model.history import Point
from kbench.stats.changepoints import LEVEL_RUNS


@dataclass(frozen=True)
class Pair:
    partner: Track
    points: list[Point]
    ratios: list[Ratio]
    own_logs: list[float]
    partner_logs: list[float]
    edits: set[int]
    partner_edits: set[int]

    @classmethod
    def of(cls, track: Track, partner: Track) -> "Pair | None":
        latest = track.points[-1].night
        track, partner = (each.with_shared or each for each in (track, partner))
        places = {point.night: index for index, point in enumerate(partner.points)}
        found = [
            (own, other, ratio)
            for own, point in enumerate(track.points)
            if (other := places.get(point.night)) is not None
            and (ratio := ratio_between(point.row, partner.points[other].row))
        ]
        # An old ratio says nothing of code that has been timed since, on a device of its own.
        timed = max(
            v for v, p in zip(track.versions, track.points, strict=True) if p.night <= latest
        )
        if len(found) < 2 or track.versions[found[-1][0]] < timed:
            return None
        return cls(
            partner,
            [track.points[own] for own, _, _ in found],
            [ratio for _, _, ratio in found],
            [track.logs[own] for own, _, _ in found],
            [
                partners_time(
                    track.points[own].row,
                    track.logs[own],
                    ratio.log,
                    partner.points[other].row,
                    partner.logs[other],
                )
                for own, other, ratio in found
            ],
            changes_in([track.versions[own] for own, _, _ in found]),
            changes_in([partner.versions[other] for _, other, _ in found]),
        )

    def owns(self, index: int, step_percent: float) -> bool:
        """Whether the times around a step in the ratio show that it was this row's."""
        if index in self.partner_edits and index not in self.edits:
            return False
        own, partner = (
            median(logs[index : index + LEVEL_RUNS]) - median(logs[:index][-LEVEL_RUNS:])
            for logs in (self.own_logs, self.partner_logs)
        )
        return bool(step_percent) and times_blame(math.log1p(step_percent / 100), own, partner)
