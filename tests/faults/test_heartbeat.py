"""A worker that is making progress is never timed out, and one that is stuck holds nobody up."""

import os
import signal

import pytest

from kbench import heartbeat
from kbench.drive import process
from kbench.errors import MachineError


class Busy:
    def beat(self, count):
        for _ in range(count):
            heartbeat.beat("working")
        return count


def test_watching_a_beating_worker_never_times_it_out(monkeypatch):
    monkeypatch.setattr(process, "_POLL_S", 0)
    monkeypatch.setenv("PYTHONPATH", __file__.rpartition("/")[0])
    with process.Spawner() as spawner:
        worker = process.RestartingWorker(spawner, "test_heartbeat:Busy", timeout_s=60)
        assert worker.call("beat", 3_000_000) == 3_000_000


def test_a_kill_that_never_returns_is_given_up_on(monkeypatch):
    monkeypatch.setattr(process, "_KILL_S", 0.1)
    with process.Spawner() as spawner:
        worker = process.RestartingWorker(spawner, "os")
        zygote = worker.call("getppid")
        os.kill(zygote, signal.SIGSTOP)  # It is then as silent as when it waits for a driver.
        try:
            worker.close()
            with pytest.raises(MachineError, match="the driver is stuck"):
                worker.call("getpid")
        finally:
            os.kill(zygote, signal.SIGCONT)
