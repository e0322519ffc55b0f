"""One round: two fresh workers take turns on the device, and give one ratio for a row."""

import contextlib
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker
from kbench.model.case import Case, Implementation
from kbench.model.comparison import Checkout
from kbench.model.outcome import Outcome, as_reference_outcome, needs_fresh_worker
from kbench.stats.intervals import is_within, median_interval
from kbench.stats.pairs import (
    abba,
    block_ratio,
    block_size,
    median_ratio,
    typical_ratio,
    uninterrupted,
)
from kbench.stats.visits import split

_ROUND_S = 0.25  # A round samples for this long at most, eviction and checks included.
_SLOW_ROUND_S = 5.0  # Past this, one A B B A is enough.
_MIN_QUADS, _MAX_QUADS = 3, 24
_BLOCK_S = 0.005
_PRECISION = 0.01  # Processes differ by about this much, so a surer round would add little.

Sides = tuple[Implementation | None, Implementation | None]  # The base comes before the head.
Outcomes = tuple[Outcome | None, Outcome | None]
_Quad = dict[int, list[float]]  # It holds each side's samples from one A B B A.


@dataclass(frozen=True)
class Testbed:
    """Where the two sides run: on one device, and each in its own checkout if it has one."""

    machine: Machine
    checkouts: tuple[Checkout | None, Checkout | None] = (None, None)
    cores: int | None = None  # The sides share this many cores, or else all of them.

    def worker(
        self, side: int, round_number: int | None = None, *, proven: bool = False
    ) -> RestartingWorker:
        cpus: tuple[int, ...] = ()
        if round_number is not None:
            # The cores move on every other round, so that one busy core cannot spoil all rounds.
            allowed = allowed_cores()
            first = round_number // 2 % max(len(allowed), 1)
            cpus = (allowed[first:] + allowed[:first])[: self.cores]
        return self.machine.worker(
            checkout=self.checkouts[side], cpus=cpus, own_processes=2, proven=proven
        )


@dataclass(frozen=True)
class Round:
    outcomes: Outcomes
    speedup: float | None = None  # If both sides passed, this is the base's time over the head's.
    disturbed: bool = False  # Threads waited for each other behind other processes throughout.


class WorkerPair(contextlib.ExitStack):
    """Two fresh workers on the same cores. Which side goes first alternates with `number`.

    They leave out the gate for rows that are `proven`, having passed it in an earlier round.
    """

    def __init__(self, testbed: Testbed, number: int, *, proven: bool = False) -> None:
        super().__init__()
        self._testbed, self._number, self._proven = testbed, number, proven
        self._start()
        self._order = (1, 0) if number % 2 else (0, 1)
        self._statistic = testbed.machine.method.statistic
        self._threaded = (testbed.cores or len(allowed_cores())) != 1

    def run(self, case: Case, oracle: Path, sides: Sides) -> Round:
        """Run one round. A side that is alone, or whose other side fails, is timed by itself."""
        while True:
            played, machine = self._play(case, oracle, sides), self._testbed.machine
            outcomes = [outcome for outcome in played.outcomes if outcome]
            unprofiled = next(filter(None, map(machine.after_profiler_failure, outcomes)), None)
            if not (unprofiled or any(map(needs_fresh_worker, outcomes))):
                return played
            self._testbed = replace(self._testbed, machine=unprofiled or machine)
            self.close()
            self._start()

    def _start(self) -> None:
        self._workers = [
            self.enter_context(self._testbed.worker(side, self._number, proven=self._proven))
            for side in (0, 1)
        ]

    def _play(self, case: Case, oracle: Path, sides: Sides) -> Round:
        runs = {i: _SideRun(self._workers[i]) for i in self._order if sides[i]}
        for side, run in runs.items():
            run.step("open", case, sides[side], oracle)
        for run in runs.values():
            run.step("warm")
        quads = self._interleave(runs)
        for run in runs.values():
            run.step("close")
        base, head = (runs[i].outcome if i in runs else None for i in (0, 1))
        if not (base and head and base.status == head.status == "passed"):
            return Round((base, head))
        if ratios := self._clean_ratios(_halves(quads) if self._statistic == "median" else quads):
            return Round((base, head), typical_ratio(ratios))
        ratios = [block_ratio(quad[0], quad[1], self._statistic) for quad in quads]
        shared = "device_shared" in (*base.warnings, *head.warnings)
        return Round((base, head), typical_ratio(ratios), disturbed=shared and self._threaded)

    def _interleave(self, runs: dict[int, "_SideRun"]) -> list[_Quad]:
        quads: list[_Quad] = []
        began, count, samples = time.monotonic(), 1, 0
        while not all(run.outcome for run in runs.values()):
            blocks = abba([run.block for run in runs.values()], count)
            quads.append(dict(zip(runs, blocks, strict=True)))
            samples += 2 * len(runs) * count
            spent = time.monotonic() - began
            limit = _ROUND_S if len(quads) >= _MIN_QUADS else _SLOW_ROUND_S
            if spent >= limit or len(quads) == _MAX_QUADS or self._is_precise(quads):
                break
            count = block_size(samples, spent, _BLOCK_S)
        return quads

    def _is_precise(self, quads: list[_Quad]) -> bool:
        ratios = self._clean_ratios(quads)
        if len(ratios) < _MIN_QUADS:
            return False
        return is_within(median_interval(ratios), median_ratio(ratios), _PRECISION)

    def _clean_ratios(self, quads: list[_Quad]) -> list[float]:
        clean = ([uninterrupted(quad.get(side, ())) for side in (0, 1)] for quad in quads)
        return [block_ratio(base, head, self._statistic) for base, head in clean if base and head]


def _halves(quads: list[_Quad]) -> list[_Quad]:
    """Each A B and each B A by itself, so that a stray sample spoils half as much."""
    return [
        {side: list(split(samples, 2)[half]) for side, samples in quad.items()}
        for quad in quads
        for half in (0, 1)
    ]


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
