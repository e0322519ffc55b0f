"""How many rows and workers a run may have open at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from kbench.drive.machine import Machine
from kbench.model.case import Case
from kbench.model.memory import needed_bytes
from kbench.model.protocols import PROTOCOLS

_WORKERS = 6
_CONTEXT_BYTES = 512 << 20  # A process takes about this much of a GPU just by opening it.
_MEMORY_SHARE = 0.25  # The rows get this share of the device's memory, and the workers another.
_ASSUMED_MEMORY_BYTES = 4 << 30
_ROWS = 24
_OPENING_S = 10.0
_SAMPLING_S = 10.0


@dataclass(frozen=True)
class Limits:
    workers: int
    rows: int
    room_bytes: float
    ring_bytes: int  # Each row of a batched protocol has this much besides its case.

    @classmethod
    def of(cls, machine: Machine) -> "Limits":
        device, setup = machine.environment.device, machine.setup
        room = _MEMORY_SHARE * (device.memory_bytes or _ASSUMED_MEMORY_BYTES)
        worker_bytes = 2 * device.cache_bytes + (0 if device.is_cpu else _CONTEXT_BYTES)
        workers = min(max(int(room // max(worker_bytes, 1)), 1), _WORKERS)
        # Among several devices cases come a few at a time, and each would start its workers anew.
        stay_open = setup.mode == "time" or (setup.mode == "check" and machine.one_of_several)
        return cls(
            workers=workers if stay_open else 1,
            rows=min(_ROWS, int(_SAMPLING_S / setup.budget)) if setup.budget else _ROWS,
            room_bytes=room,
            ring_bytes=4 * device.cache_bytes if PROTOCOLS[setup.protocol].batched else 0,
        )

    def fit(self, cases: Sequence[Case]) -> bool:
        """Whether one open row of each of these cases leaves room enough."""
        return sum(needed_bytes(case) + self.ring_bytes for case in cases) <= self.room_bytes

    def end_soon(self, rows: int, opening_s: float) -> bool:
        """An interrupted run loses its open rows, so a batch must not take long."""
        return rows <= self.rows and opening_s < _OPENING_S
