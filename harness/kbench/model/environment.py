"""The machine that a run is made on, and what `kbench doctor` finds out about it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from kbench.model.outcome import Ceilings
from kbench.plugins import DeviceInfo

_MEMORY_SLACK = 0.02


def is_same_memory(one: int | None, other: int | None) -> bool:
    """Cards of one model differ by what the driver or a display keeps."""
    return abs(one / other - 1) < _MEMORY_SLACK if one and other else one == other


@dataclass(frozen=True)
class Environment:
    backend: str
    index: int
    device: DeviceInfo
    operating_system: str
    python: str
    torch: str
    image_digest: str | None = None

    def device_name(self, indices: Iterable[int] = (), *, imported: bool = False) -> str:
        """The device as a table names it. `indices` stand in for its own, if several worked."""
        device = self.device
        details = [] if device.architecture == "unknown" else [device.architecture]
        if not imported:
            numbers = ",".join(map(str, sorted({*indices} or {self.index})))
            details.append(
                f"backend {self.backend}" + ("" if device.is_cpu else f", device {numbers}")
            )
        name = f"{device.product} ({', '.join(details)})" if details else device.product
        return f"CPU, NOT A GPU: {name}" if device.is_cpu else name


@dataclass(frozen=True)
class DoctorReport:
    version: str
    backends: Mapping[str, list[DeviceInfo] | str]  # Each has its devices, or why it has none.
    environment: Environment  # It describes the device that a run would use.
    languages: Mapping[str, str]
    features: Mapping[str, str]
    ceilings: Ceilings


@dataclass(frozen=True)
class Finding:
    status: Literal["passed", "failed", "skipped"]
    summary: str  # It gives the figure, or says why there is none.
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class SelfTest:
    version: str
    environment: Environment
    passed: bool  # A skipped check does not count against this.
    seconds: float
    checks: Mapping[str, Finding]
