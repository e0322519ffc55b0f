"""The CPU, on the host clock."""

import contextlib
import ctypes
import itertools
import os
import platform
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil
import torch

from kbench.plugins import Device, DeviceInfo, Probe, Telemetry
from kbench_backends import host
from kbench_backends.contention import Contention
from kbench_backends.packages import versions


class CpuDevice(Device):
    api_version = 1
    priority = 20
    languages = ("torch", "inductor", "triton", "opencl")

    @classmethod
    def find(cls) -> list[DeviceInfo]:
        vendor, product = host.processor()
        info = DeviceInfo(
            vendor=vendor,
            product=product,
            architecture=platform.machine(),
            resolution_ns=time.get_clock_info("perf_counter").resolution * 1e9,
            # The total varies from boot to boot, so it is rounded to whole GiB.
            memory_bytes=round(psutil.virtual_memory().total / 2**30) << 30,
            cache_bytes=host.last_level_cache_bytes() or DeviceInfo.cache_bytes,
            is_cpu=True,
            uuid=host.identity(),
            libraries=versions(pyopencl=("pyopencl",), pocl=("pocl-binary-distribution",)),
            settings={"threads": str(torch.get_num_threads())},
        )
        return [info]

    def __init__(self, index: int, info: DeviceInfo) -> None:
        super().__init__(index, info)
        host.reuse_freed_memory()
        self._contention = Contention()

    def claim_process(self) -> None:
        host.keep_freed_memory()

    def evict(self) -> None:
        host.join_freed_memory()
        super().evict()

    def telemetry(self) -> Telemetry:
        return Telemetry(contended=self._contention.since_last_look())

    def waited_ns(self) -> float:
        return self._contention.waited_ns()

    def page_faults(self) -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

    def free_bytes(self) -> int:
        host.return_freed_memory()
        return host.available_bytes()

    def give_back_memory(self) -> None:
        host.return_freed_memory()

    def rest(self) -> None:
        host.stop_openmp_threads()

    def poisoned_allocations(self, sizes: list[int]) -> contextlib.AbstractContextManager[None]:
        return host.poisoning_malloc()

    def probes(self, nbytes: int) -> list[Probe]:
        """Add libc's copy and fill, which may bypass the cache where torch's do not."""
        source, target = self._buffer(nbytes), torch.ones(nbytes, dtype=torch.uint8)
        threads, cores = torch.get_num_threads(), host.cores()
        pool, share = ThreadPoolExecutor(threads), -(-nbytes // threads)

        def on_every_core(work: Callable[[int, int], object]) -> Callable[[], object]:
            def part(at: int, core: int) -> object:
                os.sched_setaffinity(0, {core})  # Otherwise two threads may wake on one core.
                return work(at, min(share, nbytes - at))

            return lambda: list(pool.map(part, range(0, nbytes, share), itertools.cycle(cores)))

        def copy(at: int, size: int) -> object:
            return ctypes.memmove(target.data_ptr() + at, source.data_ptr() + at, size)

        def fill(at: int, size: int) -> object:
            return ctypes.memset(target.data_ptr() + at, 1, size)

        own = [Probe("copy", on_every_core(copy)), Probe("fill", on_every_core(fill))]
        # A copy also reads the lines that it overwrites, which a kernel's streaming stores do not.
        own.append(Probe("update", source.neg_))
        return own + super().probes(nbytes)
