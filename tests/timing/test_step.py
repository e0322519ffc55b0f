"""Finding a timer's step."""

import gzip
import json
import random
import statistics

import pytest

from kbench.engine.timing.timer import measure_step, step_of
from kbench.plugins import Device
from tests.support import published


class Ticking(Device):
    def __init__(self, step_ns):
        self._step_ns = step_ns
        self._now_ns = 0
        self._chance = random.Random(0)

    def host_clock(self):
        self._now_ns += self._chance.randrange(1 + self._step_ns // 4)
        return self._now_ns

    def record(self):
        return self.host_clock() // self._step_ns * self._step_ns


@pytest.mark.parametrize("step_ns", [1024, 50_000, 4_000_000])
def test_a_timer_shows_its_step_however_coarse(step_ns, monkeypatch):
    device = Ticking(step_ns)
    monkeypatch.setattr("kbench.engine.timing.timer.perf_counter_ns", device.host_clock)
    assert measure_step(device) == step_ns


def test_readings_that_are_never_one_step_apart_still_show_it():
    assert step_of([4e6 * ticks for ticks in (0, 2, 5, 7, 10, 12, 15)]) == 4e6


def test_a_timer_that_stands_still_has_no_step():
    assert step_of([0.0] * 250 + [5e6, 9e6]) is None


@pytest.mark.parametrize("step_ns", [1, 10, 32, 41.667, 160, 1024])
def test_neither_an_offset_nor_a_preempted_reading_hides_the_step(step_ns):
    chance = random.Random(0)
    readings = [step_ns * (chance.uniform(5e3, 25e3) // step_ns) + 1234 for _ in range(250)]
    readings += [chance.uniform(1e6, 2e7) for _ in range(6)]
    assert step_of(readings) == pytest.approx(step_ns, rel=0.02)


@pytest.mark.parametrize(("gpu", "step_ns"), [("A100", 1024), ("A4000", 1024), ("MI250X", 160)])
def test_real_gpus_times_show_their_steps(gpu, step_ns):
    """These are whole kernels' times, so each trial takes a band of nearby ones."""
    with gzip.open(published(f"samples/gpu-times/convolution_{gpu}.json.gz")) as file:
        runs = json.load(file)["cache"].values()
    times = sorted(1e6 * time for run in runs for time in run.get("times", ()))
    chance = random.Random(0)
    bands = (chance.sample(times[at : at + 1000], 256) for at in range(0, 20_000, 500))
    assert statistics.mode(map(step_of, bands)) == step_ns
