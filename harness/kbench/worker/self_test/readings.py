"""Readings of a call, and what can be said of them on a machine that is busy."""

import time
from collections.abc import Callable, Iterator, Sequence

from kbench import heartbeat
from kbench.engine.timing.bracket import Bracket
from kbench.plugins import Device
from kbench.stats.intervals import quantile

LEAST_ROUNDS = 3
_PATIENCE_S = 5.0


def rounds(doing: str) -> Iterator[int]:
    """Count rounds from 1 until a deadline, so that a check can wait for a quiet moment."""
    deadline, number = time.monotonic() + _PATIENCE_S, 0
    while number < LEAST_ROUNDS or time.monotonic() < deadline:
        heartbeat.beat(doing)
        number += 1
        yield number


def read(
    device: Device,
    call: Callable[[], object],
    count: int,
    prelude: Callable[[], object] | None = None,
) -> list[float]:
    """Time a call as kernels are timed. The call has always just run, before `prelude`."""
    bracket = Bracket(device)
    call()
    device.synchronize()
    bracket.expect(bracket.time(call).host_ns)
    readings: list[float] = []
    while len(readings) < count:
        if prelude:
            device.unpin_cache()
        if not (reading := bracket.time(call, prelude=prelude)).lapsed:
            readings.append(reading.device_ns)
    return readings


def typical(readings: Sequence[float]) -> float:
    """The lower quartile, since other processes only ever add time."""
    return quantile(readings, 0.25)


def doubt(*series: Sequence[float]) -> float:
    """How far noise could have moved a sum or a difference of these series' typical values."""
    return 2 * sum(quantile(readings, 0.5) - min(readings) for readings in series)
