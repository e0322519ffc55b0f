"""Verdicts on the rows that two stored runs timed, with the unchanged rows as controls."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from kbench.analysis.evidence import (
    WILD,
    Noise,
    baseline_of,
    is_disturbed,
    more_or_less,
    partners_time,
    percent,
    ratio_between,
    same_code,
    time_error,
    times_blame,
)
from kbench.model.archive import Archive
from kbench.model.comparison import Verdict
from kbench.model.rows import Row
from kbench.stats.between_runs import common_change, scatter, speedup_of
from kbench.stats.sequential import Estimate, judge
from kbench.text import count

_CHANGED = ("slower", "faster")
_UNCHANGED_ODDS = 10  # A change in a row that nothing touched is held to this much more evidence.


@dataclass(frozen=True, eq=False)
class Move:
    """One row in both runs."""

    base: Row
    head: Row
    change: float  # This is the rise in log time.
    error: float
    edited: bool

    @classmethod
    def of(cls, base: Row, head: Row, archive: Archive) -> "Move":
        assert base.time_ns and head.time_ns
        same = same_code(base, head, archive)
        error = math.hypot(time_error(base, archive), time_error(head, archive))
        return cls(base, head, math.log(head.time_ns / base.time_ns), error, not same)

    @property
    def disturbed(self) -> bool:
        return is_disturbed(self.base) or is_disturbed(self.head)

    @property
    def is_control(self) -> bool:
        return not (self.edited or self.disturbed)


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    estimate: Estimate
    reason: str | None = None

    @property
    def width(self) -> float:
        low, high = self.estimate.interval
        return high / low


@dataclass(frozen=True)
class _Pairing:
    """The change in a row's ratio to another row of its case."""

    partner: Move
    change: float
    error: float
    partners_change: float


class Controls:
    """The rows of two runs on one machine. `software` names the versions that differ."""

    def __init__(
        self, moves: Sequence[Move], noise: Noise, software: Sequence[str], threshold: float
    ) -> None:
        self._noise, self._software, self._threshold = noise, "; ".join(software), threshold
        self._limit = math.log1p(threshold / 100)
        self._rows, self._edits = len(moves), sum(move.edited for move in moves)
        changes = [move.change for move in moves if move.is_control]
        self._controls = len(changes)
        self._all_moved = common_change(move.change for move in moves if not move.disturbed)
        self._shift = common_change(changes)
        self._shift_for_edits = median(changes) if changes else 0.0
        self._time_noise = math.sqrt(2) * noise.time
        self._drift = math.sqrt(2) * math.hypot(noise.machine, noise.time)
        self._pairings = self._pair(moves)
        self._widening = 1.0
        if not software:  # New software may really change many rows, which is no noise.
            self._time_noise = scatter((each - self._shift for each in changes), self._time_noise)
            untouched = (
                pairing.change / pairing.error
                for move, pairing in self._pairings.items()
                if not (move.edited or pairing.partner.edited) and move.head.speedup
            )
            self._widening = scatter(untouched, 1.0)

    def _pair(self, moves: Sequence[Move]) -> dict[Move, _Pairing]:
        cases = defaultdict(list)
        for move in moves:
            cases[move.head.op, move.head.case].append(move)
        chosen = {}
        for case in cases.values():
            for move in case:
                options = (self._pairing(move, other) for other in case if other is not move)
                if found := list(filter(None, options)):
                    chosen[move] = min(found, key=lambda each: _preference(move, each))
        return chosen

    def _pairing(self, move: Move, other: Move) -> _Pairing | None:
        before, after = ratio_between(move.base, other.base), ratio_between(move.head, other.head)
        if before is None or after is None:
            return None
        error = math.hypot(before.error, after.error, self._noise.ratio, self._noise.ratio)
        change = after.log - before.log
        theirs = partners_time(move.head, move.change, change, other.head, other.change)
        return _Pairing(other, change, error, theirs)

    def find(self, move: Move) -> Finding:
        raw = self._judged(move, move.change, math.hypot(move.error, self._drift))
        if move.disturbed:
            shared = Finding("inconclusive", raw.estimate, "the device was shared during a run")
            return (None if self._software else self._by_ratio(move)) or shared
        if self._software and raw.verdict in _CHANGED:
            together = abs(move.change - self._shift) <= self._limit < abs(self._shift)
            how = "moved with the other rows" if together and self._controls > 1 else "moved"
            return Finding(raw.verdict, raw.estimate, f"{how}, with {self._software}")
        paired, timed = self._by_ratio(move), self._by_time(move, raw)
        found = paired or timed
        # Two rows that slowed together keep their ratio.
        if found.verdict not in _CHANGED and timed.verdict in _CHANGED:
            return timed
        if found.verdict == "inconclusive":
            found = min(found, timed, key=lambda each: (each.verdict != "same", each.width))
        if found.verdict == "same" and self._unexplained(move, raw):
            reason = f"took {more_or_less(percent(move.change))}, as unchanged code did"
            return Finding("inconclusive", raw.estimate, reason)
        return found

    def _unexplained(self, move: Move, raw: Finding) -> bool:
        """Whether the time moved by more than the machine's usual drift is known to explain."""
        if self._software:
            return abs(move.change) > self._limit
        return raw.verdict in _CHANGED

    def _judged(self, move: Move, change: float, error: float) -> Finding:
        # Many rows make a false alarm likelier, but they do not make a false `same` likelier.
        alone = speedup_of(change, error, 1)
        if judge(alone, self._threshold) == "same":
            return Finding("same", alone)
        rows = (
            self._edits if move.edited else self._rows * (1 if self._software else _UNCHANGED_ODDS)
        )
        estimate = speedup_of(change, error, rows)
        return Finding(judge(estimate, self._threshold), estimate)

    def _by_ratio(self, move: Move) -> Finding | None:
        """Judge a row against its partner. None means that their ratio says nothing of this row."""
        if (pairing := self._pairings.get(move)) is None:
            return None
        partner, name = pairing.partner, pairing.partner.head.implementation
        found = self._judged(move, pairing.change, self._widening * pairing.error)
        if found.verdict not in _CHANGED:
            return None if partner.edited else found
        sound = not (partner.edited or self._software) and abs(pairing.partners_change) < WILD
        if move.edited and sound:
            return Finding(found.verdict, found.estimate, f"against {name}, which is unchanged")
        if move.disturbed or move.change * pairing.change <= 0 or abs(move.change) <= self._limit:
            return None
        # Without controls the machine may have stood still or moved with most rows.
        shifts = (
            [0] if self._software else [self._shift] if self._controls else [0, self._all_moved]
        )
        if all(
            times_blame(pairing.change, move.change - s, pairing.partners_change - s)
            for s in shifts
        ):
            also = f"; with {self._software}" if self._software else ""
            return Finding(found.verdict, found.estimate, f"against {name}, which held still{also}")
        return None

    def _by_time(self, move: Move, raw: Finding) -> Finding:
        if not self._controls:
            reason = "no row's code is unchanged, so the machine's own drift is unknown"
            return Finding(
                raw.verdict, raw.estimate, reason if raw.verdict == "inconclusive" else None
            )
        shift = self._shift_for_edits if move.edited else self._shift
        error = math.hypot(move.error, self._time_noise * math.sqrt(1 + 1 / self._controls))
        found = self._judged(move, move.change - shift, error)
        if found.verdict not in _CHANGED:
            return found
        if move.change * (move.change - shift) <= 0 or abs(move.change) <= self._limit:
            return Finding("inconclusive", raw.estimate, "did not move as the unchanged rows did")
        if self._noise.erratic and not (move.edited or self._software):
            reason = "its code is unchanged, and one time on a CPU can be this far off"
            return Finding("inconclusive", found.estimate, reason)
        return Finding(found.verdict, found.estimate, "against the times of the unchanged rows")

    def notes(self) -> list[str]:
        """Say so if the rows moved together."""
        shift = self._shift if self._controls else self._all_moved
        if abs(shift) <= self._limit or self._rows < 2:
            return []
        moved = f"took {more_or_less(percent(shift))}"
        if not self._controls:
            cause = "No row's code is unchanged, so that may be the code or the machine."
            return [f"Everything moved together: the median row {moved}. {cause}"]
        cause = (
            "That may be the new software, so a row that moved beyond the noise counts as changed."
            if self._software
            else "That is the machine, or software that kbench does not record, and it is left "
            "out of the speedups."
        )
        rows = count(self._controls, "row")
        return [
            f"Everything moved together: {rows} of unchanged code {moved} at the median. {cause}"
        ]


def _preference(move: Move, pairing: _Pairing) -> tuple[bool, bool, float]:
    is_baseline = baseline_of(move.head) == pairing.partner.head.implementation
    return pairing.partner.edited, not is_baseline, pairing.error
