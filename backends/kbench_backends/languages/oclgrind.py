"""Oclgrind in the place of an OpenCL device."""

from collections.abc import Callable
from typing import Any

from kbench.plugins import Unavailable


def limits_of(device: Any) -> dict[str, int]:
    """A real device's limits, by the names of Oclgrind's options."""
    return {
        "max-wgsize": device.max_work_group_size,
        "local-mem-size": device.local_mem_size,
        "constant-mem-size": device.max_constant_buffer_size,
    }


def pass_for(device: Any, device_type: str) -> Callable[[], bool]:
    """Oclgrind claims every type at once, so a launcher would only ever take one of its paths."""
    import pyopencl

    cl: Any = pyopencl
    if "Oclgrind" not in device.platform.name:
        raise Unavailable(f"PyOpenCL found {device.platform.name}, and not Oclgrind")
    get_info, asked = cl.Device.get_info, False

    def type_of(_: object) -> Any:
        nonlocal asked
        asked = True
        return getattr(cl.device_type, device_type.upper())

    def info(own: object, parameter: int) -> Any:
        return type_of(own) if parameter == cl.device_info.TYPE else get_info(own, parameter)

    cl.Device.type, cl.Device.get_info = property(type_of), info
    return lambda: asked
