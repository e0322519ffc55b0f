"""NVIDIA GPUs: CUDA events, with telemetry from NVML."""

import contextlib
import ctypes
import re
from pathlib import Path

import torch

from kbench.plugins import DeviceInfo, Telemetry
from kbench_backends.gpu import TorchGpu, bus_id, default_clock_mhz, device_properties
from kbench_backends.nvml import Nvml
from kbench_backends.packages import CUPY, TRITON, versions

_PERSISTING_LIMIT = 6  # CUDA calls this CU_LIMIT_PERSISTING_L2_CACHE_SIZE.


class CudaDevice(TorchGpu):
    api_version = 1

    @classmethod
    def find(cls) -> list[DeviceInfo]:
        remedy = "install a CUDA build of torch (see pytorch.org)"
        return [
            DeviceInfo(
                vendor="nvidia",
                product=properties.name,
                architecture=f"sm_{properties.major}{properties.minor}",
                timer="cuda_events",
                memory_bytes=properties.total_memory,
                cache_bytes=properties.L2_cache_size,
                uuid=f"GPU-{properties.uuid}",
                driver=_driver_version(),
                toolkit=torch.version.cuda,
                libraries=versions(
                    triton=TRITON,
                    cupy=CUPY,
                    cudnn=("nvidia-cudnn-cu13", "nvidia-cudnn-cu12"),
                    cublas=("nvidia-cublas", "nvidia-cublas-cu12"),
                ),
            )
            for properties in device_properties("CUDA", torch.version.cuda, remedy)
        ]

    def __init__(self, index: int, info: DeviceInfo) -> None:
        super().__init__(index, info)
        properties = torch.cuda.get_device_properties(index)
        self._nvml = Nvml.open(info.uuid or "", bus_id(properties), default_clock_mhz(properties))
        self._driver = _open_driver()
        self._first_limit = self._persisting_limit()

    def unpin_cache(self) -> None:
        """Ask the driver, since torch has no such call. It declines before sm_80 and under MIG."""
        self._driver.cuCtxResetPersistingL2Cache()
        if self._persisting_limit() != self._first_limit:
            self._driver.cuCtxSetLimit(_PERSISTING_LIMIT, ctypes.c_size_t(self._first_limit))

    def telemetry(self) -> Telemetry:
        return self._nvml.read() if self._nvml else Telemetry()

    def switch_profiler(self, *, on: bool) -> None:
        if on:
            torch.cuda.profiler.start()
        else:
            torch.cuda.profiler.stop()

    def _persisting_limit(self) -> int:
        limit = ctypes.c_size_t(0)
        self._driver.cuCtxGetLimit(ctypes.byref(limit), _PERSISTING_LIMIT)
        return limit.value


def _open_driver() -> ctypes.CDLL:
    """Open the driver, which torch has loaded and whose context is current on this thread."""
    return ctypes.CDLL("libcuda.so.1")


def _driver_version() -> str | None:
    with contextlib.suppress(OSError):
        if found := re.search(
            r"\b\d+\.\d+(\.\d+)?", Path("/proc/driver/nvidia/version").read_text()
        ):
            return found[0]
    with contextlib.suppress(Exception):
        import pynvml

        pynvml.nvmlInit()
        return str(pynvml.nvmlSystemGetDriverVersion())
    return None
