"""Other processes' use of the cores, told from counters that move in ticks."""

import itertools
from types import SimpleNamespace

import pytest

from kbench_backends import contention

WINDOW_MS = 45


def verdicts(monkeypatch, cores, waited_ms, others_ms):
    """Whether each window counts as contended, given what the counters gained in it."""
    now = SimpleNamespace(at=0, waited=0, others=0)
    clocks = SimpleNamespace(
        monotonic_ns=lambda: now.at * 1e6, process_time_ns=lambda: 0, thread_time_ns=lambda: 0
    )
    monkeypatch.setattr(contention, "time", clocks)
    monkeypatch.setattr(contention, "_busy_ns", lambda: now.others * 1e6)
    monkeypatch.setattr(contention.Contention, "waited_ns", lambda _: now.waited * 1e6)
    monkeypatch.setattr(contention.host, "cores", lambda: list(range(cores)))
    monkeypatch.setattr(contention.host, "control_groups", list)
    watch, found = contention.Contention(), []
    for waited, others in zip(itertools.cycle(waited_ms), others_ms):
        now.at += WINDOW_MS
        now.waited += waited
        now.others += others
        found.append(watch.since_last_look())
    return found


def test_the_ticks_of_an_idle_machine_are_not_other_processes(monkeypatch):
    """An OpenCL kernel's three threads gave such readings on two cores with nothing else to do."""
    others = [14, -15, -13, 7, -7, -15, -8, 26, -4, -12, 11, -6, -3, 6, 7, -3, -3, 5]
    assert not any(verdicts(monkeypatch, 2, [13, 38, 5, 43, 7, 19, 26, 26], others))


@pytest.mark.parametrize(
    ("cores", "waited", "others", "windows"),
    [(2, 45, 45, 1), (2, 15, 60, 1), (2, 30, 30, 2), (1, 22, 22, 2), (64, 1440, 1440, 1)],
)
def test_a_real_load_is_soon_seen(cores, waited, others, windows, monkeypatch):
    assert any(verdicts(monkeypatch, cores, [waited], [others] * windows))


def test_a_load_on_spare_cores_takes_nothing_from_the_kernel(monkeypatch):
    assert not any(verdicts(monkeypatch, 8, [1], [180] * 5))
