"""The two sides of a comparison, and what it found."""

import math
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from kbench.model.rows import Row

Verdict = Literal[
    "broken",
    "slower",
    "inconclusive",
    "same",
    "faster",
    "fixed",
    "added",
    "removed",
    "incomparable",
]
WORST_FIRST: tuple[Verdict, ...] = get_args(Verdict)
FORMAT_VERSION = 1
_SIDE_KEYS = ("status", "reason", "median_ns", "warnings", "tunables", "sources")


@dataclass(frozen=True)
class Revision:
    """One of the two things compared."""

    label: str  # The user gave this name: a revision, "." or a folder.
    commit: str | None = None
    dirty: bool = False


@dataclass(frozen=True)
class Checkout:
    """A private copy of a revision, which stands in for the user's checkout in every import."""

    revision: Revision
    root: Path
    original: Path  # The user's own checkout has this root.
    absent_submodules: tuple[str, ...] = ()

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def tidy(self, message: str) -> str:
        """Rewrite this copy's paths, which will soon be gone, relative to the repository's root."""
        for spelling in (str(self.root), os.path.relpath(self.root)):
            message = message.replace(f"{spelling}/", "").replace(spelling, "the repository")
        return message


@dataclass(frozen=True)
class ComparedRow:
    case: str
    implementation: str
    op: str
    verdict: Verdict
    speedup: float | None = None  # The base's time is divided by the head's.
    interval: tuple[float, float] | None = None
    reason: str | None = None  # This says why there is no speedup, or no decision.
    rounds: int = 0
    changes: tuple[str, ...] = ()  # They describe registers, spills, shared memory and tunables.
    base: Row | None = None  # A side is None where its revision has no such implementation.
    head: Row | None = None

    def to_json(self) -> dict[str, Any]:
        sides = {"base": self.base, "head": self.head}
        return vars(self) | {name: row and row.excerpt(*_SIDE_KEYS) for name, row in sides.items()}


@dataclass(frozen=True)
class Comparison:
    base: Revision
    head: Revision
    threshold_percent: float
    interleaved: bool  # Stored runs are not interleaved.
    results: tuple[ComparedRow, ...]  # The worst comes first.
    device: str | None = None
    protocol: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def geometric_mean(self) -> float | None:
        """The geometric mean of the speedups of every row that has one."""
        logs = [math.log(row.speedup) for row in self.results if row.speedup]
        return math.exp(sum(logs) / len(logs)) if logs else None

    @property
    def exit_code(self) -> int:
        verdicts = {row.verdict for row in self.results}
        if verdicts & {"broken", "slower"}:
            return 1
        return 0 if verdicts - {"added", "removed", "incomparable"} else 3

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            **asdict(replace(self, results=())),
            "results": tuple(row.to_json() for row in self.results),
            "geometric_mean": self.geometric_mean,
        }


def worst_first(rows: list[ComparedRow]) -> tuple[ComparedRow, ...]:
    return tuple(sorted(rows, key=lambda row: (WORST_FIRST.index(row.verdict), row.speedup or 1)))
