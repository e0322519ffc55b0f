"""The two sides of a comparison, and what it found."""

import os
import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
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
_SIDE_KEYS = (
    "status",
    "reason",
    "median_ns",
    "warnings",
    "tunables",
    "sources",
    "peak_bytes",
    "launches",
    "idle_share",
)


@dataclass(frozen=True)
class Revision:
    """One of the two things compared."""

    label: str  # The user gave this name: a revision, "." or a folder.
    commit: str | None = None
    dirty: bool = False


@dataclass(frozen=True)
class OwnPackage:
    """A package of the repository's, of which another copy is installed."""

    installed: Path
    copies: tuple[Path, ...]  # The revision has it here. Only a single copy can be imported.


@dataclass(frozen=True)
class Checkout:
    """A private copy of a revision, which stands in for the user's checkout in every import."""

    revision: Revision
    root: Path
    original: Path  # The user's own checkout has this root.
    absent_submodules: tuple[str, ...] = ()
    packages: Mapping[str, OwnPackage] = field(default_factory=dict)  # Keys are import names.

    def name_of(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)

    def tidy(self, message: str) -> str:
        """Rewrite this copy's paths, which will soon be gone, relative to the repository's root."""
        for spelling in (str(self.root), os.path.relpath(self.root)):
            message = message.replace(f"{spelling}/", "").replace(spelling, "the repository")
        return message


@dataclass(frozen=True)
class Footprint:
    """What a worker has used so far, as of the end of one row."""

    status: str
    files: frozenset[Path]
    ran_a_program: bool  # The kernel started another program, whose reading cannot be seen.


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
    changes: tuple[str, ...] = ()  # They describe launches, compile figures, memory and tunables.
    base: Row | None = None  # A side is None where its revision has no such implementation.
    head: Row | None = None
    not_run: bool = False  # Code that the verdict depends on could not be run here.
    device_index: int | None = None  # In a comparison on several devices, this one ran both sides.

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.op, self.case, self.implementation)

    @property
    def unjudged(self) -> bool:
        """Whether the row might hide a regression."""
        return self.verdict != "broken" and (self.not_run or bool(self.head and self.head.failed))

    def to_json(self) -> dict[str, Any]:
        sides = {"base": self.base, "head": self.head}
        return vars(self) | {name: row and row.excerpt(*_SIDE_KEYS) for name, row in sides.items()}


@dataclass(frozen=True)
class LeftOut:
    """A row that was not measured, because nothing that it depends on differs."""

    op: str
    case: str
    implementation: str


@dataclass(frozen=True)
class MeanSpeedup:
    """The geometric mean of one implementation's speedups."""

    op: str
    implementation: str
    speedup: float
    rows: int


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
    left_out: tuple[LeftOut, ...] = ()

    @property
    def geometric_mean(self) -> float | None:
        """The geometric mean of the speedups of every row that has one."""
        speedups = [row.speedup for row in self.results if row.speedup]
        return statistics.geometric_mean(speedups) if speedups else None

    @property
    def geometric_means(self) -> tuple[MeanSpeedup, ...]:
        """A mean for each implementation of each op, with the worst first."""
        speedups: dict[tuple[str, str], list[float]] = {}
        for row in self.results:
            if row.speedup:
                speedups.setdefault((row.op, row.implementation), []).append(row.speedup)
        means = (
            MeanSpeedup(op, name, statistics.geometric_mean(own), len(own))
            for (op, name), own in speedups.items()
        )
        return tuple(sorted(means, key=lambda mean: mean.speedup))

    @property
    def unjudged(self) -> tuple[ComparedRow, ...]:
        """Comparing stored runs runs nothing, and each run has reported its own failures."""
        return tuple(row for row in self.results if row.unjudged and self.interleaved)

    @property
    def exit_code(self) -> int:
        verdicts = {row.verdict for row in self.results}
        if verdicts & {"broken", "slower"}:
            return 1
        if self.unjudged:
            return 3
        return 0 if self.left_out or verdicts - {"added", "removed", "incomparable"} else 3

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            **asdict(replace(self, results=())),
            "results": tuple(row.to_json() for row in self.results),
            "geometric_mean": self.geometric_mean,
            "geometric_means": tuple(map(asdict, self.geometric_means)),
        }


def worst_first(rows: list[ComparedRow]) -> tuple[ComparedRow, ...]:
    return tuple(sorted(rows, key=lambda row: (WORST_FIRST.index(row.verdict), row.speedup or 1)))
