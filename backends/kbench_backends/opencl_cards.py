"""Which card an OpenCL device is, so that it shares the other backends' lock and telemetry."""

import ctypes
import struct
import uuid
from pathlib import Path
from typing import Any

from kbench_backends import opencl_devices
from kbench_backends.amd_smi import AmdSmi
from kbench_backends.nvml import Nvml

_DEVICE_UUID_KHR, _DEVICE_PCI_BUS_INFO_KHR = 0x106A, 0x410F
_KHR_BYTES = 16  # Both queries answer with this many bytes.
_PCI_DRIVERS = Path("/sys/bus/pci/drivers")


def vendor(device: Any) -> str:
    name = device.vendor.lower().replace("advanced micro devices", "amd")
    return next((each for each in ("nvidia", "amd", "intel", "apple") if each in name), "unknown")


def identity(device: Any) -> str | None:
    """Return the card's identity, spelt as the cuda or the rocm backend spells it."""
    bus, own = _bus_id(device), _uuid(device)
    if vendor(device) == "nvidia":
        nvml = Nvml.open(f"GPU-{own}", bus or "")
        if known := (nvml and nvml.uuid()) or (own and f"GPU-{own}"):
            return known
    return f"pci-{bus}" if bus else own


def monitor(device: Any) -> Nvml | AmdSmi | None:
    if opencl_devices.is_cpu(device):
        return None
    bus, clock_mhz = _bus_id(device) or "", device.max_clock_frequency or None
    if vendor(device) == "nvidia":
        return Nvml.open(f"GPU-{_uuid(device)}", bus, clock_mhz)
    return AmdSmi.open(bus, clock_mhz) if vendor(device) == "amd" else None


def _bus_id(device: Any) -> str | None:
    extensions = device.extensions.split()
    if "cl_khr_pci_bus_info" in extensions and (info := _ask(device, _DEVICE_PCI_BUS_INFO_KHR)):
        domain, bus, slot, _ = struct.unpack("4I", info)
    elif "cl_nv_device_attribute_query" in extensions:
        bus, slot = device.pci_bus_id_nv, device.pci_slot_id_nv >> 3
        domain = _domain("nvidia", bus, slot)
    elif "cl_amd_device_attribute_query" in extensions:
        place = device.topology_amd
        bus, slot = place.bus & 0xFF, place.device  # AMD gives the bus as a signed byte.
        domain = _domain("amdgpu", bus, slot)
    else:
        return None
    return f"{domain:04x}:{bus:02x}:{slot:02x}.0"


def _domain(driver: str, bus: int, slot: int) -> int:
    """Look up the PCI domain among the driver's cards, since the older queries leave it out."""
    cards = list((_PCI_DRIVERS / driver).glob(f"*:{bus:02x}:{slot:02x}.0"))
    return int(cards[0].name.partition(":")[0], 16) if len(cards) == 1 else 0


def _uuid(device: Any) -> str | None:
    found = "cl_khr_device_uuid" in device.extensions.split() and _ask(device, _DEVICE_UUID_KHR)
    return str(uuid.UUID(bytes=found)) if found else None


def _ask(device: Any, query: int) -> bytes | None:
    """PyOpenCL has no name for these queries, so they go to the loader that it is linked with."""
    import pyopencl._cl

    answer = ctypes.create_string_buffer(_KHR_BYTES)
    error = ctypes.CDLL(pyopencl._cl.__file__).clGetDeviceInfo(
        ctypes.c_void_p(device.int_ptr), query, ctypes.c_size_t(_KHR_BYTES), answer, None
    )
    return None if error else answer.raw
