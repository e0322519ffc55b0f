"""What a run over a problem set adds up to: the share that is right, and KernelBench's `fast_p`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from kbench.model.case import REFERENCE

if TYPE_CHECKING:
    from kbench.model.rows import Row

PROBLEM_SET = "problem_set"  # The rows that are scored have this label.
THRESHOLDS = (0, 1, 2)
_RIGHT = ("passed", "checked")


@dataclass(frozen=True)
class Score:
    """One implementation over all the problems, those that nothing could be judged on included."""

    implementation: str
    problems: int
    right: int
    unjudged: int  # The reference gave no answer, or the row was skipped.
    speedups: tuple[float, ...]  # They are against the reference, and only of right solutions.
    within_noise: int  # So many are above 1, but have an interval that reaches down to it.

    def fast(self, threshold: float) -> float | None:
        """The share that is right and faster than this. It is None if none was timed."""
        if not threshold:
            return self.right / self.problems
        if self.right and not self.speedups:
            return None
        return sum(speedup > threshold for speedup in self.speedups) / self.problems

    def to_json(self) -> dict[str, Any]:
        return {
            "implementation": self.implementation,
            "problems": self.problems,
            "right": self.right,
            "unjudged": self.unjudged,
            "without_speedup": self.right - len(self.speedups),
            "within_noise": self.within_noise,
            "fast_p": {str(threshold): self.fast(threshold) for threshold in THRESHOLDS},
        }


def scores_of(rows: Iterable["Row"]) -> list[Score]:
    problems, solutions = set(), defaultdict(list)
    for row in rows:
        if PROBLEM_SET in row.labels:
            problems.add((row.op, row.case))
            if row.implementation != REFERENCE:
                solutions[row.implementation].append(row)
    return [_score(name, len(problems), own) for name, own in solutions.items()]


def _score(name: str, problems: int, rows: list["Row"]) -> Score:
    timed = [
        (row.speedup, (row.speedup_interval or (row.speedup,))[0])
        for row in rows
        if row.speedup and "baseline" not in row.labels
    ]
    return Score(
        name,
        problems,
        right=sum(row.status in _RIGHT for row in rows),
        unjudged=sum(row.status in ("skipped", "invalid_reference") for row in rows),
        speedups=tuple(speedup for speedup, _ in timed),
        within_noise=sum(lowest <= 1 < speedup for speedup, lowest in timed),
    )
