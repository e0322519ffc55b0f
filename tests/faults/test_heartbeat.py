"""A worker that is making progress is never timed out."""

from kbench import heartbeat
from kbench.drive import process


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
