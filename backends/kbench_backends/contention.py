"""Whether other processes take the cores that this one wants, by Linux's scheduler statistics."""

import contextlib
import math
import os
import re
import resource
import time
from dataclasses import dataclass
from pathlib import Path

from kbench_backends import host

_WINDOW_NS = 40e6
_CORE_ERROR_NS = 20e6  # The system counts a core's user and system time in ticks of 10 ms.
_CONTENDED_SHARE = 0.25
_BUSY_FIELDS = (1, 2, 3, 8)  # They are user, nice, system and steal.


@dataclass(frozen=True)
class _Look:
    at_ns: float
    waited_ns: float
    others_ns: float
    throttles: int


class Contention:
    def __init__(self) -> None:
        self._by_thread: dict[str, int] = {}
        self._waited_ns = 0
        self._away = _time_away()
        self._quotas = [
            group / "cpu.stat"
            for group in host.control_groups()
            if host.read(group / "cpu.max")[:1].isdigit()
        ]
        self._error_ns = _CORE_ERROR_NS * math.sqrt(len(host.cores()))
        self._last = self._look()

    def waited_ns(self) -> int:
        """How long all of this process's threads have been ready to run without a core.

        Every thread counts, as a parallel operation lasts until its last thread is done. The time
        that a virtual machine's host takes shows only for this thread, and only if it never slept.
        """
        found = {}
        with contextlib.suppress(OSError):
            for thread in os.listdir("/proc/self/task"):  # noqa: PTH208 (it runs for each sample)
                with contextlib.suppress(OSError, IndexError):  # A thread may end meanwhile.
                    descriptor = os.open(f"/proc/self/task/{thread}/schedstat", os.O_RDONLY)
                    try:
                        found[thread] = int(os.read(descriptor, 128).split()[1])
                    finally:
                        os.close(descriptor)
        queued_ns = sum(ns - self._by_thread.get(thread, 0) for thread, ns in found.items())
        (sleeps, away_ns), self._away = self._away, _time_away()
        stolen_ns = self._away[1] - away_ns if self._away[0] == sleeps else 0
        self._waited_ns += max(queued_ns, stolen_ns)
        self._by_thread = found
        return self._waited_ns

    def since_last_look(self) -> bool:
        """Waiting alone proves nothing, since a kernel may have more threads than cores."""
        if time.monotonic_ns() - self._last.at_ns < _WINDOW_NS:
            return False
        before, now = self._last, self._look()
        allowed_ns = _CONTENDED_SHARE * (now.at_ns - before.at_ns)
        taken_ns = now.others_ns - before.others_ns
        over_quota = now.throttles > before.throttles
        lost = min(now.waited_ns - before.waited_ns, taken_ns) > allowed_ns
        if lost and not over_quota and taken_ns < allowed_ns + self._error_ns:
            return False  # The ticks alone could explain this, so the window stays open.
        self._last = now
        return over_quota or lost

    def _look(self) -> _Look:
        counts = (re.findall(r"nr_throttled (\d+)", host.read(path)) for path in self._quotas)
        return _Look(
            time.monotonic_ns(),
            self.waited_ns(),
            _busy_ns() - time.process_time_ns(),
            sum(int(count) for found in counts for count in found),
        )


def _time_away() -> tuple[int, int]:
    """How often this thread has slept, and a running total of its time off the processor."""
    sleeps = resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
    return sleeps, time.monotonic_ns() - time.thread_time_ns()


def _busy_ns() -> float:
    """How long this process's cores have run anything, here or for another virtual machine."""
    own = {f"cpu{core}" for core in host.cores()}
    lines = (line.split(maxsplit=9) for line in host.read(Path("/proc/stat")).splitlines())
    ticks = sum(int(fields[i]) for fields in lines if fields[0] in own for i in _BUSY_FIELDS)
    return ticks * 1e9 / os.sysconf("SC_CLK_TCK")
