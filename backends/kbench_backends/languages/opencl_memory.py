"""The peak of the buffers that a call makes. OpenCL itself keeps no count."""

import sys
from collections.abc import Callable
from typing import Any

from kbench_backends.compilers.patching import replacing


def peak_bytes(work: Callable[[], object]) -> int:
    import pyopencl as cl

    make: Any = cl.Buffer.__init__
    live: list[Any] = [object()]
    peak = 0

    def counting(buffer: Any, *args: Any, **kwargs: Any) -> None:
        nonlocal peak
        make(buffer, *args, **kwargs)
        # A buffer takes no weak reference. The first item shows the count of one that only we hold.
        counts = [sys.getrefcount(each) for each in live]
        live[1:] = [each for each, count in zip(live, counts, strict=True) if count > counts[0]]
        live.append(buffer)
        peak = max(peak, sum(each.size for each in live[1:]))

    with replacing(cl.Buffer, __init__=counting):
        work()
    return peak
