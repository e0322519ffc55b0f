"""Building OpenCL kernels, once for each queue and set of macros."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import pyopencl as cl

from .defines import Define, define_lines

# For kernels that move memory on a CPU.
CPU_SHARE_BYTES = 1 << 18  # of output for a work-item: long runs, yet enough to balance the cores
CACHED_BYTES = 1 << 20  # a smaller output is better left in cache for whatever reads it next


class OpenClSource:
    """.cl files, joined in order. Make one at import, when kbench digests sources."""

    def __init__(self, *paths: Path) -> None:
        # Messages name the folder too, since one program may have two files called cpu.cl.
        self._text = "".join(
            f'#line 1 "{path.parent.name}/{path.name}"\n{path.read_text(encoding="utf-8")}\n'
            for path in paths
        )
        self._programs: dict[object, cl.Program] = {}
        self._kernels: dict[object, cl.Kernel] = {}

    def kernel(self, queue: cl.CommandQueue, name: str, **defines: Define) -> Callable[..., object]:
        """The kernel of that name, called as `kernel(queue, global_size, local_size, ...)`."""
        key = (queue, name, *defines.items())
        kernel = self._kernels.get(key)
        if kernel is None:
            kernel = self._kernels[key] = cl.Kernel(self._program(queue, defines), name)
        return kernel

    def _program(self, queue: cl.CommandQueue, defines: dict[str, Define]) -> cl.Program:
        key = (queue, *defines.items())
        if key not in self._programs:
            program = cl.Program(queue.context, define_lines(defines.items()) + self._text)
            # PyOpenCL warns of any compiler output, and CPU drivers remark on wide vectors.
            self._programs[key] = program.build(options=["-w"], devices=[queue.device])
        return self._programs[key]


@cache
def is_cpu(queue: cl.CommandQueue) -> bool:
    """A CPU wants a few work-items with long vector loops; a GPU wants many short ones."""
    return bool(queue.device.type & cl.device_type.CPU)
