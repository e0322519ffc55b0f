"""One round: two workers pass the gate, then take turns on the device, never at the same time."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker
from kbench.model.case import Case, Implementation
from kbench.model.comparison import Checkout
from kbench.model.outcome import Outcome, as_reference_outcome
from kbench.stats.pairs import abba, block_ratio, block_size, median_ratio

_ROUND_S = 0.25  # A round samples for this long, eviction and checks included.
_SLOW_ROUND_S = 5.0  # Past this, one A B B A is enough.
_MIN_QUADS, _MAX_QUADS = 3, 24
_BLOCK_S = 0.005

Sides = tuple[Implementation | None, Implementation | None]  # The base comes before the head.
Outcomes = tuple[Outcome | None, Outcome | None]


@dataclass(frozen=True)
class Testbed:
    """Where the two sides run: on one device, and each in its own checkout if it has one."""

    machine: Machine
    checkouts: tuple[Checkout | None, Checkout | None] = (None, None)
    cores: int | None = None  # The sides share this many cores, or else all of them.

    def worker(self, side: int, round_number: int | None = None) -> RestartingWorker:
        cpus: tuple[int, ...] = ()
        if round_number is not None:
            # The cores move on every other round, so that one busy core cannot spoil all rounds.
            allowed = allowed_cores()
            first = round_number // 2 % max(len(allowed), 1)
            cpus = (allowed[first:] + allowed[:first])[: self.cores]
        return self.machine.worker(checkout=self.checkouts[side], cpus=cpus, own_processes=2)


@dataclass(frozen=True)
class Round:
    outcomes: Outcomes
    speedup: float | None = None  # If both sides passed, this is the base's time over the head's.


class WorkerPair(contextlib.ExitStack):
    """Two fresh workers on the same cores. Which side goes first alternates with `number`."""

    def __init__(self, testbed: Testbed, number: int) -> None:
        super().__init__()
        self._workers = [self.enter_context(testbed.worker(side, number)) for side in (0, 1)]
        self._order = (1, 0) if number % 2 else (0, 1)
        self._statistic = testbed.machine.method.statistic

    def run(self, case: Case, oracle: Path, sides: Sides) -> Round:
        """Run one round. A side that is alone, or whose other side fails, is timed by itself."""
        runs = {i: _SideRun(self._workers[i]) for i in self._order if sides[i]}
        for side, run in runs.items():
            run.step("open", case, sides[side], oracle)
        for run in runs.values():
            run.step("warm")
        quads = _interleave(runs)
        for run in runs.values():
            run.step("close")
        base, head = (runs[i].outcome if i in runs else None for i in (0, 1))
        if not (base and head and base.status == head.status == "passed"):
            return Round((base, head))
        ratios = [block_ratio(quad[0], quad[1], self._statistic) for quad in quads]
        return Round((base, head), median_ratio(ratios))


def store_oracle(worker: RestartingWorker, case: Case, folder: Path) -> Outcome | None:
    """Write the case's inputs and right answers, or return the outcome that says why not."""
    folder.mkdir(parents=True)
    failed = worker.attempt("store_oracle", case, folder)
    return as_reference_outcome(failed) if failed else None


def allowed_cores() -> tuple[int, ...]:
    """Return the cores that this process may use, or none if the system cannot pin a process."""
    return tuple(sorted(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else ()


class _SideRun:
    """One side's part in one round. Once it has an outcome, every step does nothing."""

    def __init__(self, worker: RestartingWorker) -> None:
        self._worker = worker
        self.outcome: Outcome | None = None

    def step(self, method: str, *arguments: object) -> Any:
        result = self.outcome or self._worker.attempt(method, *arguments)
        if isinstance(result, Outcome):
            self.outcome = result
            return None
        return result

    def block(self, count: int) -> list[float]:
        return self.step("block", count) or []


def _interleave(runs: dict[int, _SideRun]) -> list[dict[int, list[float]]]:
    """Each side's samples in each A B B A."""
    quads: list[dict[int, list[float]]] = []
    began, count, samples = time.monotonic(), 1, 0
    while not all(run.outcome for run in runs.values()):
        quads.append(
            dict(zip(runs, abba([run.block for run in runs.values()], count), strict=True))
        )
        samples += 2 * len(runs) * count
        spent = time.monotonic() - began
        limit = _ROUND_S if len(quads) >= _MIN_QUADS else _SLOW_ROUND_S
        if spent >= limit or len(quads) == _MAX_QUADS:
            break
        count = block_size(samples, spent, _BLOCK_S)
    return quads
