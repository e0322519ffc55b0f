"""What each row launched, as one table for every format."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kbench.analysis.launches import dimensions, plain_name
from kbench.model.launches import Launch, launch_count
from kbench.model.rows import Row, Run
from kbench.report.cells import case_name
from kbench.report.table import Column, Table, TableRow
from kbench.text import clipped, count, duration, size

_FEW_ROWS, _FEW_LINES = 16, 60
_FIGURES = ("count", "duration", "grid", "block", "regs", "shared")
_LONGEST_NAME = 96


def with_launches(run: Run) -> list[Row]:
    return [row for row in run.results if row.launches is not None]


def are_few(rows: Sequence[Row]) -> bool:
    """Whether text shows these rows' launches unasked."""
    return len(rows) <= _FEW_ROWS and sum(len(row.launches or ()) for row in rows) <= _FEW_LINES


def title(rows: Sequence[Row]) -> str:
    return f"Launches of {count(len(rows), 'row')}, each from one untimed call"


def left_out(rows: Sequence[Row]) -> str:
    return f"`kbench report --launches` lists what each of {count(len(rows), 'row')} launched."


def launch_table(rows: Sequence[Row], *, whole_names: bool = False) -> Table:
    """Each row has a bold line with its totals, and then a line for each launch."""
    several_ops = len({row.op for row in rows}) > 1
    entries = []
    for row in rows:
        case = case_name(row.op, row.case) if several_ops else row.case
        launches = row.launches or ()
        totals = str(launch_count(launches)), duration(sum(each.duration_ns for each in launches))
        idle = "" if row.idle_share is None else f"{row.idle_share:.0%}"
        cells = (f"{row.implementation} on {case}", *totals, "", "", "", "", idle)
        entries.append(TableRow(cells, "bold"))
        entries += (_launch_row(launch, whole_names) for launch in launches)
    columns = Column("", right=False), *map(Column, (*_FIGURES, "idle"))
    return Table(columns, tuple(entries)).without_empty_columns()


def remarks(run: Run) -> Iterator[str]:
    missing = Counter(row.why_no_launches for row in run.results if row.why_no_launches)
    for why, rows in missing.items():
        yield f"No launches were recorded for {count(rows, 'row')}: {why}."
    if dropped := [row.dropped_samples for row in run.results if row.dropped_samples]:
        yield (
            f"Dropped {count(sum(dropped), 'sample')} in {count(len(dropped), 'row')}: the "
            "launches were not the usual ones, or the profiler lost some."
        )


def _launch_row(launch: Launch, whole_name: bool) -> TableRow:
    return TableRow(
        (
            launch.name if whole_name else f"  {clipped(plain_name(launch.name), _LONGEST_NAME)}",
            str(launch.count),
            duration(launch.duration_ns),
            dimensions(launch.grid),
            dimensions(launch.block),
            "" if launch.registers is None else str(launch.registers),
            "" if launch.shared_bytes is None else size(launch.shared_bytes),
            "",
        )
    )
