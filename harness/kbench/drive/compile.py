"""`kbench compile`: which rows there are, and the workers that make them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kbench.drive.machine import ask
from kbench.drive.process import RestartingWorker, Spawner
from kbench.drive.progress import Progress
from kbench.errors import MachineError
from kbench.model.case import Case, Implementation
from kbench.model.compiling import CompileRow
from kbench.model.options import Options
from kbench.model.outcome import Failure

_Job = tuple[Case, Implementation, str]  # The string is the target.


def compile_cases(options: Options, targets: Sequence[str], progress: Progress) -> list[CompileRow]:
    with Spawner() as spawner:
        # Importing these here overlaps with the spawner's import of torch.
        from kbench.spec.load import load_cases
        from kbench.store.compile_reports import prepare_folder

        cases = load_cases(options.cases, options.selection)
        asked = list(dict.fromkeys(targets))
        jobs = _jobs(cases, ask(spawner, "compile_targets", asked, doing="find the compilers"))
        if options.out:
            prepare_folder(options.out)
        # A worker serves one language and target, and so compiles a kernel once for all its cases.
        groups: dict[tuple[str, str], list[int]] = {}
        for index, (_, implementation, target) in enumerate(jobs):
            groups.setdefault((implementation.language, target), []).append(index)
        rows = {}
        with progress.of(len(jobs)):
            for group, indices in groups.items():
                factory = "kbench.worker.compiler:CompileWorker"
                with RestartingWorker(
                    spawner, factory, *group, timeout_s=options.timeout
                ) as worker:
                    for index in indices:
                        rows[index] = _compile(worker, *jobs[index], progress)
    return [rows[index] for index in range(len(jobs))]


def _jobs(cases: Sequence[Case], targets: Mapping[str, Sequence[str]]) -> list[_Job]:
    jobs = [
        (case, candidate, target)
        for case in cases
        for candidate in case.candidates
        for target in targets.get(candidate.language, ())
    ]
    if not jobs:
        wanted = " or ".join(", ".join(targets).rsplit(", ", 1))
        found = sorted({f"{c.name} ({c.language})" for case in cases for c in case.candidates})
        raise MachineError(
            f"nothing to compile: no candidate's language is {wanted}. "
            f"The candidates are: {', '.join(found) or 'none'}"
        )
    return jobs


def _compile(
    worker: RestartingWorker,
    case: Case,
    implementation: Implementation,
    target: str,
    progress: Progress,
) -> CompileRow:
    progress.starting(name := f"{case.name} {implementation.name} for {target}")
    try:
        row: CompileRow = worker.call("compile", case, implementation)
    except Failure as failure:
        row = CompileRow(
            case.op, case.name, implementation.name, target, failure.status, failure.reason
        )
    printed = worker.printed().strip()
    if row.failed and printed:  # Compilers print their diagnostics.
        row = replace(row, reason=f"{row.reason}\n{printed}")
    progress.finished(name, row.status)
    return row
