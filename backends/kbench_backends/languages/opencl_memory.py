"""The peak of the buffers that a call makes. OpenCL itself keeps no count."""

import sys
from collections.abc import Callable
from typing import Any

from kbench_backends.patching import replacing_everywhere


def peak_bytes(work: Callable[[], object]) -> int:
    import pyopencl as cl

    real: Any = cl.Buffer
    live: list[Any] = [object()]
    peak = 0

    class Counting(type):
        """Stands in for `Buffer`, whose own constructor cannot be replaced."""

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            nonlocal peak
            # A buffer takes no weak reference. The first item shows the count of an unused one.
            counts = [sys.getrefcount(each) for each in live]
            live[1:] = [each for each, n in zip(live, counts, strict=True) if n > counts[0]]
            live.append(real(*args, **kwargs))
            peak = max(peak, sum(each.size for each in live[1:]))
            return live[-1]

    with replacing_everywhere("Buffer", real, Counting("Buffer", (), {})):
        work()
    return peak
