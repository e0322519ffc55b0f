"""Two git revisions, from their checkouts to the verdicts."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kbench.comparison import provenance
from kbench.comparison.bench import Bench, allowed_cores
from kbench.comparison.checkouts import (
    Checkout,
    build,
    check_out,
    link_surroundings,
    scratch_folder,
)
from kbench.comparison.conditions import device_name
from kbench.comparison.git import Repository
from kbench.comparison.ledger import Ledger
from kbench.comparison.measuring import Measurer, disk_needed
from kbench.comparison.plan import Pairing, make_plan
from kbench.comparison.result import Comparison, Revision, worst_first
from kbench.comparison.statistics import THRESHOLD_PERCENT, Rule, checked_threshold
from kbench.runner.machine import open_machine
from kbench.runner.plan import take_shard
from kbench.runner.process import DEFAULT_TIMEOUT_S, Spawner
from kbench.runner.progress import Progress
from kbench.spec.model import Selection

_DISK_WORTH_SAYING = 256 << 20


@dataclass(frozen=True)
class Request:
    labels: tuple[str, str]
    threshold_percent: float | None = None
    out: Path | None = None
    cases: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    build: str | None = None
    shard: tuple[int, int] | None = None
    backend: str | None = None
    device: int = 0
    protocol: str = "cold"
    timeout_s: float = DEFAULT_TIMEOUT_S


def compare_revisions(request: Request, progress: Progress, command: Sequence[str]) -> Comparison:
    threshold = checked_threshold(request.threshold_percent, THRESHOLD_PERCENT)
    repository = Repository.around(Path.cwd())
    revisions = [repository.resolve(label) for label in request.labels]
    with scratch_folder() as scratch, Spawner() as spawner:
        base = _prepare(repository, revisions[0], scratch / "base", request.build, progress)
        head = _prepare(repository, revisions[1], scratch / "head", request.build, progress)
        plan = make_plan(request.cases, request.selection, base, head)
        provenance.require_something_versioned(plan.pairings, base, head)
        # All shards' rows count, so that splitting a comparison adds no false alarms.
        rule = Rule(threshold, max(sum(bool(row.base and row.head) for row in plan.pairings), 1))
        pairings = _shard(plan.pairings, request.shard)
        with open_machine(spawner, request.backend, request.device, request.protocol) as machine:
            cores = _cpu_cores() if machine.environment.device.is_cpu else None
            bench = Bench(spawner, machine, request.timeout_s, cores)
            progress.say(f"comparing on {device_name(machine.environment)}")
            _say_disk(disk_needed(pairings), scratch, progress)
            measurer = Measurer(bench, base, head, rule, scratch / "oracles")
            with Ledger(bench, (base, head), pairings, progress) as ledger:
                if request.out:
                    ledger.store_in(request.out, command, request.shard)
                for pairing, result in measurer.measure(pairings):
                    ledger.add(pairing, result)
                rows = ledger.finish()
    return Comparison(
        base.revision,
        head.revision,
        threshold,
        interleaved=True,
        results=worst_first(rows),
        device=device_name(machine.environment),
        protocol=request.protocol,
        notes=(*provenance.notes(rows, base, head), *plan.notes, *_scope(request.shard, cores)),
    )


def _prepare(
    repository: Repository,
    revision: Revision,
    folder: Path,
    command: str | None,
    progress: Progress,
) -> Checkout:
    checkout = check_out(repository, revision, folder)
    if command:
        progress.say(f"building {revision.label}")
        build(checkout, command)
    link_surroundings(checkout)
    return checkout


def _say_disk(needed: int, scratch: Path, progress: Progress) -> None:
    """It is no refusal, because the largest case may yet be skipped as too large for the device."""
    free = shutil.disk_usage(scratch).free
    if needed > min(free, _DISK_WORTH_SAYING):
        progress.say(
            f"the oracles take up to {needed / 2**30:.2f} GiB at a time in {scratch.parent}, "
            f"which has {free / 2**30:.2f} GiB free; TMPDIR chooses the folder"
        )


def _cpu_cores() -> int | None:
    """One, unless asked: threads that wait for a busy neighbour drown a change of a few percent."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = max(int(asked), 1) if asked.isdecimal() else 1
    return cores if cores < len(allowed_cores()) else None


def _shard(pairings: Sequence[Pairing], shard: tuple[int, int] | None) -> list[Pairing]:
    cases = {(row.case.op, row.case.name): row.case for row in pairings}
    mine = {(case.op, case.name) for case in take_shard(list(cases.values()), shard)}
    return [row for row in pairings if (row.case.op, row.case.name) in mine]


def _scope(shard: tuple[int, int] | None, cores: int | None) -> list[str]:
    notes = [f"This is shard {shard[0]}/{shard[1]} of the cases."] if shard else []
    if cores:
        notes.append(
            f"Both sides shared {cores} of {len(allowed_cores())} cores, so a change in how the "
            "work spreads over cores does not show. Set OMP_NUM_THREADS to use more."
        )
    return notes
