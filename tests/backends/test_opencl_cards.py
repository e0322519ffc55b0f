"""An OpenCL GPU is known as the same card that the cuda and rocm backends see."""

import struct
import sys
import uuid
from types import SimpleNamespace

import pynvml
import pyopencl as cl
import pytest

from kbench_backends import opencl_cards, opencl_devices

UUID = uuid.UUID(int=0x1234 << 100 | 7)
NVIDIA = {"vendor": "NVIDIA Corporation", "pci_bus_id_nv": 0x1B, "pci_slot_id_nv": 2 << 3}
AMD = {"vendor": "Advanced Micro Devices, Inc.", "topology_amd": SimpleNamespace(bus=-61, device=0)}


def card(extensions, **facts):
    kind = {"type": cl.device_type.GPU, "max_clock_frequency": 1980}
    return SimpleNamespace(extensions=extensions, **kind, **facts)


@pytest.fixture
def driver(monkeypatch, tmp_path):
    (tmp_path / "amdgpu/000a:c3:00.0").mkdir(parents=True)
    monkeypatch.setattr(opencl_cards, "_PCI_DRIVERS", tmp_path)
    answers = {0x106A: UUID.bytes, 0x410F: struct.pack("4I", 1, 0x2A, 3, 0)}
    monkeypatch.setattr(opencl_cards, "_ask", lambda device, query: answers[query])
    monkeypatch.setitem(sys.modules, "pynvml", None)


@pytest.mark.parametrize(
    ("device", "identity"),
    [
        (card("cl_khr_device_uuid cl_nv_device_attribute_query", **NVIDIA), f"GPU-{UUID}"),
        (card("cl_nv_device_attribute_query", **NVIDIA), "pci-0000:1b:02.0"),
        (card("cl_amd_device_attribute_query", **AMD), "pci-000a:c3:00.0"),
        (card("cl_khr_pci_bus_info cl_khr_device_uuid", vendor="Intel(R)"), "pci-0001:2a:03.0"),
        (card("", vendor="Apple"), None),
    ],
)
def test_a_cards_identity_comes_from_whichever_extension_it_has(driver, device, identity):
    assert opencl_cards.identity(device) == identity


def test_an_nvidia_card_without_a_uuid_is_found_in_nvml_by_its_bus(driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", pynvml)

    def unknown(uuid):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)

    for name, function in {
        "Init": lambda: None,
        "DeviceGetHandleByUUID": unknown,
        "DeviceGetHandleByPciBusId": {"0000:1b:02.0": "handle"}.__getitem__,
        "DeviceGetUUID": {"handle": "GPU-1-2"}.__getitem__,
        "DeviceGetCurrentClocksEventReasons": lambda handle: pynvml.nvmlClocksEventReasonSwPowerCap,
        "DeviceGetComputeRunningProcesses": lambda handle: ["ours"],
        "DeviceGetClockInfo": lambda handle, kind: 1200,
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", function)
    device = card("cl_nv_device_attribute_query", **NVIDIA)
    assert opencl_cards.identity(device) == "GPU-1-2"
    state = opencl_cards.monitor(device).read()
    assert (state.throttled, state.clock_mhz, state.default_clock_mhz) == (True, 1200, 1980)


def test_the_raw_query_reaches_a_real_driver():
    device = opencl_devices.devices()[0]
    answer = opencl_cards._ask(device, cl.device_info.MAX_COMPUTE_UNITS)
    assert struct.unpack_from("I", answer) == (device.max_compute_units,)
    assert opencl_cards._ask(device, 0x7FFF) is None
