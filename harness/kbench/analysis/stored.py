"""Two folders of stored runs, compared with no device."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.analysis.controls import Controls, Finding, Move
from kbench.analysis.evidence import assumed_noise
from kbench.analysis.verdicts import (
    changed_values,
    changes_between,
    comparable_conditions,
    from_statuses,
    interruptions,
    software_versions,
)
from kbench.model.archive import ROWS_ONLY, Archive
from kbench.model.comparison import ComparedRow, Comparison, Revision, Verdict, worst_first
from kbench.model.rows import Row, Run

RUNS_THRESHOLD_PERCENT = 10.0
NOT_INTERLEAVED = (
    "These runs were not interleaved, so each row is judged against rows whose code did not "
    "change, and its speedup can differ from the ratio of its two times. The default threshold is "
    f"{RUNS_THRESHOLD_PERCENT:g}%. To see smaller changes, compare the commits themselves."
)


@dataclass(frozen=True)
class _StoredRow:
    row: Row
    run: Run  # In a sharded run, this is the row's own shard.


_Pair = tuple[_StoredRow | None, _StoredRow | None]


def compare_runs(
    base: Run, head: Run, labels: tuple[Path, Path], threshold: float, archive: Archive = ROWS_ONLY
) -> Comparison:
    pairs = _match(_stored_rows(base), _stored_rows(head))
    rows, notes, timed = [], [], defaultdict(list)
    for before, after in pairs:
        if found := _without_times(before, after):
            rows.append(_row((before, after), *found))
        elif before and after:
            software = changed_values(software_versions(before.run), software_versions(after.run))
            timed[(software, *comparable_conditions(after.run).items())].append((before, after))
    for (software, *_), group in timed.items():
        moves = [Move.of(before.row, after.row, archive) for before, after in group]
        controls = Controls(moves, assumed_noise(group[0][1].run), software, threshold)
        rows += map(_timed_row, group, map(controls.find, moves))
        notes += controls.notes()
    return Comparison(
        base=Revision(str(labels[0]), base.commit, base.dirty),
        head=Revision(str(labels[1]), head.commit, head.dirty),
        threshold_percent=threshold,
        interleaved=False,
        results=worst_first(rows),
        device=head.environment.device_name(),
        protocol=head.method.label if head.method else None,
        notes=(
            *notes,
            NOT_INTERLEAVED,
            *_software_notes(pairs),
            *interruptions((*base.stored_runs, *head.stored_runs)),
        ),
    )


def _stored_rows(run: Run) -> list[_StoredRow]:
    """Return every row. Where a folder holds the same row from several runs, the latest stands."""
    latest: dict[object, _StoredRow] = {}
    for part in sorted(run.stored_runs, key=lambda part: str(part.started_at)):
        conditions = (*comparable_conditions(part).items(), part.imported_from)
        latest.update({(row.key, conditions): _StoredRow(row, part) for row in part.results})
    return list(latest.values())


def _match(base: list[_StoredRow], head: list[_StoredRow]) -> list[_Pair]:
    """Pair rows by workload and implementation, and the rest by name, to say how they differ."""
    partners: dict[int, _StoredRow] = {}
    for identify in (_name_work_and_machine, _work_and_machine, _work, _name):
        free, taken = defaultdict(list), {id(entry) for entry in partners.values()}
        for entry in base:
            if id(entry) not in taken:
                free[identify(entry)].append(entry)
        for entry in head:
            if id(entry) not in partners and (waiting := free.get(identify(entry))):
                partners[id(entry)] = waiting.pop(0)
    taken = {id(entry) for entry in partners.values()}
    removed: list[_Pair] = [(entry, None) for entry in base if id(entry) not in taken]
    return [(partners.get(id(entry)), entry) for entry in head] + removed


def _name(entry: _StoredRow) -> object:
    return entry.row.key


def _work(entry: _StoredRow) -> object:
    return (entry.row.workload_digest or entry.row.key, entry.row.implementation)


def _work_and_machine(entry: _StoredRow) -> object:
    return (_work(entry), *comparable_conditions(entry.run).items())


def _name_work_and_machine(entry: _StoredRow) -> object:
    return (_name(entry), _work_and_machine(entry))


def _without_times(
    base: _StoredRow | None, head: _StoredRow | None
) -> tuple[Verdict, str | None] | None:
    if base and head and (reason := _why_incomparable(base, head)):
        return "incomparable", reason
    found = from_statuses(base.row if base else None, head.row if head else None)
    if not found and not all(entry and entry.row.time_ns for entry in (base, head)):
        return "incomparable", "a time is below the timer's resolution"
    return found


def _why_incomparable(base: _StoredRow, head: _StoredRow) -> str | None:
    tools = base.row.imported_from, head.row.imported_from
    if tools[0] != tools[1]:
        return f"measured by different tools: {' and '.join(t or 'kbench' for t in tools)}"
    if differences := changed_values(
        comparable_conditions(base.run), comparable_conditions(head.run)
    ):
        return "; ".join(differences)
    if tools[0] and base.run.environment.device.product == "unknown":
        return "hardware product is unknown"
    workloads = base.row.workload_digest, head.row.workload_digest
    if all(workloads) and workloads[0] != workloads[1]:
        return "workload differs: the case's shapes, values, attrs or outputs changed"
    return None


def _row(pair: _Pair, verdict: Verdict, reason: str | None) -> ComparedRow:
    base, head = pair
    row = next(entry.row for entry in (head, base) if entry)
    return ComparedRow(
        row.case,
        row.implementation,
        row.op,
        verdict,
        reason=reason,
        base=base.row if base else None,
        head=head.row if head else None,
    )


def _timed_row(pair: _Pair, found: Finding) -> ComparedRow:
    base, head = (entry.row for entry in pair if entry)
    row = replace(_row(pair, found.verdict, found.reason), speedup=found.estimate.speedup)
    if base.interval_ns is None or head.interval_ns is None:
        return replace(row, verdict="inconclusive", reason="a time has no interval")
    return replace(row, interval=found.estimate.interval, changes=changes_between(base, head))


def _software_notes(pairs: list[_Pair]) -> list[str]:
    runs = {(id(b.run), id(h.run)): (b.run, h.run) for b, h in pairs if b and h}
    changes = dict.fromkeys(
        change
        for base, head in runs.values()
        for change in changed_values(software_versions(base), software_versions(head))
    )
    return [f"Changed between the runs: {'; '.join(changes)}."] if changes else []
