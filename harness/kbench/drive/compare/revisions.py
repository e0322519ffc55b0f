"""`kbench compare`: two git revisions, from their checkouts to the verdicts."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from pathlib import Path

from kbench.drive.compare import conditions
from kbench.drive.compare.batches import BatchRunner, disk_needed
from kbench.drive.compare.checkouts import build, check_out, link_surroundings, scratch_folder
from kbench.drive.compare.differences import Differences
from kbench.drive.compare.not_run import with_causes
from kbench.drive.compare.packages import with_own_packages
from kbench.drive.compare.pairings import Pairing, cases_of, make_plan, rows_of
from kbench.drive.compare.unchanged import find_unchanged
from kbench.drive.compare.writer import ComparisonWriter
from kbench.drive.completion import complete_cases
from kbench.drive.devices import Devices, open_devices
from kbench.drive.machine import Machine
from kbench.drive.pairs import Testbed, allowed_cores
from kbench.drive.process import RestartingWorker, Spawner
from kbench.drive.progress import Progress
from kbench.errors import InputError
from kbench.model.case import Case
from kbench.model.comparison import Checkout, ComparedRow, Comparison, LeftOut, worst_first
from kbench.model.options import Options, take_shard
from kbench.stats.sequential import THRESHOLD_PERCENT, SequentialTest
from kbench.store.git import Repository
from kbench.store.unfinished import Unfinished

_DISK_NOTICE_BYTES = 256 << 20
_NAMES_SHOWN = 5


def compare_revisions(labels: tuple[str, str], options: Options, progress: Progress) -> Comparison:
    threshold = options.threshold_or(THRESHOLD_PERCENT)
    repository = Repository.around(Path.cwd())
    revisions = [repository.resolve(label) for label in labels]
    earlier = Unfinished.read(options.out) if options.out and options.resume else None
    with scratch_folder() as scratch, Spawner(progress) as spawner:
        base = check_out(repository, revisions[0], scratch / "base")
        head = check_out(repository, revisions[1], scratch / "head")
        asked = conditions.of_request(base, head, options, threshold) if options.out else {}
        if earlier:
            earlier.require(asked)
        sides = base, head = _prepare(base, head, options.build, progress)
        plan = make_plan(options.cases, options.selection, base, head)
        _require_something_versioned(plan.pairings, base, head)
        pairings = _shard(plan.pairings, options.shard)
        differences = Differences(base, head, (row.case.file for row in pairings))
        with open_devices(spawner, options) as devices:
            machine = devices.first
            cores = _cpu_cores() if machine.environment.device.is_cpu else None
            testbed = Testbed(machine, sides, cores)
            device = machine.environment.device_name(
                each.environment.index for each in devices.living
            )
            progress.say(f"comparing on {device}")
            planned = conditions.of_plan(pairings)
            left_out: tuple[LeftOut, ...] = ()
            if earlier:
                earlier = Unfinished.read(earlier.folder)  # It may have gone on during the wait.
                earlier.require(planned)
                left_out = earlier.so_far.left_out
            elif options.changed:
                progress.say("looking for the rows that changed")
                pairings = _completed(pairings, devices, testbed, progress)
                unchanged = find_unchanged(devices, pairings, sides, differences)
                left_out = tuple(LeftOut(*row.key) for row in unchanged)
            empty = Comparison(
                base.revision,
                head.revision,
                threshold,
                interleaved=True,
                results=(),
                device=device,
                protocol=machine.method.label,
                left_out=left_out,
            )
            pairings = _completed(_without(pairings, left_out), devices, testbed, progress)
            # All shards' rows count, so that splitting a comparison adds no false alarms.
            both = sum(bool(row.base and row.head) for row in plan.pairings) - len(left_out)
            test = SequentialTest(threshold, max(both, 1))
            runner = BatchRunner(testbed, test, scratch / "oracles", devices.lost)
            with ComparisonWriter(testbed, sides, pairings, progress) as writer:
                if options.out:
                    kept = earlier or Unfinished.start(options.out, {**asked, **planned}, empty)
                    writer.store_in(kept, options)
                needed = len(devices.living) * disk_needed(writer.remaining())
                _warn_of_disk_use(needed, scratch, progress)
                rows = _measure(devices, runner, writer, progress)
        rows = with_causes(rows, pairings, sides, differences)
    scope = _scope_notes(options.shard, cores if rows else None)
    notes = (*_source_notes(rows, base, head), *plan.notes, *scope)
    return replace(empty, results=worst_first(rows), notes=notes)


def _prepare(
    base: Checkout, head: Checkout, command: str | None, progress: Progress
) -> tuple[Checkout, Checkout]:
    for checkout in (base, head):
        if command:
            progress.say(f"building {checkout.revision.label}")
            build(checkout, command)
        link_surroundings(checkout)
    return with_own_packages(base, head)


def _completed(
    pairings: Sequence[Pairing], devices: Devices, testbed: Testbed, progress: Progress
) -> list[Pairing]:
    """HEAD says what the work is, for both sides."""

    def worker_on(machine: Machine) -> RestartingWorker:
        return replace(testbed, machine=machine).worker(side=1)

    done = complete_cases(devices, cases_of(pairings), progress, worker_on)
    cases = {(case.op, case.name): case for case in done}
    return [replace(row, case=cases[row.key[:2]]) for row in pairings]


def _without(pairings: Sequence[Pairing], left_out: Iterable[LeftOut]) -> list[Pairing]:
    keys = set(map(astuple, left_out))
    return [row for row in pairings if row.key not in keys]


def _measure(
    devices: Devices, runner: BatchRunner, writer: ComparisonWriter, progress: Progress
) -> list[ComparedRow]:
    remaining = writer.remaining()

    def work(machine: Machine, shares: Iterator[list[Case]]) -> None:
        own = runner.on(machine)
        for share in shares:
            for pairing, result in own.measure(rows_of(share, remaining)):
                with devices.storing:
                    writer.add(pairing, result, machine)

    try:
        with progress.of(len(remaining)):
            devices.share_out(cases_of(remaining), work, writer.is_finished)
        return writer.finish()
    except BaseException:
        with contextlib.suppress(OSError):  # After a hangup there is no terminal to tell.
            progress.say(writer.advice())
        raise


def _warn_of_disk_use(needed: int, scratch: Path, progress: Progress) -> None:
    """Only warn, because the largest case may yet be skipped as too large for the device."""
    free = shutil.disk_usage(scratch).free
    if needed > min(free, _DISK_NOTICE_BYTES):
        progress.say(
            f"the oracles take up to {needed / 2**30:.2f} GiB at a time in {scratch.parent}, "
            f"which has {free / 2**30:.2f} GiB free; TMPDIR chooses the folder"
        )


def _cpu_cores() -> int | None:
    """Use one core unless asked, as threads that wait for a busy neighbour hide a small change."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = max(int(asked), 1) if asked.isdecimal() else 1
    return cores if cores < len(allowed_cores()) else None


def _shard(pairings: Sequence[Pairing], shard: tuple[int, int] | None) -> list[Pairing]:
    return rows_of(take_shard(cases_of(pairings), shard), pairings)


def _scope_notes(shard: tuple[int, int] | None, cores: int | None) -> list[str]:
    notes = [f"This is shard {shard[0]}/{shard[1]} of the cases."] if shard else []
    if cores:
        notes.append(
            f"Both sides shared {cores} of {len(allowed_cores())} cores, so a change in how the "
            "work spreads over cores does not show. Set OMP_NUM_THREADS to use more."
        )
    return notes


def _require_something_versioned(rows: Sequence[Pairing], base: Checkout, head: Checkout) -> None:
    paths = {path for row in rows for side in (row.base, row.head) if side for path in side.paths}
    if not any(path.is_relative_to(side.root) for path in paths for side in (base, head)):
        raise InputError(
            f"every source is outside the repository {head.original}, or ignored by it, so both "
            f"sides would run the same code: {_listed(map(str, paths))}. "
            "Run kbench compare in the repository that holds the kernels."
        )


def _source_notes(rows: Sequence[ComparedRow], base: Checkout, head: Checkout) -> Iterator[str]:
    """Yield notes on where the two sides are not really two versions of the code."""
    sides = [side for row in rows for side in (row.base, row.head) if side]
    loaded = {source.path for side in sides for source in side.sources}
    if outside := [path for path in loaded if Path(path).is_absolute()]:
        yield f"Outside the repository, and so the same on both sides: {_listed(outside)}."
    for name, package in sorted(head.packages.items()):
        copies = [Path(head.name_of(copy)) for copy in package.copies]
        if any(Path(path).is_relative_to(copy) for path in loaded for copy in copies):
            yield f"Each side ran its own {name}, and not the one at {package.installed}."
    timed = [(row.base, row.head) for row in rows if row.speedup and row.base and row.head]
    if timed and all((a.sources, a.tunables) == (b.sources, b.tunables) for a, b in timed):
        yield "In every row that was timed, both sides loaded identical files."
    if absent := {*base.absent_submodules, *head.absent_submodules}:
        yield (
            f"These submodules were left empty: {_listed(absent)}. "
            "`git submodule update --init` fetches them."
        )


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = len(ordered) - _NAMES_SHOWN
    return ", ".join(ordered[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
