"""Runs one implementation's rows under a tool, and charges what is found to the right ones.

A tool may keep its reports until the process ends, so only a whole log is trusted. Starting a
process takes seconds, so the rows share one. If anything goes wrong in it, each gets its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kbench.drive.machine import Machine
from kbench.drive.process import RestartingWorker
from kbench.drive.progress import Progress
from kbench.drive.run.sanitize.describe import describe
from kbench.drive.run.sanitize.tool import Log, Mode, Tool
from kbench.errors import MachineError
from kbench.model.case import Case, Implementation
from kbench.model.outcome import Failure, Outcome, is_failure

SHRINK = "shrink it with --set, or choose small cases, as with --preset smoke"
_NOT_ALONE = "it shows only when these cases run in one process, so any of them may be at fault"


@dataclass(frozen=True, eq=False)
class Job:
    case: Case
    implementation: Implementation
    inputs: Path
    sources: tuple[Path, ...]  # The ordinary check saw it load these files.


@dataclass(frozen=True)
class _Process:
    outcomes: dict[Job, Outcome]  # The jobs after a failure or a fault did not run.
    log: Log
    asked_for_type: bool

    @property
    def is_clean(self) -> bool:
        failed = any(is_failure(outcome.status) for outcome in self.outcomes.values())
        return not (failed or self.log.faults or self.log.trouble)


@dataclass
class Runner:
    machine: Machine
    tool: Tool
    language: str
    limits: Mapping[str, int]
    log: Path
    progress: Progress

    def run(self, jobs: Sequence[Job]) -> dict[Job, Outcome]:
        """A job is `checked` if the tool saw it run and found nothing, in every mode it took."""
        results: dict[Job, dict[Mode, Outcome]] = {job: {} for job in jobs}
        for mode in self.tool.modes:
            outcomes, asked_for_type = self._in_mode(mode, jobs)
            for job, outcome in outcomes.items():
                results[job][mode] = outcome
            jobs = [job for job in jobs if not is_failure(outcomes[job].status)]
            # A launcher that never asks what the device is would do the same on another.
            if not jobs or (mode.simulated and not asked_for_type):
                break
        return {job: self._conclude(by_mode) for job, by_mode in results.items()}

    def _in_mode(self, mode: Mode, jobs: Sequence[Job]) -> tuple[dict[Job, Outcome], bool]:
        shared = self._start(mode, jobs)
        if shared.is_clean:
            return shared.outcomes, shared.asked_for_type
        if shared.log.trouble and mode.fallback:
            return self._in_mode(mode.fallback, jobs)
        if not shared.log.faults:
            self._require_working_tool(mode)
        # What stopped the first job cannot have been another's doing.
        alone = {
            job: shared if list(shared.outcomes) == [job] else self._start_alone(mode, job)
            for job in jobs
        }
        outcomes = {
            job: process.outcomes[job] if process.is_clean else self._failure(mode, process)
            for job, process in alone.items()
        }
        if all(process.is_clean for process in alone.values()):
            failure = self._failure(mode, shared)
            names = ", ".join(job.case.name for job in shared.outcomes)
            reason = f"{failure.reason}\n{_NOT_ALONE}: {names}"
            outcomes |= dict.fromkeys(shared.outcomes, Outcome(failure.status, reason))
        return outcomes, any(process.asked_for_type for process in alone.values())

    def _start_alone(self, mode: Mode, job: Job) -> _Process:
        process = self._start(mode, [job])
        again = process.log.trouble and mode.fallback
        return self._start(again, [job]) if again else process

    def _start(self, mode: Mode, jobs: Sequence[Job]) -> _Process:
        self.log.write_bytes(b"")
        worker = RestartingWorker(
            self.machine.spawner,
            "kbench.worker.sanitizing:SanitizedSession",
            *(self.machine.environment, self.language, mode.simulated, self.log),
            timeout_s=self.machine.timeout_s,
            program=self.tool.program(mode, self.log, self.limits),
        )
        outcomes = {}
        with worker:
            try:
                worker.call("asked_for_type")
            except (Failure, MachineError) as error:
                raise self._broken(mode, error, worker.printed(), self._text()) from None
            for job in jobs:
                self.progress.starting(f"sanitizing {job.case.name} {job.implementation.name}")
                outcomes[job] = worker.attempt("call", job.case, job.implementation, job.inputs)
                if not worker.alive or self.tool.read(self._text()).faults:
                    break
            asked_for_type = not worker.alive or worker.attempt("asked_for_type") is not False
        return _Process(outcomes, self.tool.read(self._text()), asked_for_type)

    def _require_working_tool(self, mode: Mode) -> None:
        """What goes wrong with no kernel in the process is not a kernel's fault."""
        if not (idle := self._start(mode, [])).is_clean:
            raise self._broken(mode, idle.log.trouble or "it reports faults with no kernel running")

    def _broken(self, mode: Mode, why: object, *printed: str) -> MachineError:
        lines = [f"cannot run a worker under {self._name(mode)}: {why}", *map(str.strip, printed)]
        return MachineError("\n".join(filter(None, lines)))

    def _failure(self, mode: Mode, process: _Process) -> Outcome:
        name, (job, last) = self._name(mode), list(process.outcomes.items())[-1]
        if process.log.faults:
            files = (*job.sources, *(source.path for source in last.sources))
            return Outcome("policy_violation", describe(process.log.faults, name, files))
        if last.status == "timeout":
            return Outcome("timeout", f"{name} did not finish: {last.reason}\n{SHRINK}")
        whys = (process.log.trouble, last.reason if is_failure(last.status) else None)
        reason = f"{name} could not check it: " + "\n".join(filter(None, whys))
        return Outcome("runtime_error", reason, log=last.log)

    def _conclude(self, by_mode: Mapping[Mode, Outcome]) -> Outcome:
        outcomes, seen = list(by_mode.values()), []
        if is_failure(outcomes[-1].status):
            return outcomes[-1]
        for mode, outcome in by_mode.items():
            kernels = ", ".join(dict.fromkeys(kernel.name for kernel in outcome.kernels))
            if kernels:
                seen.append(f"in {kernels} {mode.name}" if len(by_mode) > 1 else f"in {kernels}")
            elif outcome.status == "checked" and not mode.simulated:
                seen.append(mode.name)
        if seen:
            return Outcome("checked", f"{self.tool.name} found nothing {', or '.join(seen)}")
        why = outcomes[0].reason or "it launched no kernel through PyOpenCL"
        return Outcome("skipped", why)

    def _name(self, mode: Mode) -> str:
        return f"{self.tool.name} {mode.name}"

    def _text(self) -> str:
        return self.log.read_text(errors="replace")
