"""Results as every reader sees them: a run, and a row for each case and implementation."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from kbench.model.case import KERNELBENCH, Case, Implementation
from kbench.model.environment import Environment
from kbench.model.launches import DROPPED_SAMPLES, Launch
from kbench.model.outcome import (
    DEVICE_LABEL,
    Accuracy,
    Ceilings,
    KernelReport,
    Outcome,
    Roofline,
    has_time,
    is_failure,
)
from kbench.model.protocols import Method, by_statistic
from kbench.model.scores import PROBLEM_SET, scores_of


@dataclass(frozen=True, slots=True)
class Source:
    """A file that an implementation loaded."""

    path: str  # A path inside the repository is relative to its root.
    digest: str


@dataclass(frozen=True, slots=True)
class Row:
    """One implementation on one case. A row that failed has no time."""

    case: str
    implementation: str
    status: str
    reason: str | None = None
    median_ns: float | None = None
    speedup: float | None = None
    speedup_interval: tuple[float, float] | None = None
    warnings: tuple[str, ...] = ()

    op: str = ""  # A case's name is unique only within its op.
    group: str = ""  # The points of a sweep share this name.
    point: Mapping[str, Any] = field(default_factory=dict)
    preset: str | None = None
    primary: bool = False
    language: str | None = None
    tunables: Mapping[str, Any] = field(default_factory=dict)

    statistic: str = "median"  # `time_ns` and `interval_ns` are of this statistic.
    mean_ns: float | None = None
    interval_ns: tuple[float, float] | None = None
    sample_count: int | None = None
    stop_reason: str | None = None
    host_ns: float | None = None
    baseline_ns: float | None = None  # The reference took this in the blocks behind `speedup`.
    bytes_per_call: float | None = None
    flops_per_call: float | None = None
    peak_bytes: int | None = None
    setup_ns: float | None = None
    roofline: Roofline | None = None
    accuracy: Accuracy | None = None
    kernels: tuple[KernelReport, ...] = ()  # Listings and binaries are stored apart, as objects.
    labels: Mapping[str, str] = field(default_factory=dict)

    # These fields are set once the row is stored.
    workload_digest: str | None = None
    implementation_digest: str | None = None
    protocol_digest: str | None = None
    environment_digest: str | None = None
    samples_digest: str | None = None
    compile_report_digest: str | None = None
    sources: tuple[Source, ...] = ()
    record: str | None = None  # The row's record is records/NAME.json, with this NAME.
    imported_from: str | None = None  # It names the other tool that measured it.
    folder: Path | None = field(default=None, compare=False)

    # These come from one untimed call. They are last, as a caller may give the rest by position.
    launches: tuple[Launch, ...] | None = None
    idle_share: float | None = None
    why_no_launches: str | None = None

    @classmethod
    def of(
        cls, case: Case, implementation: Implementation, outcome: Outcome, statistic: str = "median"
    ) -> Row:
        timing = outcome.timing if has_time(outcome.status) else None
        speedup = outcome.speedup if timing else None
        tunables = implementation.tunables if outcome.tunables is None else outcome.tunables
        scored = {PROBLEM_SET: KERNELBENCH} if case.problem_kind == KERNELBENCH else {}
        return cls(
            case=case.name,
            implementation=implementation.name,
            status=outcome.status,
            reason=outcome.reason,
            median_ns=timing.median_ns if timing else None,
            speedup=speedup.ratio if speedup else None,
            speedup_interval=speedup.interval if speedup else None,
            warnings=tuple(outcome.warnings),
            op=case.op,
            group=case.group or case.name,
            point=dict(case.point),
            preset=case.preset,
            primary=case.primary,
            language=implementation.language,
            tunables=dict(tunables),
            statistic=statistic,
            mean_ns=timing.mean_ns if timing else None,
            interval_ns=timing.interval_ns if timing else None,
            sample_count=len(timing.samples_ns) if timing else None,
            stop_reason=timing.stop_reason if timing else None,
            host_ns=timing.host_ns if timing else None,
            baseline_ns=speedup.baseline_ns if speedup else None,
            bytes_per_call=(
                case.bytes_per_call if outcome.bytes_per_call is None else outcome.bytes_per_call
            ),
            flops_per_call=case.flops_per_call,
            peak_bytes=outcome.peak_bytes if timing else None,
            setup_ns=outcome.setup_ns if timing else None,
            roofline=outcome.roofline if timing else None,
            accuracy=outcome.accuracy,
            kernels=tuple(replace(k, listing=None, binary=None) for k in outcome.kernels),
            labels={**outcome.labels, **scored},
            launches=outcome.launches if timing else None,
            idle_share=outcome.idle_share if timing else None,
            why_no_launches=outcome.why_no_launches if timing else None,
        )

    @property
    def key(self) -> tuple[str, str, str]:
        return (self.op, self.case, self.implementation)

    @property
    def failed(self) -> bool:
        return is_failure(self.status)

    @property
    def time_ns(self) -> float | None:
        """The protocol's primary statistic."""
        return by_statistic(self.statistic, self.median_ns, self.mean_ns)

    @property
    def bytes_per_s(self) -> float | None:
        return self._rate(self.bytes_per_call)

    @property
    def flops_per_s(self) -> float | None:
        return self._rate(self.flops_per_call)

    @property
    def dropped_samples(self) -> int:
        """`--timer kernels` left out this many, whose launches were not the usual ones."""
        return int(self.labels.get(DROPPED_SAMPLES, 0))

    @property
    def device_index(self) -> int | None:
        """Which device ran the row, in a run on several."""
        index = self.labels.get(DEVICE_LABEL, "")
        return int(index) if index.isdecimal() else None

    def _rate(self, per_call: float | None) -> float | None:
        time_ns = self.time_ns
        return per_call * 1e9 / time_ns if per_call and time_ns else None

    def to_json(self) -> dict[str, Any]:
        """The row as `--json` prints it."""
        return {
            "op": self.op,
            "case": self.case,
            "implementation": self.implementation,
            "status": self.status,
            "reason": self.reason,
            "median_ns": self.median_ns,
            "interval_ns": list(self.interval_ns) if self.interval_ns else None,
            "speedup": self.speedup,
            "speedup_interval": list(self.speedup_interval) if self.speedup_interval else None,
            "warnings": list(self.warnings),
            "peak_bytes": self.peak_bytes,
            "setup_ns": self.setup_ns,
            **self.excerpt("launches", "idle_share", "why_no_launches"),
            "dropped_samples": self.dropped_samples,
            "device_index": self.device_index,
        }

    def excerpt(self, *names: str) -> dict[str, Any]:
        """Return these fields for JSON that nests a row, where `median_ns` holds `time_ns`."""
        special = {
            "median_ns": self.time_ns,
            "sources": tuple(map(asdict, self.sources)),
            "launches": None if self.launches is None else [e.to_json() for e in self.launches],
        }
        return {name: special.get(name, getattr(self, name)) for name in names}


@dataclass(frozen=True)
class Run:
    """Rows from one model of device and one timer. `Run(rows, environment)` was only checked."""

    results: tuple[Row, ...]
    environment: Environment
    method: Method | None = None
    ceilings: Ceilings | None = None
    path: Path | None = None  # A run that was not stored has no path.
    command: tuple[str, ...] = ()
    commit: str | None = None
    dirty: bool = False
    repository: str | None = None  # The address uses https.
    started_at: datetime | None = None  # The time is in UTC.
    shard: tuple[int, int] | None = None
    complete: bool = True  # A run that is under way or was interrupted is not complete.
    protocol_digest: str | None = None
    environment_digest: str | None = None
    imported_from: str | None = None
    # Stored runs that were read as one are its parts. The fields above then come from the first.
    parts: tuple[Run, ...] = ()

    @property
    def exit_code(self) -> int:
        if any(row.failed for row in self.results):
            return 1
        return 0 if any(row.status != "skipped" for row in self.results) else 3

    @property
    def stored_runs(self) -> tuple[Run, ...]:
        """The run's parts, or else the run itself."""
        return self.parts or (self,)

    @property
    def device_indices(self) -> set[int]:
        """The devices that the rows ran on."""
        found = set[int]()
        for part in self.stored_runs:
            own = {row.device_index for row in part.results} or {None}
            found |= {part.environment.index if index is None else index for index in own}
        return found

    def to_json(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        scores = [score.to_json() for score in scores_of(self.results)]
        return {
            "backend": self.environment.backend,
            "device": self.environment.device.product,
            "protocol": self.method.protocol if self.method else None,
            "timer": self.method.timer if self.method else None,
            "path": str(self.path) if self.path else None,
            "results": [row.to_json() for row in self.results],
            **({"scores": scores} if scores else {}),
        }


def combine(runs: Iterable[Run]) -> Run:
    """Several runs as one, whose `parts` they are."""
    parts = tuple(part for run in runs for part in run.stored_runs)
    if len(parts) == 1:
        return parts[0]
    return replace(
        parts[0],
        results=tuple(row for part in parts for row in part.results),
        path=None,
        shard=None,
        dirty=any(part.dirty for part in parts),
        complete=all(part.complete for part in parts),
        parts=parts,
    )


def group_shards(
    runs: Iterable[Run],
    kind: Callable[[Run], Hashable],
    together: Callable[[Run, Run], bool] = lambda first, run: True,
) -> list[list[Run]]:
    """The runs in groups, each of which is the pieces of one measurement.

    A run joins the latest group of its kind, unless it repeats one of that group's rows, or
    `together` denies that it belongs with the group's first run.
    """
    groups: list[list[Run]] = []
    latest: dict[Hashable, tuple[list[Run], set[tuple[str, str, str]]]] = {}
    for run in runs:
        keys = {row.key for row in run.results}
        group, seen = latest.get(own_kind := kind(run), ([], set()))
        if not (group and seen.isdisjoint(keys) and together(group[0], run)):
            group, seen = latest[own_kind] = [], set()
            groups.append(group)
        group.append(run)
        seen.update(keys)
    return groups
