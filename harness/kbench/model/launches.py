"""What one call launched."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

DROPPED_SAMPLES = "dropped_samples"  # A label of this name counts them.
IN_THE_PROFILER = "starting or reading the profiler"  # No kernel runs in this stage.


@dataclass(frozen=True, slots=True)
class Launch:
    """All of a call's launches that have one name and one shape."""

    name: str
    count: int
    duration_ns: float  # This is their sum.
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int | None = None
    shared_bytes: int | None = None

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}


def launch_count(launches: Iterable[Launch]) -> int:
    return sum(launch.count for launch in launches)
