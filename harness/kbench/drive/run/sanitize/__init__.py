"""`kbench check --sanitize`: the ordinary check, then one call of each candidate under a tool.

A row is `checked` only if it passed both. One that is right, but that no tool saw, is `skipped`.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kbench.drive.completion import complete_cases
from kbench.drive.devices import Devices
from kbench.drive.losses import Losses
from kbench.drive.machine import Machine, ask
from kbench.drive.process import RestartingWorker, machine_errors
from kbench.drive.progress import Progress
from kbench.drive.run.ledger import HowToRepeat, Ledger, RowsInMemory, is_finished, show_row
from kbench.drive.run.sanitize.compute_sanitizer import ComputeSanitizer
from kbench.drive.run.sanitize.oclgrind import Oclgrind
from kbench.drive.run.sanitize.runner import SHRINK, Job, Runner
from kbench.drive.run.sanitize.tool import Tool
from kbench.drive.run.schedule import Schedule
from kbench.errors import MachineError
from kbench.model.case import REFERENCE, Case, Implementation
from kbench.model.outcome import Outcome, is_failure, was_lost_with_device
from kbench.model.rows import Row

# A stray access or a race can cause any of these failures, so the tool may explain them.
_EXPLAINABLE = ("incorrect_numerical", "policy_violation", "runtime_error", "suspected_reward_hack")
_STORED_BYTES = 1 << 30  # About this much of the inputs is on disk at once.
_ONLY_ANSWERS = "the reference only supplies the answers"


def sanitize_cases(
    devices: Devices, cases: Sequence[Case], progress: Progress, how_to_repeat: HowToRepeat
) -> tuple[Row, ...]:
    tool = _tool_for(devices.first)
    if any(not tool.cannot_see(each.language) for case in cases for each in case.candidates):
        tool.find()
    # Completing a case runs its reference, which is a waste on one that is plainly too large.
    small = [case for case in cases if not tool.too_large(case)]
    done = iter(complete_cases(devices, small, progress))
    cases = [case if tool.too_large(case) else next(done) for case in cases]
    rows = RowsInMemory()

    def finish(
        machine: Machine, case: Case, implementation: Implementation, outcome: Outcome
    ) -> None:
        if is_failure(outcome.status):
            repeat = how_to_repeat(case, implementation, machine.environment.index)
            outcome = replace(outcome, reason=f"{outcome.reason}\n{repeat}")
        with devices.storing:
            show_row(
                progress, rows.add(case, implementation, machine.labelled(outcome)), outcome.log
            )

    def work(machine: Machine, shares: Iterator[list[Case]]) -> None:
        for batch in (batch for share in shares for batch in _batches(share)):
            results = _check_batch(machine, tool, batch, progress, devices.lost)
            # If one of several devices dies, another does the whole batch.
            for result in list(results) if machine.one_of_several else results:
                finish(machine, *result)

    with progress.of(sum(len(case.implementations) for case in cases)):
        for case in cases:
            for each in case.implementations if (why := tool.too_large(case)) else ():
                reason = f"too large for {tool.name}, at {why}; {SHRINK}"
                finish(devices.first, case, each, Outcome("skipped", reason))
        devices.share_out(cases, work, partial(is_finished, rows))
    return rows.in_order(cases)


def _tool_for(machine: Machine) -> Tool:
    environment = machine.environment
    if environment.device.architecture.startswith("sm_"):
        return ComputeSanitizer()
    if "opencl" in ask(machine.spawner, "languages_of", environment.backend):
        return Oclgrind()
    raise MachineError(
        f"--sanitize has no tool for the {environment.backend} backend; it has compute-sanitizer "
        "for --backend cuda, and Oclgrind for OpenCL kernels under --backend opencl or cpu"
    )


def _batches(cases: Sequence[Case]) -> Iterator[list[Case]]:
    batch: list[Case] = []
    for case in cases:
        nbytes = sum(spec.nbytes for each in (*batch, case) for spec in each.inputs)
        if batch and (case.file != batch[0].file or nbytes > _STORED_BYTES):
            yield batch
            batch = []
        batch.append(case)
    if batch:
        yield batch


def _check_batch(
    machine: Machine, tool: Tool, cases: Sequence[Case], progress: Progress, lost: Losses
) -> Iterator[tuple[Case, Implementation, Outcome]]:
    ordinary = _Outcomes()
    ledger = Ledger(machine, ordinary, _Unfinished(progress), REFERENCE, lambda *_: "", lost)
    Schedule(machine, ledger).run([cases])
    with tempfile.TemporaryDirectory(prefix="kbench-") as folder:
        groups: dict[tuple[str, str], list[Job]] = defaultdict(list)
        for number, case in enumerate(cases):
            for each in case.implementations:
                outcome = ordinary.outcomes[case.op, case.name, each.name]
                unseen = _ONLY_ANSWERS if each is case.reference else tool.cannot_see(each.language)
                if unseen:
                    yield case, each, _joined(outcome, Outcome("skipped", unseen))
                elif outcome.status in ("checked", *_EXPLAINABLE) and not was_lost_with_device(
                    outcome.reason
                ):
                    files = tuple(source.path for source in outcome.sources)
                    job = Job(case, each, Path(folder, str(number)), files)
                    groups[each.name, each.language].append(job)
                else:
                    yield case, each, outcome
        limits = _write_inputs(machine, [job for jobs in groups.values() for job in jobs])
        for (name, language), jobs in groups.items():
            runner = Runner(
                machine, tool, language, limits[language], Path(folder, "log"), progress
            )
            for job, sanitized in runner.run(jobs).items():
                outcome = ordinary.outcomes[job.case.op, job.case.name, name]
                yield job.case, job.implementation, _joined(outcome, sanitized)


def _write_inputs(machine: Machine, jobs: Sequence[Job]) -> dict[str, dict[str, int]]:
    """Also return the device's limits for each language, which only such a worker can ask for."""
    target, timeout_s = "kbench.worker.sanitizing:InputWriter", machine.timeout_s
    worker = RestartingWorker(machine.spawner, target, machine.environment, timeout_s=timeout_s)
    with machine_errors("prepare the inputs for the sanitizer"), worker:
        for file, case in {job.inputs: job.case for job in jobs}.items():
            worker.call("write", case, file)
        languages = {job.implementation.language for job in jobs}
        return {language: worker.call("device_limits", language) for language in languages}


def _joined(ordinary: Outcome, sanitized: Outcome) -> Outcome:
    ordinary = replace(ordinary, log=sanitized.log)  # What it printed before has been shown.
    if ordinary.status == "checked":
        first = "right, but not sanitized: " if sanitized.status == "skipped" else ""
        reason = "\n".join(filter(None, (f"{first}{sanitized.reason}", ordinary.reason)))
        return replace(ordinary, status=sanitized.status, reason=reason)
    if sanitized.status != "policy_violation":
        return replace(ordinary, log="")
    reason = f"{sanitized.reason}\nwith no sanitizer it is {ordinary.status}: {ordinary.reason}"
    return replace(ordinary, status=sanitized.status, reason=reason)


class _Outcomes(RowsInMemory):
    def __init__(self) -> None:
        super().__init__()
        self.outcomes: dict[tuple[str, str, str], Outcome] = {}

    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        self.outcomes[case.op, case.name, implementation.name] = outcome
        return super().add(case, implementation, outcome)


class _Unfinished(Progress):
    """The ordinary check must not announce a row as `checked` before the tool has seen it."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def starting(self, row: str) -> None:
        self._progress.starting(row)

    def printed(
        self, implementation: str, text: str, *, failed: bool = False, whole: bool = False
    ) -> None:
        self._progress.printed(implementation, text, failed=failed, whole=whole)
