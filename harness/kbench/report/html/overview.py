"""What the page opens with: failures, mean speedups, memory and launches, in a few lines each."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from kbench.analysis.summary import baseline_of, summarise
from kbench.model.launches import launch_count
from kbench.model.rows import Row, Run
from kbench.report import cells, notes, summary
from kbench.report.table import Column, Table, TableRow
from kbench.text import at_most, count, figure, size

_CASES_NAMED = 3
_NAMES = Column("op", right=False), Column("implementation", right=False)


@dataclass(frozen=True)
class Failed:
    """The rows of one implementation that failed in one way."""

    title: str
    causes: tuple[tuple[str, str], ...]  # Each reason comes after the cases that gave it.


@dataclass(frozen=True)
class Overview:
    run: Run
    speedups: Table
    memory: Table
    launches: Table


def overview(run: Run) -> Overview:
    return Overview(run, _speedups(run.results), _memory(run.results), _launches(run.results))


def failed(rows: Sequence[Row], where: str = "") -> list[Failed]:
    """Group the failures, so that a thousand of one kind cannot bury one of another."""
    echoes = notes.echoes(rows)
    kinds: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in (row for row in rows if row.failed):
        # An invalid case fails every implementation, and none of them is at fault.
        name = echoes.get(row.key, row).implementation
        kinds[row.op, name, row.status].append(row)
    found = []
    for (op, _, status), own in kinds.items():
        reasons: dict[str, list[str]] = defaultdict(list)
        for row in (row for row in own if row.key not in echoes):
            device = "" if row.device_index is None else f" on device {row.device_index}"
            reasons[row.reason or ""].append(f"{row.case}{device}")
        names = ", ".join(dict.fromkeys(row.implementation for row in own))
        cases = count(len({row.case for row in own}), "case")
        causes = ((", ".join(at_most(named, _CASES_NAMED)), why) for why, named in reasons.items())
        found.append(Failed(f"{names}: {status}, on {cases} of {op}{where}", tuple(causes)))
    return found


def _speedups(rows: Sequence[Row]) -> Table:
    entries = []
    for each in summarise(rows):
        is_baseline = each.implementation == each.baseline
        if is_baseline and not each.failures and set(each.without_speedup) == {"passed"}:
            continue
        total = each.averaged + sum(each.failures.values()) + sum(each.without_speedup.values())
        mean = f"{figure(each.geometric_mean)}×" if each.geometric_mean else "none"
        rest = filter(None, (summary.failures(each), summary.without_speedup(each)))
        texts = (
            "the baseline" if is_baseline else mean,
            "" if is_baseline else each.baseline,
            "" if is_baseline else f"{each.averaged} of {total}",
            f"{cells.speedup(each.worst)} on {each.worst.case}" if each.worst else "",
            "; ".join(rest),
        )
        style = "red" if each.failures else ""
        entries.append(TableRow((each.op, each.implementation, *texts), style))
    figures = Column("mean speedup"), Column("against", right=False), Column("rows in the mean")
    words = Column("worst", right=False), Column("not in the mean", right=False)
    return _table((*figures, *words), entries)


def _memory(rows: Sequence[Row]) -> Table:
    entries = []
    for own, ratio in _against_baseline(rows, lambda row: row.peak_bytes):
        most = max(own, key=lambda row: row.peak_bytes or 0)
        texts = (size(most.peak_bytes or 0), most.case, ratio)
        entries.append(TableRow((most.op, most.implementation, *texts)))
    columns = Column("largest peak"), Column("on", right=False), Column("against the baseline")
    return _table(columns, entries)


def _launches(rows: Sequence[Row]) -> Table:
    def launched(row: Row) -> int | None:
        return None if row.launches is None else launch_count(row.launches)

    entries = []
    for own, ratio in _against_baseline(rows, launched):
        counts = [launched(row) or 0 for row in own]
        span = "–".join(map(str, sorted({min(counts), max(counts)})))
        idle = [row.idle_share for row in own if row.idle_share is not None]
        texts = (span, f"{statistics.median(idle):.0%}" if idle else "", ratio)
        entries.append(TableRow((own[0].op, own[0].implementation, *texts)))
    return _table(map(Column, ("in a call", "median idle", "against the baseline")), entries)


def _against_baseline(
    rows: Sequence[Row], amount: Callable[[Row], int | None]
) -> Iterable[tuple[list[Row], str]]:
    """Each implementation's rows that have the amount, and their sum over its baseline's."""
    amounts = {row.key: found for row in rows if (found := amount(row)) is not None}
    implementations: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in (row for row in rows if row.key in amounts):
        implementations[row.op, row.implementation].append(row)
    for own in implementations.values():
        pairs = [(row.key, (row.op, row.case, baseline_of(row))) for row in own]
        pairs = [(ours, theirs) for ours, theirs in pairs if theirs != ours and theirs in amounts]
        # Sums can take the zeros that a mean of ratios cannot.
        total, baselines = (sum(amounts[pair[side]] for pair in pairs) for side in (0, 1))
        yield own, f"{figure(total / baselines)}×" if baselines else ""


def _table(columns: Iterable[Column], entries: Sequence[TableRow]) -> Table:
    return Table((*_NAMES, *columns), tuple(entries)).without_empty_columns()
