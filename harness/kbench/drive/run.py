"""`kbench run` and `kbench check`, from case files to a `Run`."""

import os
import shlex
from functools import partial

from kbench.drive.machine import open_machine
from kbench.drive.process import Spawner
from kbench.drive.progress import Progress
from kbench.drive.supervisor import RowsInMemory, supervise
from kbench.model.case import Case, Implementation
from kbench.model.options import Options, take_shard
from kbench.model.rows import Run


def run_cases(options: Options, progress: Progress) -> Run:
    stored = options.mode == "time" or options.out is not None
    with Spawner() as spawner:
        # Importing these here overlaps with the spawner's import of torch.
        from kbench.spec.load import load_cases
        from kbench.store.folder import check_writable
        from kbench.store.writer import RunWriter

        cases = take_shard(load_cases(options.cases, options.selection), options.shard)
        if stored and not options.resume:
            check_writable(options.out)
        repeat = partial(_repeat_command, options)
        with open_machine(spawner, options, cases) as machine:
            if not stored:
                supervise(machine, cases, kept := RowsInMemory(), progress, repeat)
                return Run(kept.in_order(cases), machine.environment)
            with RunWriter(
                options.out,
                command=options.command,
                environment=machine.environment,
                method=machine.method,
                cases=cases,
                ceilings=machine.ceilings,
                shard=options.shard,
                resume=options.resume,
            ) as writer:
                try:
                    supervise(machine, cases, writer, progress, repeat)
                except BaseException:
                    folder = shlex.quote(str(writer.path))
                    progress.say(
                        f"the rows so far are kept; to finish, add: --out {folder} --resume"
                    )
                    raise
                return writer.finish()


def _repeat_command(options: Options, case: Case, implementation: Implementation) -> str:
    chosen, defaults = options.selection, Options()
    relative = os.path.relpath(case.file)
    file = str(case.file) if relative.startswith("../..") else relative
    flags = [
        ("--op", chosen.op),
        ("--reference", chosen.reference),
        *(("--candidate", each) for each in chosen.candidates if implementation.function in each),
        *(("--set", f"{name}={value}") for name, value in chosen.variables.items()),
        ("--case", case.name),
        ("--impl", implementation.name),
        ("--backend", options.backend),
        ("--device", options.device),
        ("--protocol", options.protocol != defaults.protocol and options.protocol),
        ("--timeout", options.timeout != defaults.timeout and f"{options.timeout:g}"),
    ]
    words = ["kbench", "run" if options.mode == "time" else "check", file]
    words += [word for flag, value in flags if value for word in (flag, str(value))]
    return f"repeat with: {shlex.join(words)}"
