"""What a worker found out about one implementation on one case."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

Status = Literal[
    "passed",
    "checked",
    "skipped",
    "incorrect_shape",
    "incorrect_dtype",
    "incorrect_numerical",
    "compile_error",
    "runtime_error",
    "timeout",
    "resource_exceeded",
    "invalid_reference",
    "policy_violation",
    "suspected_reward_hack",
]
StopReason = Literal["stable", "max_time", "max_samples"]
Statistic = Literal["median", "mean"]
_T = TypeVar("_T")


def by_statistic(statistic: str, for_median: _T, for_mean: _T) -> _T:
    """Whichever of the two goes with a protocol's statistic. Every such choice is made here."""
    return for_mean if statistic == "mean" else for_median


def is_failure(status: str) -> bool:
    return status not in ("passed", "checked", "skipped")


class Failure(Exception):
    """Ends one row with a status that has no time. `skipped` is one of them."""

    def __init__(self, status: Status, reason: str, accuracy: "Accuracy | None" = None) -> None:
        super().__init__(status, reason, accuracy)
        self.status = status
        self.reason = reason
        self.accuracy = accuracy

    def __str__(self) -> str:
        return self.reason

    def outcome(self) -> "Outcome":
        return Outcome(self.status, self.reason, accuracy=self.accuracy)


def as_reference_failure(failure: Failure) -> Failure:
    """What a failure means when it is the reference's: the case has no right answer here."""
    if failure.status in ("skipped", "invalid_reference"):
        return failure
    if failure.status == "resource_exceeded":
        return Failure("skipped", f"the reference does not fit in memory: {failure.reason}")
    return Failure("invalid_reference", f"the reference failed: {failure.reason}")


@dataclass(frozen=True)
class Timing:
    """Times of one call."""

    samples_ns: tuple[float, ...]  # in the order taken
    median_ns: float
    mean_ns: float
    interval_ns: tuple[float, float]  # 95%, of the method's statistic
    stop_reason: StopReason
    host_ns: float  # how long the call took to return
    calls_per_sample: int = 1

    def time_ns(self, statistic: str) -> float:
        return by_statistic(statistic, self.median_ns, self.mean_ns)


@dataclass(frozen=True)
class Speedup:
    """From interleaved blocks of reference and candidate."""

    ratio: float
    interval: tuple[float, float]
    baseline_ns: float  # the reference's time in those blocks


@dataclass(frozen=True)
class Accuracy:
    """The worst of all the outputs that were checked. Every figure is finite."""

    max_absolute_error: float = 0.0
    max_relative_error: float = 0.0
    matched_ratio: float = 1.0
    allowance_used: float = 0.0


@dataclass(frozen=True)
class Roofline:
    bound: Literal["memory", "arithmetic", "launch"]
    fraction: float  # of the measured ceiling for memory or arithmetic, whichever is nearer


@dataclass(frozen=True)
class Ceilings:
    """The device's own limits, as measured. One that was not measured is absent."""

    bracket_ns: float  # the timer's reading around no work
    bytes_per_s: Mapping[str, float] = field(default_factory=dict)  # by `Probe.kind`
    flops_per_s: Mapping[str, float] = field(default_factory=dict)  # by dtype name, and "tf32"
    launch_ns: float = 0.0  # a cold call that does next to nothing
    step_ns: float = 0.0  # of the timer


@dataclass(frozen=True)
class SourceFile:
    path: Path  # absolute, as really loaded
    digest: str  # sha256:HEX of its bytes
    size: int


@dataclass(frozen=True)
class KernelReport:
    """The compiler's account of one kernel. A figure that the toolchain did not give is None."""

    name: str
    target: str
    toolchain: str
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int | None = None
    spill_bytes: int | None = None
    shared_bytes: int | None = None
    private_bytes: int | None = None
    code_bytes: int | None = None
    instructions: int | None = None
    mix: Mapping[str, int] | None = None
    widest_global_access_bytes: int | None = None
    listing: str | None = field(default=None, repr=False)
    binary: bytes | None = field(default=None, repr=False)
    configuration: str | None = None  # which of an autotuner's, where no device has picked one
    note: str | None = None  # why figures are absent, or may differ on a device


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str | None = None  # its first line stands alone
    warnings: tuple[str, ...] = ()
    timing: Timing | None = None  # only when passed
    speedup: Speedup | None = None
    accuracy: Accuracy | None = None
    bytes_per_call: float | None = None
    roofline: Roofline | None = None
    sources: tuple[SourceFile, ...] = ()  # the function's own file first; empty after a crash
    tunables: Mapping[str, Any] | None = None  # those that the function took; None if unknown
    labels: Mapping[str, str] = field(default_factory=dict)  # oracle_dtype, graph, tf32, ...
    kernels: tuple[KernelReport, ...] = ()
    log: str = ""  # what the kernel printed, cut to a few KiB


def as_reference_outcome(outcome: Outcome) -> Outcome:
    """As `as_reference_failure`, for a failure that has become an outcome already."""
    failure = as_reference_failure(Failure(outcome.status, outcome.reason or ""))
    return replace(outcome, status=failure.status, reason=failure.reason)
