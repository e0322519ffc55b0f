"""`kbench run` and `kbench check`, from case files to a `Run`."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kbench.errors import InputError
from kbench.outcome import Outcome
from kbench.records.rows import Row, Run
from kbench.runner.machine import Machine, open_machine
from kbench.runner.plan import take_shard
from kbench.runner.process import DEFAULT_TIMEOUT_S, Spawner
from kbench.runner.progress import Progress
from kbench.runner.setup import Mode
from kbench.runner.supervisor import Supervisor
from kbench.spec.model import Case, Implementation, Selection


@dataclass(frozen=True)
class Request:
    paths: tuple[str, ...]
    selection: Selection
    mode: Mode = "time"
    backend: str | None = None
    device: int = 0
    protocol: str = "cold"
    timeout_s: float = DEFAULT_TIMEOUT_S
    out: Path | None = None
    resume: bool = False
    shard: tuple[int, int] | None = None

    @property
    def stored(self) -> bool:
        return self.mode == "time" or self.out is not None


def execute(request: Request, progress: Progress, command: Sequence[str] = ()) -> Run:
    if not request.timeout_s > 0:
        raise InputError("--timeout must be a number of seconds above 0")
    if request.resume and request.out is None:
        raise InputError("--resume needs --out, naming the folder of the run to finish")
    with Spawner() as spawner:
        # Imported here, while the spawner imports torch.
        from kbench.records.store import RunWriter, check_writable
        from kbench.spec.load import load_cases

        cases = take_shard(load_cases(request.paths, request.selection), request.shard)
        if request.stored and not request.resume:
            check_writable(request.out)
        with _machine(spawner, request, cases) as machine:
            repeat = partial(_repeat_command, request)
            supervisor = Supervisor(spawner, machine, request.timeout_s, repeat)
            if not request.stored:
                kept = InMemory()
                supervisor.run(cases, kept, progress)
                return Run(kept.in_order(cases), machine.environment)
            start = partial(RunWriter.create, request.out)
            if request.resume and request.out:
                start = partial(RunWriter.resume, request.out)
            with start(
                command=command,
                environment=machine.environment,
                method=machine.method,
                cases=cases,
                ceilings=machine.ceilings,
                shard=request.shard,
            ) as writer:
                with _offering_resume(writer.path, progress):
                    supervisor.run(cases, writer, progress)
                return writer.finish()


def _machine(
    spawner: Spawner, request: Request, cases: Sequence[Case]
) -> contextlib.AbstractContextManager[Machine]:
    where = request.backend, request.device, request.protocol
    return open_machine(spawner, *where, mode=request.mode, cases=cases)


@contextlib.contextmanager
def _offering_resume(path: Path, progress: Progress) -> Iterator[None]:
    try:
        yield
    except BaseException:
        folder = shlex.quote(str(path))
        progress.say(f"the rows so far are kept; to finish, add: --out {folder} --resume")
        raise


class InMemory:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str], Row] = {}

    def done(self, case: Case, implementation: Implementation) -> Row | None:
        return self._rows.get((case.op, case.name, implementation.name))

    def add(self, case: Case, implementation: Implementation, outcome: Outcome) -> Row:
        row = Row.of(case, implementation, outcome)
        self._rows[row.key] = row
        return row

    def in_order(self, cases: Sequence[Case]) -> tuple[Row, ...]:
        rows = (self.done(case, each) for case in cases for each in case.implementations)
        return tuple(filter(None, rows))


def _repeat_command(request: Request, case: Case, implementation: Implementation) -> str:
    chosen, defaults = request.selection, Request((), Selection())
    relative = os.path.relpath(case.file)
    file = str(case.file) if relative.startswith("../..") else relative
    options = [
        ("--op", chosen.op),
        ("--reference", chosen.reference),
        *(("--candidate", each) for each in chosen.candidates if implementation.function in each),
        *(("--set", f"{name}={value}") for name, value in chosen.variables.items()),
        ("--case", case.name),
        ("--impl", implementation.name),
        ("--backend", request.backend),
        ("--device", request.device),
        ("--protocol", request.protocol != defaults.protocol and request.protocol),
        ("--timeout", request.timeout_s != defaults.timeout_s and f"{request.timeout_s:g}"),
    ]
    words = ["kbench", "run" if request.mode == "time" else "check", file]
    words += [word for flag, value in options if value for word in (flag, str(value))]
    return f"repeat with: {shlex.join(words)}"
