"""Stand-ins for torch.cuda and CuPy. They run kbench's calls, and prove nothing about a GPU."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch

H100 = {"name": "NVIDIA H100", "major": 9, "minor": 0, "L2_cache_size": 50 << 20, "uuid": "1-2"}
MI300X = {"name": "", "gcnArchName": "gfx942:sramecc+:xnack-", "L2_cache_size": 4 << 20}
_SHARED = {
    "total_memory": 80 << 30,
    "clock_rate": 1_980_000,
    "pci_domain_id": 0,
    "pci_bus_id": 0x1B,
    "pci_device_id": 0,
}


class Stream:
    def __init__(self, pointer):
        self.cuda_stream = pointer

    def __cuda_stream__(self):
        return 0, self.cuda_stream


class TorchCuda:
    """Work is done as it is queued. Functions keep torch's signatures, so a wrong call fails."""

    def __init__(self, patch, properties, ticks_per_ns=2.0):
        self.now_ns = 0.0
        self.stalls_ns = []  # each is added to one `_sleep`
        self.log = []
        self.management_count = 2  # of devices, as NVML or AMD SMI gives it
        self.default = self.current = Stream(0)
        self.sync_mode = 0
        self.capturing = None
        self.invalidated = False
        self.open_pools = set()
        self._ticks_per_ns = ticks_per_ns
        described = SimpleNamespace(**_SHARED, **properties)
        functions = {
            "is_available": lambda: True,
            "device_count": self._device_count,
            "get_device_properties": lambda device: self._require(device) or described,
            "set_device": lambda device: self.log.append(f"device {device}"),
            "set_stream": lambda stream: setattr(self, "current", stream),
            "default_stream": lambda device: self.default,
            "current_stream": lambda: self.current,
            "stream": self._using,
            "synchronize": self._synchronize,
            "_sleep": self._sleep,
            "get_sync_debug_mode": lambda: self.sync_mode,
            "set_sync_debug_mode": lambda debug_mode: setattr(self, "sync_mode", debug_mode),
            "graph_pool_handle": lambda: (0, 1),
            "empty_cache": self._empty_cache,
            "mem_get_info": lambda device: (60 << 30, 80 << 30),
        }
        for name, function in functions.items():
            checked = mock.create_autospec(getattr(torch.cuda, name), side_effect=function)
            patch.setattr(torch.cuda, name, checked)
        patch.setattr(torch.cuda, "_cached_device_count", None)
        patch.setattr(torch._C, "_cuda_getDeviceCount", lambda: 2, raising=False)
        patch.setattr(torch.cuda, "Stream", lambda device: Stream(77))
        patch.setattr(torch.cuda, "Event", lambda enable_timing: _Event(self))
        patch.setattr(torch.cuda, "CUDAGraph", lambda: _Graph(self))
        patch.setattr(torch.cuda.profiler, "start", lambda: self.log.append("profiler on"))
        patch.setattr(torch.cuda.profiler, "stop", lambda: self.log.append("profiler off"))
        patch.setattr(torch.cuda.nvtx, "range_push", self.log.append)
        patch.setattr(torch.cuda.nvtx, "range_pop", lambda: None)
        patch.setattr(torch._C, "_cuda_endAllocateToPool", self._end_pool, raising=False)
        patch.setattr(torch, "ones", lambda size, device: self.log.append("a launch"))

    def launch(self, duration_ns):
        if self.capturing is None:
            self.now_ns += duration_ns
        else:
            self.capturing.append(duration_ns)

    def item(self):
        """A wait that torch knows of."""
        if self.sync_mode:
            raise RuntimeError("called a synchronizing CUDA operation")
        self._synchronize()

    def _device_count(self):
        cached = torch.cuda._cached_device_count
        return self.management_count if cached is None else cached

    def _require(self, device):
        assert device < self._device_count(), "Invalid device id"

    def _synchronize(self, device=None):
        if self.capturing is not None:
            self.invalidated = True
            raise RuntimeError("operation not permitted when stream is capturing")

    def _sleep(self, cycles):
        assert isinstance(cycles, int)
        self.launch(cycles / self._ticks_per_ns + (self.stalls_ns.pop() if self.stalls_ns else 0))

    @contextlib.contextmanager
    def _using(self, stream):
        before, self.current = self.current, stream
        try:
            yield
        finally:
            self.current = before

    def _empty_cache(self):
        if self.open_pools:
            raise RuntimeError("captures_underway.empty() INTERNAL ASSERT FAILED")

    def _end_pool(self, device, pool):
        if pool not in self.open_pools:
            raise RuntimeError("endAllocatePool: not currently recording to mempool_id")
        self.open_pools.remove(pool)


class _Event:
    def __init__(self, cuda):
        self._cuda = cuda

    def record(self, stream):
        assert stream is self._cuda.default
        self._at_ns = self._cuda.now_ns

    def query(self):
        return False

    def elapsed_time(self, end_event):
        return (end_event._at_ns - self._at_ns) / 1e6


class _Graph:
    """As in torch 2.11, an invalidated capture leaves its pool open."""

    def __init__(self, cuda):
        self._cuda = cuda

    def capture_begin(self, pool):
        assert self._cuda.current is not self._cuda.default
        self._pool, self._cuda.capturing, self._cuda.invalidated = pool, [], False
        self._cuda.open_pools.add(pool)

    def capture_end(self):
        assert self._cuda.current is not self._cuda.default
        self._launches, self._cuda.capturing = self._cuda.capturing, None
        if self._cuda.invalidated:
            raise RuntimeError("operation failed due to a previous error during capture")
        self._cuda.open_pools.remove(self._pool)

    def replay(self):
        self._cuda.launch(sum(self._launches))


class Driver:
    """The calls of libcuda that concern the persisting part of the L2."""

    def __init__(self):
        self.limit, self.resets = 1 << 20, 0

    def cuCtxResetPersistingL2Cache(self):
        self.resets += 1

    def cuCtxGetLimit(self, value, limit):
        self.limit_named = limit
        value._obj.value = self.limit

    def cuCtxSetLimit(self, limit, value):
        self.limit_named = limit
        self.limit = value.value


class CupyArray:
    """On host memory."""

    def __init__(self, shape, dtype, memptr, strides=None):
        self.values = np.ndarray(shape, dtype, memptr.memory.bytes, strides=strides)

    def __getattr__(self, name):
        return getattr(self.values, name)

    def __dlpack__(self, *, stream):
        assert stream == -1, "any other stream may be waited for"
        return self.values.__dlpack__()


def cupy(major):
    def unowned(ptr, size, owner, device_id):
        assert (ptr, size) == (owner.data_ptr(), owner.nbytes)
        return SimpleNamespace(bytes=owner.reshape(-1).view(torch.uint8).numpy())

    def empty(shape, dtype):
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return CupyArray(shape, dtype, cuda.allocator(nbytes))

    cuda = SimpleNamespace(
        Device=lambda index: SimpleNamespace(use=lambda: setattr(cuda, "device", index)),
        set_allocator=lambda allocator: setattr(cuda, "allocator", allocator),
        UnownedMemory=unowned,
        MemoryPointer=lambda memory, offset: SimpleNamespace(memory=memory),
        Stream=SimpleNamespace(null=SimpleNamespace(ptr=0)),
    )
    if major >= 14:
        cuda.Stream.from_external = lambda obj: SimpleNamespace(ptr=obj.__cuda_stream__()[1])
    else:
        cuda.ExternalStream = lambda ptr, device_id: SimpleNamespace(ptr=ptr)
    raw = {name: type(name, (), {}) for name in ("RawKernel", "RawModule")}
    return SimpleNamespace(cuda=cuda, ndarray=CupyArray, empty=empty, **raw)
