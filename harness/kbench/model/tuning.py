"""What a search found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from kbench.model.rows import Row

FORMAT_VERSION = 1
_TRIAL_KEYS = ("tunables", "status", "reason", "median_ns", "speedup")

# `tuned` beat the default, `fixed` runs where the default does not, and `kept` is the default.
Conclusion = Literal["tuned", "fixed", "kept", "failed", "skipped"]


@dataclass(frozen=True)
class TunedRow:
    op: str
    case: str
    implementation: str
    verdict: Conclusion
    default: Row
    reason: str | None = None
    tunables: Mapping[str, Any] = field(default_factory=dict)  # The user pastes these.
    median_ns: float | None = None  # This time is with those tunables.
    speedup: float | None = None  # The speedup over the default is from the fresh comparison only.
    interval: tuple[float, float] | None = None
    changes: tuple[str, ...] = ()  # They describe registers, spills and shared memory.
    space_size: int = 0
    trials: tuple[Row, ...] = ()  # Their speedups over the default only guide the search.

    def to_json(self) -> dict[str, Any]:
        trials = tuple(trial.excerpt(*_TRIAL_KEYS) for trial in self.trials)
        return vars(self) | {"default": self.default.excerpt(*_TRIAL_KEYS), "trials": trials}


@dataclass(frozen=True)
class Tuning:
    device: str
    protocol: str
    results: tuple[TunedRow, ...]

    @property
    def exit_code(self) -> int:
        """A wrong configuration is only rejected. A wrong default is a kernel that failed."""
        if any(row.verdict == "failed" or row.default.failed for row in self.results):
            return 1
        return 0 if any(row.verdict != "skipped" for row in self.results) else 3

    def to_json(self) -> dict[str, Any]:
        results = tuple(row.to_json() for row in self.results)
        return {"format_version": FORMAT_VERSION, **vars(self), "results": results}
