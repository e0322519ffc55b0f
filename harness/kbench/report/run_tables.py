"""A run's rows as tables: a line for each row, or for each point of a long sweep."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_letters
from typing import Self

from kbench.model.outcome import DEVICE_LABEL
from kbench.model.rows import Row, Run
from kbench.report import cells, notes
from kbench.report.cells import Field
from kbench.report.layout import Group
from kbench.report.table import Column, Table, TableRow
from kbench.text import visible

# These sets of columns run from the most that a grid can show to the least that it must.
DETAILS = (
    ("time", "time_margin", "rate", "speedup", "speedup_margin", "warnings", "peak", "setup"),
    ("time", "time_margin", "speedup", "speedup_margin", "warnings", "peak", "setup"),
    ("time", "speedup", "speedup_margin", "warnings", "peak"),
    ("time", "speedup", "speedup_margin", "warnings"),
    ("time", "speedup", "warnings"),
)


@dataclass(frozen=True)
class Marks:
    """The letters for warnings and numbers for skips, which are explained under the table."""

    warnings: Mapping[str, str]
    skip_groups: Mapping[tuple[str, str | None], str]

    @classmethod
    def of(cls, run: Run) -> Self:
        letters = itertools.chain(ascii_letters, itertools.repeat("?"))
        skip_groups = enumerate(notes.skip_groups(run), 1)
        return cls(
            warnings=dict(zip(notes.legend(run), letters, strict=False)),
            skip_groups={
                (skipped.status, skipped.reason): f"[{number}]" for number, skipped in skip_groups
            },
        )

    def status(self, row: Row) -> str:
        return f"{row.status} {self.skip_groups.get((row.status, row.reason), '')}".rstrip()


def left_out(group: Group) -> dict[str, Row]:
    """Implementations that were skipped at every point for one reason: they need no columns."""
    found = {}
    for name in group.implementations:
        rows = [row for row in group.rows if row.implementation == name]
        if len({(row.status, row.reason) for row in rows}) == 1 and rows[0].status == "skipped":
            found[name] = rows[0]
    return found


def widest_intervals(group: Group, detail: Sequence[str]) -> str:
    """Describe the widest intervals, for a grid that had no room to show each one."""
    parts = []
    for noun, cell in (("time", cells.time_margin), ("speedup", cells.speedup_margin)):
        margins = [margin for margin in map(cell, group.rows) if margin]
        if margins and f"{noun}_margin" not in detail:
            parts.append(f"{max(margins, key=lambda text: float(text[1:-1]))} on a {noun}")
    return f"the widest 95% interval is {' and '.join(parts)}" if parts else ""


def style_of(row: Row | None) -> str:
    return "" if row is None else "bold red" if row.failed else "dim" * (row.status == "skipped")


def table_of(rows: Sequence[Row | None], fields: Sequence[Field]) -> Table:
    """A line for each row, without the columns that would be empty."""
    entries = (
        TableRow(tuple(cell(row) if row else "" for _, cell in fields), style_of(row))
        for row in rows
    )
    return Table(tuple(column for column, _ in fields), tuple(entries)).without_empty_columns()


def case_table(rows: Sequence[Row], marks: Marks) -> Table:
    fields: list[Field] = [
        (Column("case", right=False), lambda row: row.case),
        (Column("implementation", right=False), lambda row: row.implementation),
        (Column("status", right=False), marks.status),
        *cells.timing_fields(rows),
        (Column("device"), lambda row: row.labels.get(DEVICE_LABEL, "")),
        (Column("warnings", right=False), lambda row: ", ".join(row.warnings)),
    ]
    return table_of(rows, fields)


def points_table(group: Group) -> Table:
    """The values of the swept variables, with a line for each point."""
    names = group.variables
    values = (tuple(visible(case[0].point.get(name, "")) for name in names) for case in group.cases)
    return Table(tuple(Column(visible(name)) for name in names), tuple(map(TableRow, values)))


def implementation_table(group: Group, name: str, detail: Sequence[str], marks: Marks) -> Table:
    """One implementation's part of a sweep's grid. A column with no title belongs to the last."""
    rows = [next((r for r in case if r.implementation == name), None) for case in group.cases]
    timed = any(row and row.time_ns is not None for row in rows)

    def first(row: Row) -> str:
        return "FAILED" if row.failed else cells.time(row) or marks.status(row)

    beside = Column("", gap=1)
    fields: dict[str, Field] = {
        "time": (Column(group.rows[0].statistic if timed else "status"), first),
        "time_margin": (beside, cells.time_margin),
        "rate": (Column("rate"), cells.rate),
        "speedup": (Column("speedup"), cells.speedup),
        "speedup_margin": (beside, cells.speedup_margin),
        "peak": (Column("peak"), cells.peak if cells.peaks_differ(group.rows) else lambda row: ""),
        "setup": (Column("setup"), cells.setup),
        "warnings": (beside, lambda row: "".join(marks.warnings[each] for each in row.warnings)),
    }
    return table_of(rows, [fields[kind] for kind in detail])


def sweep_table(group: Group, marks: Marks) -> Table:
    """The whole grid. A margin or a warning's letter shares the cell of its figure."""
    points = points_table(group)
    columns, lines = list(points.columns), [list(entry.cells) for entry in points.entries]
    for name in group.implementations:
        own = implementation_table(group, name, DETAILS[1], marks)
        columns += (Column(f"{name} {title}") for title in own.titles if title)
        for line, entry in zip(lines, own.entries, strict=True):
            for title, cell in zip(own.titles, entry.cells, strict=True):
                line.append(cell if title else f"{line.pop()} {cell}".rstrip())
    return Table(tuple(columns), tuple(TableRow(tuple(line)) for line in lines))
