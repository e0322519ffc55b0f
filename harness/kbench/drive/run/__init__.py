"""`kbench run` and `kbench check`. Each row runs in a worker, so its fate costs no other row."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from kbench.drive.completion import complete_cases
from kbench.drive.devices import Devices, open_devices
from kbench.drive.machine import Machine
from kbench.drive.process import Spawner
from kbench.drive.progress import Progress
from kbench.drive.run.ledger import HowToRepeat, Ledger, Rows, RowsInMemory, is_finished
from kbench.drive.run.sanitize import sanitize_cases
from kbench.drive.run.schedule import Schedule
from kbench.errors import InputError
from kbench.model.case import KERNELBENCH, REFERENCE, Case, Implementation
from kbench.model.options import Options, Selection, take_shard
from kbench.model.rows import Run


def run_cases(options: Options, progress: Progress) -> Run:
    stored = options.mode == "time" or options.out is not None
    with Spawner(progress) as spawner, progress.of(None):
        progress.starting("reading the cases")
        # Importing these here overlaps with the spawner's import of torch.
        from kbench.spec.load import load_cases
        from kbench.store.folder import check_writable
        from kbench.store.writer import RunWriter

        cases = load_cases(options.cases, _with_baseline(options))
        baseline = REFERENCE if options.baseline is None else options.baseline
        _require_baseline(cases, baseline)
        cases = take_shard(cases, options.shard)
        if stored and not options.resume:
            check_writable(options.out)
        repeat = partial(_repeat_command, options)
        with open_devices(spawner, options, cases) as devices:
            if options.sanitize:
                rows = sanitize_cases(devices, cases, progress, repeat)
                return Run(rows, devices.first.environment)
            cases = complete_cases(devices, cases, progress, partial(Machine.worker, mode="check"))
            devices.add_ceilings_for(cases)
            machine = devices.first
            if not stored:
                supervise(devices, cases, kept := RowsInMemory(), progress, repeat)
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
                _require_same_baseline(cases, writer, baseline)
                try:
                    supervise(devices, cases, writer, progress, repeat, baseline)
                except BaseException:
                    folder = shlex.quote(str(writer.path))
                    progress.say(
                        f"the rows so far are kept; to finish, add: --out {folder} --resume"
                    )
                    raise
                return writer.finish()


def supervise(
    devices: Devices,
    cases: Sequence[Case],
    rows: Rows,
    progress: Progress,
    how_to_repeat: HowToRepeat = lambda *_: "",
    baseline: str = REFERENCE,
) -> None:
    """Add each row that `rows` does not have yet. A failure's reason ends in `how_to_repeat`."""

    def work(machine: Machine, shares: Iterator[list[Case]]) -> None:
        shared = devices.lost, devices.storing
        Schedule(machine, Ledger(machine, rows, progress, baseline, how_to_repeat, *shared)).run(
            shares
        )

    with progress.of(
        sum(not rows.done(case, each) for case in cases for each in case.implementations)
    ):
        devices.share_out(cases, work, partial(is_finished, rows))


def _with_baseline(options: Options) -> Selection:
    """`--impl` never leaves the baseline out."""
    chosen, baseline = options.selection, options.baseline
    if baseline in (None, REFERENCE) or not chosen.impls:
        return chosen
    return replace(chosen, impls=(*chosen.impls, str(baseline)))


def _require_baseline(cases: Sequence[Case], baseline: str) -> None:
    names = dict.fromkeys(each.name for case in cases for each in case.implementations)
    if baseline not in names:
        raise InputError(f"--baseline {baseline}: the implementations are {', '.join(names)}")


def _require_same_baseline(cases: Sequence[Case], rows: Rows, baseline: str) -> None:
    done = (rows.done(case, each) for case in cases for each in case.implementations)
    for row in filter(None, done):
        if row.time_ns is not None and (used := row.labels.get("baseline", REFERENCE)) != baseline:
            raise InputError(f"the rows so far were timed with --baseline {used}; resume with that")


def _repeat_command(
    options: Options, case: Case, implementation: Implementation, device: int
) -> str:
    chosen, defaults = options.selection, Options()
    relative = os.path.relpath(case.file)
    file = str(case.file) if relative.startswith("../..") else relative
    needed = [implementation, *(each for each in case.candidates if each.name == options.baseline)]

    def names_it(source: str) -> bool:
        if case.problem_kind == KERNELBENCH:  # Each solution's name depends on the others.
            return True
        return any((i.path.name if i.problem else i.function) in source for i in needed)

    flags = [
        ("--op", chosen.op),
        ("--reference", chosen.reference),
        *(("--candidate", each) for each in chosen.candidates if names_it(each)),
        *(("--candidates", each) for each in chosen.solution_folders),
        ("--workloads", chosen.workloads),
        *(("--set", word) for word in case.set_words),
        ("--case", case.name.replace(case.group, case.op, 1) if case.problem_kind else case.name),
        ("--impl", implementation.name),
        ("--baseline", options.baseline),
        ("--backend", options.backend),
        ("--device", device),
        ("--protocol", options.protocol != defaults.protocol and options.protocol),
        ("--timer", options.timer != defaults.timer and options.timer),
        ("--timeout", options.timeout != defaults.timeout and f"{options.timeout:g}"),
    ]
    words = ["kbench", "run" if options.mode == "time" else "check", file]
    words += ["--sanitize"] if options.sanitize else []
    words += [word for flag, value in flags if value for word in (flag, str(value))]
    return f"repeat with: {shlex.join(words)}"
