"""A run as a table of at most 100 columns: a list of cases, or the grid of a sweep."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.text import Text

from kbench.analysis.summary import needs_summary, summarise
from kbench.model.rows import Row, Run
from kbench.report import cells, launches, notes, summary
from kbench.report.cells import Field
from kbench.report.layout import Group, groups, sections
from kbench.report.run_tables import (
    DETAILS,
    Marks,
    implementation_table,
    left_out,
    points_table,
    style_of,
    table_of,
    widest_intervals,
)
from kbench.report.table import Column, Table, TableRow
from kbench.report.terminal import (
    WIDTH,
    column_widths,
    draw_table,
    shorten,
    table_width,
    wrap,
    write,
)
from kbench.text import at_most, visible, visible_lines

_FOLDERS_SHOWN = 8


_LONGEST_NAME = 24  # A longer implementation name gets a line to itself.
_LEAST_NAME = 8


def print_run(run: Run, file: TextIO | None = None, *, all_launches: bool = False) -> None:
    parts = [[Text(), *_section(section, all_launches)] for section in sections(run)]
    write(itertools.islice(itertools.chain(*parts), 1, None), file or sys.stdout)


def _section(run: Run, all_launches: bool) -> Iterator[Text]:
    marks, grouped = Marks.of(run), groups(run)
    yield from _header(run)
    for op, members in itertools.groupby(grouped, key=lambda group: group.heading):
        yield from _op(op, list(members), marks, timed=run.method is not None)
    lettered = any(group.is_long_sweep for group in grouped)
    for paragraph in (
        _compile_figures(run),
        _launches(run, all_launches),
        _skip_groups(run, marks),
        _legend(run, marks, lettered),
        (line for remark in notes.remarks(run) for line in wrap(visible(remark), "Note: ")),
        _failures(run),
        _summary(run),
        (line for score in notes.scores(run) for line in wrap(visible(score), "", "  ", "bold")),
        _footer(run),
    ):
        if lines := list(paragraph):
            yield from (Text(), *lines)


def _header(run: Run) -> Iterator[Text]:
    for name, fact in notes.facts(run).items():
        loud = name == "Imported" or (name == "Device" and run.environment.device.is_cpu)
        yield from wrap(visible(fact), f"{name:10}", style="bold yellow" if loud else "")


def _op(op: str, members: Sequence[Group], marks: Marks, timed: bool) -> Iterator[Text]:
    grids = [_sweep_grid(group, marks) if group.is_long_sweep else None for group in members]
    listed = [group for group, grid in zip(members, grids, strict=True) if grid is None]
    yield Text()
    yield from wrap(visible(op), style="bold underline")
    if listed:
        yield from _case_list([case for group in listed for case in group.cases], marks, timed)
    for number, grid in enumerate(filter(None, grids)):
        yield from (Text(), *grid) if listed or number else grid


def _compile_figures(run: Run) -> Iterator[Text]:
    """Show imported rows' figures. kbench's own are in `kbench compile` and the HTML report."""
    for row in run.results if run.imported_from else ():
        for kernel in row.kernels:
            yield from wrap(visible(notes.compile_summary(kernel)), "Compiled: ")


def _launches(run: Run, however_many: bool) -> Iterator[Text]:
    if not (rows := launches.with_launches(run)):
        return
    if not (however_many or launches.are_few(rows)):
        yield from wrap(launches.left_out(rows), style="dim")
        return
    table = launches.launch_table(rows)
    names, *widths = column_widths(table)
    room = WIDTH - table_width(table, widths)
    yield from wrap(launches.title(rows), style="bold underline")
    yield from itertools.chain(*draw_table(table, [min(names, max(room, _LEAST_NAME)), *widths]))


def _skip_groups(run: Run, marks: Marks) -> Iterator[Text]:
    for skipped in notes.skip_groups(run):
        mark = f"{marks.skip_groups[skipped.status, skipped.reason]} "
        first, *rest = visible_lines(skipped.reason)
        yield from wrap(f"{visible(skipped.subject)}: {first}", mark)
        for line in rest:
            yield from wrap(line, " " * len(mark))


def _legend(run: Run, marks: Marks, lettered: bool) -> Iterator[Text]:
    for warning, meaning in notes.legend(run).items():
        letter = f"{marks.warnings[warning]}  " if lettered else ""
        yield from wrap(visible(f"{warning}: {meaning}"), letter, "   ", style="yellow")


def _failures(run: Run) -> Iterator[Text]:
    for number, failure in enumerate(notes.failures(run)):
        if number:
            yield Text()
        yield from wrap(visible(f"FAILED {failure.title}"), rest="       ", style="bold red")
        for line in visible_lines(failure.reason) if failure.reason else ():
            yield from wrap(line, "  ", "    ")


def _summary(run: Run) -> Iterator[Text]:
    summaries = summarise(run.results) if needs_summary(run) else []
    for number, (heading, members) in enumerate(itertools.groupby(summaries, summary.heading)):
        if number:
            yield Text()
        yield from wrap(visible(heading), style="bold")
        named = [(visible(each.implementation), each) for each in members]
        width = min(max(cell_len(name) for name, _ in named), _LONGEST_NAME)
        indent = " " * (width + 4)
        for name, each in named:
            first = f"  {name}{' ' * (width - cell_len(name))}  "
            if cell_len(name) > width:
                yield from wrap(name, "  ")
                first = indent
            yield from wrap(visible(summary.speedups(each)), first)
            if failed := summary.failures(each):
                yield from wrap(visible(failed), indent, style="bold red")
            if rest := summary.not_averaged(each):
                yield from wrap(visible(rest), indent)


def _footer(run: Run) -> Iterator[Text]:
    yield Text(f"{notes.totals(run)}.", "bold red" if run.exit_code == 1 else "bold")
    folders = at_most([visible(part.path) for part in run.stored_runs if part.path], _FOLDERS_SHOWN)
    if len(folders) == 1 and len(line := f"Records: {folders[0]}") <= WIDTH:
        yield Text(line)
    elif folders:  # A path is never broken, so that it can be copied.
        yield from map(Text, ("Records:", *folders))


def _case_list(cases: Sequence[Sequence[Row]], marks: Marks, timed: bool) -> Iterator[Text]:
    """A line for each case's name, which is never cut short, and under it one for each row."""
    rows = [row for case in cases for row in case]
    usual = ("passed", "timed") if timed else ("checked",)
    fields: list[Field] = [(Column("status", right=False), lambda row: row.status)]
    fields += cells.timing_fields(rows, narrow=True) if timed else cells.CHECK_FIELDS
    figures = table_of([row if row.status in usual else None for row in rows], fields)
    widths = column_widths(figures)
    longest = max(cell_len(visible(row.implementation)) for row in rows)
    name = max(min(longest, _LONGEST_NAME, WIDTH - 2 - table_width(figures, widths)), _LEAST_NAME)
    entries = (
        TableRow((row.implementation, *entry.cells), style_of(row))
        for row, entry in zip(rows, figures.entries, strict=True)
    )
    table = Table((Column("", right=False), *figures.columns), tuple(entries))
    (heading,), *drawn = draw_table(table, [name, *widths])
    heading.append("" if widths else "  status")
    if any(row.warnings for row in rows) and heading.cell_len + 10 <= WIDTH:
        heading.append("  warnings")
    yield heading
    first_rows, echoes = {id(case[0]) for case in cases}, notes.echoes(rows)
    for row, (*above, line) in zip(rows, drawn, strict=True):
        if id(row) in first_rows:
            yield from wrap(visible(row.case), style="bold")
        if row.status not in usual:
            line.truncate(2 + name)
            has_cause = row.failed and row.reason and row.key not in echoes
            why = f"{row.status}: {cells.cause(row)}" if has_cause else ""
            line.append(shorten(f"  {why or marks.status(row)}", WIDTH - 2 - name))
        yield from above
        warnings = visible(" ".join(row.warnings))
        if not warnings or line.cell_len + 2 + cell_len(warnings) <= WIDTH:
            yield Text.assemble(line, "  ", (warnings, "yellow"))
        else:
            yield from (line, *wrap(warnings, " " * (name + 4), style="yellow"))


def _sweep_grid(group: Group, marks: Marks) -> Iterator[Text] | None:
    """Draw the grid, or return None if an implementation does not fit beside the variables."""
    points, absent = _Block("", points_table(group)), left_out(group)
    names = [name for name in group.implementations if name not in absent]
    layouts = []
    for detail in DETAILS:
        blocks = [_Block(name, implementation_table(group, name, detail, marks)) for name in names]
        if (pages := _pages(points, blocks)) is not None:
            layouts.append((detail, pages))
    if not layouts:
        return None
    # Of the layouts with the fewest pages, the first shows the most.
    detail, pages = min(layouts, key=lambda layout: len(layout[1]))
    below = [f"{visible(name)}: {marks.status(row)}" for name, row in absent.items()]
    below += filter(None, [widest_intervals(group, detail)])
    side_by_side = (zip(*(block.lines() for block in page), strict=True) for page in pages)
    return itertools.chain(
        wrap(visible(group.name), style="bold"),
        (Text(" ").join(parts) for page in side_by_side for parts in page),
        *(wrap(line, "  ", style="dim") for line in below),
    )


class _Block:
    """One implementation's columns in a grid, under its name."""

    def __init__(self, name: str, table: Table) -> None:
        self._name, self._table = Text(f"  {visible(name)}"), table
        self._widths = column_widths(table)
        self._widths[0] += max(0, self._name.cell_len - table_width(table, self._widths))
        self.width = table_width(table, self._widths)
        self._name.truncate(self.width, pad=True)

    def lines(self) -> list[Text]:
        return [self._name, *itertools.chain(*draw_table(self._table, self._widths))]


def _pages(points: _Block, blocks: list[_Block]) -> list[list[_Block]] | None:
    """Blocks side by side for as long as they fit, each time beside the swept variables."""

    def fit(*side_by_side: _Block) -> bool:
        return sum(block.width + 1 for block in side_by_side) - 1 <= WIDTH

    pages: list[list[_Block]] = []
    for block in blocks:
        if not fit(points, block):
            return None
        if not (pages and fit(*pages[-1], block)):
            pages.append([points])
        pages[-1].append(block)
    return pages
