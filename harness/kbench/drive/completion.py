"""Cases that only running code can describe: a worker completes each before any row begins."""

from collections.abc import Sequence
from dataclasses import replace

from kbench.drive.process import RestartingWorker, Spawner
from kbench.drive.progress import Progress
from kbench.model.case import Case
from kbench.model.outcome import Outcome, as_reference_outcome


def complete_cases(
    worker: RestartingWorker, cases: Sequence[Case], progress: Progress
) -> list[Case]:
    """A case that cannot be completed keeps the reason, which each of its rows then gives."""
    with worker:
        return [_completed(worker, case, progress) for case in cases]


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


def _completed(worker: RestartingWorker, case: Case, progress: Progress) -> Case:
    if case.pending is None:
        return case
    progress.starting(f"reading {case.name}")
    result: Case | Outcome = worker.attempt("complete", case)
    if isinstance(result, Case):
        return result
    failed = as_reference_outcome(result)
    progress.printed(case.reference.name, failed.log, failed=True)
    return replace(
        case, pending=replace(case.pending, failure=(failed.status, failed.reason or ""))
    )
