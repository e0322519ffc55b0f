"""A worker's sign of life, in shared memory so that it wakes nobody during a sample."""

import mmap
import struct
from time import monotonic

_LAYOUT = struct.Struct("d120s")
SIZE = _LAYOUT.size


class Heartbeat:
    def __init__(self, descriptor: int = -1) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)

    def beat(self, stage: str) -> None:
        self._memory[:] = _LAYOUT.pack(monotonic(), stage.encode())

    def read(self) -> tuple[float, str]:
        """Return when the latest step began, and its stage. A read during a beat may be torn."""
        moment, stage = _LAYOUT.unpack_from(self._memory)
        return moment, stage.rstrip(b"\0").decode(errors="ignore")


_own = [Heartbeat()]


def attach(descriptor: int) -> None:
    _own[0] = Heartbeat(descriptor)


def beat(stage: str) -> None:
    """Begin a step, which restarts the timeout. `stage` completes "it crashed while ..."."""
    _own[0].beat(stage)
