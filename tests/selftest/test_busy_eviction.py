"""An eviction that falls short on a CPU, with and without other processes at work."""

import itertools

import pytest

from kbench.model.environment import Finding
from kbench.plugins import Device, DeviceInfo
from kbench.worker.self_test import cache

CPU = DeviceInfo(vendor="none", product="host", architecture="none", is_cpu=True)


@pytest.mark.parametrize(
    ("others_s", "evict_ns", "status"),
    [(1e6, 1e6, "skipped"), (1e6, 1.0, "failed"), (0.0, 1e6, "failed")],
)
def test_only_a_busy_machine_excuses_a_real_sweep(others_s, evict_ns, status, monkeypatch):
    device, taken = Device(0, CPU), itertools.count(0.0, others_s)

    def read(device, call, count):
        return count * [evict_ns if call == device.evict else 4e6]

    monkeypatch.setattr(device, "free_bytes", lambda: 1 << 40)
    monkeypatch.setattr(cache, "_read_probe", lambda device, nbytes: lambda: None)
    monkeypatch.setattr(cache, "_judge", lambda *_: Finding("failed", "it adds too little"))
    monkeypatch.setattr(cache, "_others_cpu_s", lambda: next(taken))
    monkeypatch.setattr(cache, "read", read)
    assert cache.eviction(device).status == status
