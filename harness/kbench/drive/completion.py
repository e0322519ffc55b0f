"""Cases that only running code can describe: a worker completes each before any row begins."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from kbench.drive.devices import Devices
from kbench.drive.losses import Losses, running
from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker, Spawner
from kbench.drive.progress import Progress
from kbench.model.case import Case
from kbench.model.outcome import Outcome, as_reference_outcome


def complete_cases(
    devices: Devices,
    cases: Sequence[Case],
    progress: Progress,
    worker_on: Callable[[Machine], RestartingWorker] = Machine.worker,
) -> list[Case]:
    """A case that cannot be completed keeps the reason, which each of its rows then gives."""
    done = {id(case): case for case in cases if case.pending is None}

    def work(machine: Machine, shares: Iterator[list[Case]]) -> None:
        with worker_on(machine) as worker:
            for case in itertools.chain.from_iterable(shares):
                done[id(case)] = _completed(worker, case, progress, devices.lost)

    devices.share_out(cases, work, lambda case: id(case) in done)
    return [done[id(case)] for case in cases]


def outline_problems(cases: Sequence[Case]) -> tuple[list[Case], list[str]]:
    """KernelBench's problems with their inputs and weights, and a warning for each that fails."""
    outlined, warnings = [], []
    module = "kbench.worker.problem_sets.kernelbench_inputs"
    with Spawner() as spawner, RestartingWorker(spawner, module) as worker:
        for case in cases:
            result: Case | Outcome = worker.attempt("outlined", case)
            outlined.append(result if isinstance(result, Case) else case)
            if isinstance(result, Outcome):
                warnings.append(f"{case.name}: {result.reason}")
    return outlined, warnings


def _completed(worker: RestartingWorker, case: Case, progress: Progress, lost: Losses) -> Case:
    assert case.pending
    progress.starting(f"reading {case.name}")
    with running(case):
        result: Case | Outcome = lost.of(case) or worker.attempt("complete", case)
    if isinstance(result, Case):
        return result
    failed = as_reference_outcome(result)
    progress.printed(case.reference.name, failed.log, failed=True)
    return replace(
        case, pending=replace(case.pending, failure=(failed.status, failed.reason or ""))
    )
