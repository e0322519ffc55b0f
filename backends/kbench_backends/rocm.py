"""AMD GPUs: HIP events, with telemetry from AMD SMI."""

import contextlib
import ctypes
from pathlib import Path
from typing import Any

import torch

from kbench.plugins import DeviceInfo, Telemetry
from kbench_backends.amd_smi import AmdSmi
from kbench_backends.gpu import TorchGpu, bus_id, default_clock_mhz, device_properties
from kbench_backends.packages import CUPY, TRITON, versions

# HIP reports the L2 alone. These families have an Infinity Cache of up to this size behind it.
_INFINITY_CACHE = {"gfx94": 256 << 20, "gfx95": 256 << 20, "gfx1": 128 << 20}


class RocmDevice(TorchGpu):
    api_version = 1

    @classmethod
    def find(cls) -> list[DeviceInfo]:
        remedy = "install a ROCm build of torch (see pytorch.org)"
        return [_describe(each) for each in device_properties("ROCm", torch.version.hip, remedy)]

    def __init__(self, index: int, info: DeviceInfo) -> None:
        super().__init__(index, info)
        properties = torch.cuda.get_device_properties(index)
        self._smi = AmdSmi.open(bus_id(properties), default_clock_mhz(properties))

    def telemetry(self) -> Telemetry:
        return self._smi.read() if self._smi else Telemetry()

    def switch_profiler(self, *, on: bool) -> None:
        """HIP's own profiler switch does nothing; rocprofv3 obeys this one."""
        with contextlib.suppress(OSError, AttributeError):
            roctx = ctypes.CDLL("librocprofiler-sdk-roctx.so")
            (roctx.roctxProfilerResume if on else roctx.roctxProfilerPause)(ctypes.c_uint64(0))


def _describe(properties: Any) -> DeviceInfo:
    architecture = properties.gcnArchName.partition(":")[0]
    behind = (size for family, size in _INFINITY_CACHE.items() if architecture.startswith(family))
    driver = Path("/sys/module/amdgpu/version")
    return DeviceInfo(
        vendor="amd",
        product=properties.name or architecture,
        architecture=architecture,
        timer="hip_events",
        memory_bytes=properties.total_memory,
        cache_bytes=max([properties.L2_cache_size, *behind]),
        uuid=f"pci-{bus_id(properties)}",  # Consumer cards have no UUID.
        driver=driver.read_text().strip() if driver.exists() else None,
        toolkit=torch.version.hip,
        libraries=versions(triton=TRITON, cupy=CUPY),
    )
