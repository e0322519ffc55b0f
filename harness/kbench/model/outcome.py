"""What a worker found out about one implementation on one case."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from kbench.model.launches import IN_THE_PROFILER, Launch
from kbench.model.protocols import by_statistic

Status = Literal[
    "passed",
    "timed",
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
BASELINE_FAILED = "the baseline failed beside it"
PROFILED_BEFORE = "its time counts the host's, which the profiler has slowed in this worker"
DEVICE_LABEL = "device"
_LOST = "the device died"
_WITH_ITS_ORACLE = "with its oracle; the device has"
_REFERENCE_TOO_LARGE = "the reference does not fit in memory"


def is_failure(status: str) -> bool:
    return not has_time(status) and status not in ("checked", "skipped")


def has_time(status: str) -> bool:
    """A `timed` row had no reference, and so was never checked."""
    return status in ("passed", "timed")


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


def as_baseline_failure(failure: Failure) -> Failure:
    """What a failure means to the row that was being timed against the kernel that failed."""
    status = failure.status if failure.status == "resource_exceeded" else "runtime_error"
    return Failure(status, f"{BASELINE_FAILED}: {failure.reason}")


def too_large(needed_bytes: int, free_bytes: int) -> Failure:
    return Failure(
        "skipped",
        f"needs {needed_bytes:,} bytes ({needed_bytes / 2**30:.1f} GiB) {_WITH_ITS_ORACLE} "
        f"{free_bytes / 2**30:.0f} GiB free",
    )


def as_reference_failure(failure: Failure) -> Failure:
    """What a failure means when it is the reference's: the case has no right answer here."""
    if failure.status in ("skipped", "invalid_reference"):
        return failure
    if failure.status == "resource_exceeded":
        return Failure("skipped", f"{_REFERENCE_TOO_LARGE}: {failure.reason}")
    return Failure("invalid_reference", f"the reference failed: {failure.reason}")


@dataclass(frozen=True)
class Timing:
    """Times of one call."""

    samples_ns: tuple[float, ...]  # They are in the order taken.
    median_ns: float
    mean_ns: float
    interval_ns: tuple[float, float]  # This 95% interval is of the method's statistic.
    stop_reason: StopReason
    host_ns: float  # The call took this long to return.
    calls_per_sample: int = 1
    resolution_ns: float = 0.0  # The timer's step, divided among the calls of a sample.

    def time_ns(self, statistic: str) -> float:
        return by_statistic(statistic, self.median_ns, self.mean_ns)


@dataclass(frozen=True)
class Speedup:
    """A speedup, from interleaved blocks of the reference and a candidate."""

    ratio: float
    interval: tuple[float, float]
    baseline_ns: float  # The reference took this long in those blocks.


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
    fraction: float  # It is a share of the nearer measured ceiling, for memory or arithmetic.


@dataclass(frozen=True)
class Ceilings:
    """The device's own limits, as measured. One that was not measured is absent."""

    bracket_ns: float  # The timer reads this around no work.
    bytes_per_s: Mapping[str, float] = field(default_factory=dict)  # Keys are `Probe.kind`s.
    flops_per_s: Mapping[str, float] = field(default_factory=dict)  # Keys are dtypes and "tf32".
    launch_ns: float = 0.0  # A cold call that does next to nothing takes this long.
    step_ns: float = 0.0  # The timer moves in steps of this size.


@dataclass(frozen=True)
class SourceFile:
    path: Path  # The file was really loaded from this absolute path.
    digest: str  # The form is sha256:HEX.
    size: int


@dataclass(frozen=True)
class Occupancy:
    """The most of a kernel that one processor can hold at once. It is computed, not measured."""

    unit: str  # It is SM, CU, or WGP for a pair of compute units.
    blocks: int
    warps: int  # On AMD they are waves.
    fraction: float  # It is a share of the most warps that the unit can hold.
    limited_by: tuple[str, ...]  # Each of these resources has no room for another block.
    waves_per_simd: int | None = None  # It is given on AMD, for the fullest SIMD.
    note: str | None = None

    @property
    def percent(self) -> str:
        return f"{100 * self.fraction:.3g}%"

    @property
    def limits(self) -> str:
        warps = "warps" if self.waves_per_simd is None else "waves"
        return ", ".join(self.limited_by).replace("_", " ").replace("warps", warps)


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
    configuration: str | None = None  # It names an autotuner's option, if no device picked one.
    note: str | None = None  # It says why figures are absent, or may differ on a device.
    warnings: tuple[str, ...] = ()  # They are the compiler's, with one line for each.
    scalar_registers: int | None = None  # It is given on AMD, for each wave.
    barriers: int | None = None  # It is given on NVIDIA, for each block.
    occupancy: Occupancy | None = None


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str | None = None  # Its first line must make sense alone.
    warnings: tuple[str, ...] = ()
    timing: Timing | None = None  # Only a row that passed has one.
    speedup: Speedup | None = None
    accuracy: Accuracy | None = None
    bytes_per_call: float | None = None
    roofline: Roofline | None = None
    sources: tuple[SourceFile, ...] = ()  # The function's own file is first. A crash leaves none.
    tunables: Mapping[str, Any] | None = None  # The function took these. None means unknown.
    labels: Mapping[str, str] = field(default_factory=dict)  # Examples are oracle_dtype and graph.
    kernels: tuple[KernelReport, ...] = ()
    log: str = ""  # What the kernel printed is cut to a few KiB.
    peak_bytes: int | None = None  # A call took this much memory beyond its inputs.
    setup_ns: float | None = None
    launches: tuple[Launch, ...] | None = None  # They are those of one untimed call.
    idle_share: float | None = None  # The device did nothing for this share of that call's span.
    why_no_launches: str | None = None


def needs_fresh_worker(outcome: Outcome) -> bool:
    return outcome.reason == PROFILED_BEFORE


def died_in_the_profiler(outcome: Outcome) -> bool:
    return is_failure(outcome.status) and (outcome.reason or "").endswith(IN_THE_PROFILER)


def as_lost_with_device(outcome: Outcome, index: int, why: str) -> Outcome:
    reason = (
        f"{_LOST} during this work, which may be the cause and so was not tried again\n"
        f"the failure: {outcome.reason}\ndevice {index} afterwards: {why}"
    )
    return replace(outcome, status="runtime_error", reason=reason, accuracy=None)


def was_lost_with_device(reason: str | None) -> bool:
    return (reason or "").startswith(f"{_LOST} during")


def lacked_memory(outcome: Outcome) -> bool:
    """Whether the row might have run, had it had the device's memory to itself."""
    if outcome.status != "skipped":
        return outcome.status == "resource_exceeded"
    return any(why in (outcome.reason or "") for why in (_WITH_ITS_ORACLE, _REFERENCE_TOO_LARGE))


def as_reference_outcome(outcome: Outcome) -> Outcome:
    """As `as_reference_failure`, for a failure that has become an outcome already."""
    failure = as_reference_failure(Failure(outcome.status, outcome.reason or ""))
    return replace(outcome, status=failure.status, reason=failure.reason)
