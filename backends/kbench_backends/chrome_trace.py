"""Reading the traces that torch's profiler exports, from CUDA and from ROCm.

Each call into the runtime has a correlation id, and the device's records carry the id of the call
that launched them. Ids rise in the order of the calls, across all threads. So a range on the host
owns every id between the last call before it and the first call after it, whenever and on whichever
stream that work ran. This also finds launches whose own call the profiler does not list.
"""

import json
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from kbench.tracing import Activity, TracedCall

_Event = Mapping[str, Any]

_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")  # ROCm's traces use CUDA's categories too.
_ON_HOST = ("cuda_runtime", "cuda_driver")
# A fill of no bytes and an empty graph rightly leave no record, so only these must have one.
_LAUNCHES_A_KERNEL = re.compile("Launch(Cooperative)?Kernel")
# These give a grid in threads, and not in blocks. ROCm's matrix libraries launch with them.
_COUNT_THREADS = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")


class ChromeTrace:
    def __init__(self, text: bytes) -> None:
        # A float cannot hold these times to the nanosecond.
        document = json.loads(text, parse_float=Decimal, strict=False)
        events = [event for event in document["traceEvents"] if event.get("ph") == "X"]
        self._ranges = [event for event in events if event.get("cat") == "user_annotation"]
        self._host = sorted((e for e in events if e.get("cat") in _ON_HOST), key=_start_ns)
        # Some drivers now and then give a record no times.
        timed = (e for e in events if e.get("cat") in _ON_DEVICE and e["ts"] > 0)
        self._device = sorted(timed, key=_correlation)
        self._launchers = {_correlation(event): event for event in self._host}
        recorded = set(map(_correlation, self._device))
        launched = (_correlation(e) for e in self._host if _LAUNCHES_A_KERNEL.search(e["name"]))
        self._lost = sorted(set(launched) - recorded)

    @property
    def activities(self) -> list[Activity]:
        return list(map(self._activity, self._device))

    @property
    def is_empty(self) -> bool:
        return not self._device

    @property
    def lost_at_start(self) -> int:
        """This many kernels have no record, and were launched before anything that has one."""
        return bisect_left(self._lost, _correlation(self._device[0]) if self._device else math.inf)

    @property
    def lost_at_end(self) -> int:
        last = _correlation(self._device[-1]) if self._device else -math.inf
        return len(self._lost) - bisect_right(self._lost, last)

    def launched_within(self, name: str) -> list[TracedCall]:
        """For each range of this name on the host, in order, what was launched while it lasted."""
        ranges = sorted((each for each in self._ranges if each["name"] == name), key=_start_ns)
        return list(map(self._launched, ranges))

    def _launched(self, host_range: _Event) -> TracedCall:
        first = bisect_left(self._host, _start_ns(host_range), key=_start_ns)
        after = bisect_right(self._host, _end_ns(host_range), key=_start_ns)
        low = _correlation(self._host[first - 1]) if first else -math.inf
        high = _correlation(self._host[after]) if after < len(self._host) else math.inf
        if bisect_right(self._lost, low) < bisect_left(self._lost, high):
            return None
        start = bisect_right(self._device, low, key=_correlation)
        stop = bisect_left(self._device, high, key=_correlation)
        return list(map(self._activity, self._device[start:stop]))

    def _activity(self, event: _Event) -> Activity:
        details = event["args"]
        return Activity(
            event["name"],
            _start_ns(event),
            _end_ns(event),
            *_shape(event, self._launchers.get(_correlation(event), event)),
            details.get("registers per thread"),
            details.get("shared memory"),  # ROCm's launching call has only the dynamic part.
        )


def _shape(
    event: _Event, launcher: _Event
) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
    """Some releases for ROCm give the grid only with the launching call, and some give zeros."""
    details = launcher["args"] | event["args"]
    grid, block = tuple(details.get("grid", ())), tuple(details.get("block", ()))
    if not (grid and block and all(grid + block)):
        return None, None
    if launcher["name"] in _COUNT_THREADS:
        grid = tuple(-(-threads // size) for threads, size in zip(grid, block, strict=True))
    return grid, block


def _correlation(event: _Event) -> int:
    return int(event["args"]["correlation"])


def _start_ns(event: _Event) -> int:
    return int(event["ts"] * 1000)


def _end_ns(event: _Event) -> int:
    return int((event["ts"] + event["dur"]) * 1000)
