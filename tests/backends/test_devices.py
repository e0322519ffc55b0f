"""The cuda and rocm device classes, on a mock of torch.cuda."""

import os
import sys
from types import SimpleNamespace
from unittest import mock

import pynvml
import pytest
import torch

from kbench.engine.timing.bracket import Bracket
from kbench.plugins import Telemetry
from kbench_backends.cuda import CudaDevice
from kbench_backends.rocm import RocmDevice
from tests.backends import mocks


@pytest.fixture
def machine(monkeypatch):
    """Makes a mock machine for a backend. It has no telemetry until a test adds that."""
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setitem(sys.modules, "amdsmi", None)
    no_library = pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)
    monkeypatch.setattr(pynvml, "nvmlInit", mock.Mock(side_effect=no_library))
    driver = mocks.Driver()
    monkeypatch.setattr("kbench_backends.cuda._open_driver", lambda: driver)

    def make(backend, **options):
        nvidia = backend is CudaDevice
        monkeypatch.setattr(torch.version, "cuda" if nvidia else "hip", "13.0" if nvidia else "7.2")
        cuda = mocks.TorchCuda(monkeypatch, mocks.H100 if nvidia else mocks.MI300X, **options)
        cuda.driver = driver
        return cuda

    return make


def second_device(backend):
    return backend(1, backend.find()[1])


both = pytest.mark.parametrize("backend", [CudaDevice, RocmDevice])


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        (CudaDevice, ("NVIDIA H100", "sm_90", "cuda_events", 50 << 20, "GPU-1-2")),
        (RocmDevice, ("gfx942", "gfx942", "hip_events", 256 << 20, "pci-0000:1b:00.0")),
    ],
)
def test_description(machine, backend, expected):
    machine(backend)
    info = backend.find()[0]
    assert (info.product, info.architecture, info.timer, info.cache_bytes, info.uuid) == expected


@both
def test_a_bracket_reads_the_call_and_not_the_hold(machine, backend):
    cuda = machine(backend)
    device = second_device(backend)
    bracket = Bracket(device)
    bracket.expect(50e3)
    readings = [bracket.time(lambda: cuda.launch(7e3)).device_ns for _ in range(20)]
    assert readings == pytest.approx(20 * [7e3])
    assert (device.torch_device, cuda.log) == ("cuda:1", ["device 1"])
    assert device.telemetry() == Telemetry()
    assert os.environ["TRITON_INTERPRET"] == "0"


@both
def test_devices_are_found_and_opened_where_the_management_library_counts_none(machine, backend):
    machine(backend).management_count = 0
    _, info = backend.find()
    torch.cuda._cached_device_count = None  # a device is opened in another process
    assert backend(1, info).torch_device == "cuda:1"


def test_unpinning_resets_the_persisting_lines_and_the_limit_that_a_kernel_raised(machine):
    bindings = pytest.importorskip("cuda.bindings.driver")
    driver = machine(CudaDevice).driver
    device = second_device(CudaDevice)
    driver.limit = 30 << 20
    device.unpin_cache()
    assert (driver.resets, driver.limit) == (1, 1 << 20)
    assert driver.limit_named == bindings.CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE
    assert [
        name for name in vars(mocks.Driver) if name[0] == "c" and name not in vars(bindings)
    ] == []


def test_a_capture_survives_work_that_leaves_another_stream_current(machine):
    cuda = machine(CudaDevice)
    device = second_device(CudaDevice)
    assert device.capture(lambda: device.use_stream(cuda.default))
    assert device.current_stream() is cuda.default


@pytest.mark.parametrize("ticks_per_ns", [0.025, 2.0])
def test_a_hold_has_its_length_at_any_tick_rate_despite_stalls(machine, ticks_per_ns):
    cuda = machine(CudaDevice, ticks_per_ns=ticks_per_ns)
    cuda.stalls_ns = [5e6, 5e6]
    device = second_device(CudaDevice)
    before = cuda.now_ns
    device.hold(300e3)
    assert cuda.now_ns - before == pytest.approx(300e3, rel=1e-3)


@both
def test_a_graph_replays_the_work(machine, backend):
    cuda = machine(backend)
    replay = second_device(backend).capture(lambda: cuda.launch(3e3))
    before = cuda.now_ns
    replay()
    assert cuda.now_ns - before == pytest.approx(3e3)


@pytest.mark.parametrize("known_to_torch", [True, False])
def test_a_failed_capture_leaves_the_device_usable(machine, known_to_torch):
    cuda = machine(CudaDevice)
    device = second_device(CudaDevice)
    assert device.capture(cuda.item if known_to_torch else device.synchronize) is None
    assert cuda.invalidated is not known_to_torch
    assert (cuda.current, cuda.sync_mode, cuda.capturing) == (cuda.default, 0, None)
    assert device.free_bytes() == 60 << 30
    assert device.capture(lambda: cuda.launch(1e3))


def test_profiling_keeps_braces_in_its_label(machine):
    cuda = machine(CudaDevice)
    with second_device(CudaDevice).profiling("a{b}/c"):
        cuda.log.append("call")
    assert cuda.log[1:] == ["profiler on", "a{b}/c", "call", "profiler off"]


def test_rocm_profiling_needs_no_profiler(machine):
    cuda = machine(RocmDevice)
    with second_device(RocmDevice).profiling("label"):
        cuda.log.append("call")
    assert cuda.log[1:] == ["label", "call"]


@pytest.fixture
def nvml(machine, monkeypatch):
    """NVIDIA's own bindings, with the functions that would reach the driver replaced."""
    machine(CudaDevice)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    answers = {
        "GetHandleByUUID": "by uuid",
        "GetHandleByPciBusId": "by bus",
        "GetCurrentClocksEventReasons": 0,
        "GetCurrentClocksThrottleReasons": pynvml.nvmlClocksEventReasonHwSlowdown,
        "GetComputeRunningProcesses": ["ours", "another"],
        "GetClockInfo": 1410,
    }
    for query, answer in answers.items():
        name = f"nvmlDevice{query}"
        checked = mock.create_autospec(getattr(pynvml, name), return_value=answer)
        monkeypatch.setattr(pynvml, name, checked)
    return pynvml


@pytest.mark.parametrize(
    ("reason", "throttled"),
    [
        *((name, False) for name in ("None", "GpuIdle", "ApplicationsClocksSetting")),
        *((name, True) for name in ("SwPowerCap", "HwSlowdown", "HwPowerBrakeSlowdown")),
        *((name, True) for name in ("SwThermalSlowdown", "HwThermalSlowdown")),
    ],
)
def test_nvml_reads_the_device_with_this_uuid(nvml, reason, throttled):
    reasons = getattr(nvml, f"nvmlClocksEventReason{reason}")
    nvml.nvmlDeviceGetCurrentClocksEventReasons.return_value = reasons
    state = second_device(CudaDevice).telemetry()
    assert state == Telemetry(
        throttled=throttled, processes=2, clock_mhz=1410, default_clock_mhz=1980
    )
    nvml.nvmlDeviceGetHandleByUUID.assert_called_once_with("GPU-1-2")


def test_nvml_with_old_bindings_on_a_mig_instance(nvml, monkeypatch):
    monkeypatch.delattr(nvml, "nvmlDeviceGetCurrentClocksEventReasons")
    nvml.nvmlDeviceGetHandleByUUID.side_effect = nvml.NVMLError(nvml.NVML_ERROR_NOT_FOUND)
    refusal = nvml.NVMLError(nvml.NVML_ERROR_NO_PERMISSION)
    nvml.nvmlDeviceGetComputeRunningProcesses.side_effect = refusal
    state = second_device(CudaDevice).telemetry()
    assert state == Telemetry(throttled=True, clock_mhz=1410, default_clock_mhz=1980)
    nvml.nvmlDeviceGetHandleByPciBusId.assert_called_once_with("0000:1b:00.0")


def test_amd_smi_notices_growing_counters_and_skips_what_is_absent(machine, monkeypatch):
    machine(RocmDevice)
    metrics = [
        {"throttle_status": "N/A", "ppt_residency_acc": 40, "current_gfxclk": 2100},
        {"throttle_status": "N/A", "ppt_residency_acc": 40, "current_gfxclk": "N/A"},
        {"throttle_status": "N/A", "ppt_residency_acc": 41},
        {"throttle_status": True, "ppt_residency_acc": "N/A"},
        LookupError(),
    ]
    smi = SimpleNamespace(
        AmdSmiException=LookupError,
        amdsmi_init=lambda: None,
        amdsmi_get_processor_handle_from_bdf={"0000:1b:00.0": "handle"}.__getitem__,
        amdsmi_get_gpu_metrics_info=mock.Mock(side_effect=metrics),
        amdsmi_get_gpu_process_list={
            "handle": [{"memory_usage": {"vram_mem": held}} for held in (1 << 20, 0, "N/A")]
        }.__getitem__,
    )
    monkeypatch.setitem(sys.modules, "amdsmi", smi)
    device = second_device(RocmDevice)
    states = [device.telemetry() for _ in metrics]
    assert [state.throttled for state in states] == [False, False, True, True, False]
    assert [state.clock_mhz for state in states[:2]] == [2100, None]
    assert {state.processes for state in states} == {1}
