"""The backend for the stand-in. It is a test double, and no figure ever comes from it."""

import os
from pathlib import Path

from kbench.plugins import Device, DeviceInfo
from tests.standin.tensors import DEVICE, Memory


class StandIn(Device):
    """Work is done as it is queued, but the harness is told to treat it as a GPU's."""

    api_version = 1
    languages = ("torch",)
    asynchronous = True

    @classmethod
    def find(cls):
        return [
            DeviceInfo(vendor="none", product="stand-in", architecture="none", cache_bytes=1 << 20)
        ]

    def __init__(self, index, info):
        super().__init__(index, info)
        self.torch_device = str(DEVICE)
        self._held = False
        Memory.limit = int(os.environ.get("STANDIN_BYTES", 1 << 30))

    def hold(self, duration_ns):
        self._held = True

    def release(self):
        self._held = False

    def synchronize(self):
        self._held = False

    def fired(self, event):
        return not self._held

    def free_bytes(self):
        return Memory.limit - Memory.live

    def peak_bytes(self, work):
        earlier, before = Memory.peak, Memory.live
        Memory.peak = before
        work()
        own, Memory.peak = Memory.peak - before, max(earlier, Memory.peak)
        return own

    def fill(self, nbytes):
        super().fill(min(nbytes, 4 << 20))

    def give_back_memory(self):
        if log := os.environ.get("STANDIN_LOG"):
            with Path(log).open("a") as file:
                print(os.getpid(), Memory.live, file=file)
