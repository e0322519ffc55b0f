"""What a folder of stored runs shows over time."""

from dataclasses import dataclass
from typing import Any, Literal

from kbench.model.rows import Row, Run

State = Literal[
    "broken", "regressed", "inconclusive", "steady", "improved", "new", "failing", "ended"
]
FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True, eq=False)
class Point:
    """A row, with its place in a history."""

    row: Row
    run: Run
    night: int  # Nights are counted from the oldest.
    folder: str  # The run's folder is relative to the folder that was read.
    observed_at: str  # The night began at this time, in UTC and ISO 8601.

    @property
    def time_ns(self) -> float | None:
        """A time below the timer's resolution counts as none."""
        return self.row.time_ns or None

    @property
    def name(self) -> str:
        return self.run.commit[:10] if self.run.commit else self.folder

    def to_json(self) -> dict[str, Any]:
        return {
            "run": self.folder,
            "observed_at": self.observed_at,
            "commit": self.run.commit,
            "status": self.row.status,
            "median_ns": self.time_ns,
        }


@dataclass(frozen=True)
class Step:
    """A lasting change of level between two neighbouring runs."""

    before: Point
    after: Point
    change_percent: float  # A positive change is slower.
    changes: tuple[str, ...] = ()  # These driver and library versions changed with it.

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"before": self.before.to_json(), "after": self.after.to_json()}


@dataclass(frozen=True)
class Series:
    """One implementation on one workload, on one kind of hardware and under one protocol."""

    case: str
    implementation: str
    op: str
    device: str
    protocol: str
    state: State
    reason: str | None
    points: tuple[Point, ...]  # The oldest comes first.
    steps: tuple[Step, ...] = ()
    baseline: Point | None = None
    baseline_ns: float | None = None  # The series had this level around the baseline run.
    latest_ns: float | None = None  # It had this level at the latest run.
    drift_percent: float | None = None  # Drift is from one level to the other; positive is slower.
    imported_from: str | None = None  # It names the other tool that measured it.
    own_drift_percent: float | None = None  # This is the drift without the machine's share.


@dataclass(frozen=True)
class Shift:
    """A move of most unchanged rows of one machine together, from the baseline to the latest."""

    device: str
    protocol: str
    change_percent: float  # A positive change is slower.
    rows: int  # The latest run has this many unchanged rows.
    runs: int  # This many of the latest runs in a row show it.
    since: str  # The first of them has this commit, or else this folder.
    changes: tuple[str, ...] = ()  # These driver and library versions changed with it.


@dataclass(frozen=True)
class History:
    runs: int  # The shards of one night count once.
    threshold_percent: float
    results: tuple[Series, ...]  # The worst comes first.
    notes: tuple[str, ...] = ()
    shifts: tuple[Shift, ...] = ()

    @property
    def exit_code(self) -> int:
        if any(series.state in ("broken", "regressed") for series in self.results):
            return 1
        return 0 if any(series.latest_ns for series in self.results) else 3

    def to_json(self) -> dict[str, Any]:
        results = [
            {
                **vars(series),
                "points": [point.to_json() for point in series.points],
                "steps": [step.to_json() for step in series.steps],
                "baseline": series.baseline and series.baseline.to_json(),
            }
            for series in self.results
        ]
        nested = {"results": results, "shifts": list(map(vars, self.shifts))}
        return {"format_version": FORMAT_VERSION, **vars(self), **nested}
