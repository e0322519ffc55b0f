"""Compile reports, as a table of at most 100 columns."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.text import Text

from kbench.model.compiling import CompileRow
from kbench.model.outcome import KernelReport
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
from kbench.text import count, tally, visible, visible_lines

_COLUMNS = {
    "registers": "registers",
    "spill_bytes": "spilled",
    "shared_bytes": "shared",
    "private_bytes": "private",
    "code_bytes": "code",
    "instructions": "instructions",
    "widest_global_access_bytes": "widest",
}
_LEAST_FIGURE = 6
_INDENT = " " * 6
_LEGEND = (
    "Sizes are in bytes; widest is the widest global access. Counts are static: a loop counts "
    "once. Occupancy is the computed share of a processor's warps that can be resident. A dash is "
    "a figure that the toolchain does not give."
)


def print_compile_rows(rows: Sequence[CompileRow], file: TextIO) -> None:
    ops = [list(_op(list(same))) for _, same in itertools.groupby(rows, lambda row: row.op)]
    paragraphs: list[Iterable[Text]] = [*ops, *_failures(rows), _footer(rows)]
    lines = (line for paragraph in paragraphs for line in (Text(), *paragraph))
    write(itertools.islice(lines, 1, None), file)


def _op(rows: Sequence[CompileRow]) -> Iterator[Text]:
    entries = tuple(_entry(kernel) for row in rows for kernel in row.kernels)
    titles = (*_COLUMNS.values(), "occupancy")
    table = Table((Column("", right=False, gap=4), *map(Column, titles)), entries)
    widths = [max(width, _LEAST_FIGURE) for width in column_widths(table)[1:]]
    drawn = iter(draw_table(table, [WIDTH - table_width(table, widths), *widths]))
    yield from wrap(visible(rows[0].op), style="bold underline")
    if entries:
        yield from next(drawn)
    for case, same in itertools.groupby(rows, lambda row: row.case):
        yield from wrap(visible(case), style="bold")
        for row in same:
            yield from _row(row)
            for kernel in row.kernels:
                yield from (*next(drawn), *_details(kernel))


def _entry(kernel: KernelReport) -> TableRow:
    figures = ("-" if (value := getattr(kernel, key)) is None else str(value) for key in _COLUMNS)
    share = kernel.occupancy.percent if kernel.occupancy else "-"
    return TableRow((kernel.name, *figures, share), "bold yellow" if kernel.spill_bytes else "")


def _row(row: CompileRow) -> Iterator[Text]:
    title = visible(f"{row.implementation} for {row.target}")
    cause = visible_lines(row.reason)[0] if row.reason else ""
    if row.failed:
        yield Text(shorten(f"  {title}: {row.status}: {cause}", WIDTH), "bold red")
    elif row.status == "skipped":
        yield from wrap(f"{title}: skipped: {cause}", "  ", "    ", "dim")
    else:
        yield from wrap(f"{title}, by {visible(row.kernels[0].toolchain)}", "  ", "    ")


def _details(kernel: KernelReport) -> Iterator[Text]:
    sizes = {"grid": kernel.grid, "block": kernel.block}
    launch = [f"{label} {_shape(size)}" for label, size in sizes.items() if size]
    launch += [f"autotuned: {kernel.configuration}"] if kernel.configuration else []
    # A no-break space would not survive ASCII, so each count is tied to its class by "=".
    mix = " ".join(f"{kind}={number}" for kind, number in (kernel.mix or {}).items() if number)
    lines = ((", ".join(launch), "dim"), *_occupancy(kernel), (mix, "dim"), (kernel.note, "yellow"))
    for text, style in lines:
        if text:
            yield from wrap(visible(text), _INDENT, style=style)
    for warning in kernel.warnings:
        yield from wrap(f"warning: {visible(warning)}", _INDENT, f"{_INDENT}  ", "yellow")


def _occupancy(kernel: KernelReport) -> Iterator[tuple[str | None, str]]:
    if (found := kernel.occupancy) is None:
        return
    if not found.blocks:
        yield f"no block fits, so the launch would fail: limited by {found.limits}", "bold yellow"
        return
    warps = count(found.warps, "warp" if found.waves_per_simd is None else "wave")
    held = f"{count(found.blocks, 'block')} and {warps} per {found.unit}"
    held += f", {found.waves_per_simd} per SIMD" if found.waves_per_simd else ""
    yield f"{held}; limited by {found.limits}", "dim"
    yield found.note, "yellow"


def _shape(sizes: tuple[int, ...]) -> str:
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes = sizes[:-1]
    return "×".join(map(str, sizes))


def _failures(rows: Sequence[CompileRow]) -> Iterator[list[Text]]:
    """Give each failure in full. Rows with the very same reason share one copy of it."""
    alike: dict[tuple[str, str, str], list[CompileRow]] = {}
    for row in (row for row in rows if row.failed):
        alike.setdefault((row.implementation, row.status, row.reason or ""), []).append(row)
    for (implementation, status, reason), same in alike.items():
        targets = ", ".join(dict.fromkeys(row.target for row in same))
        cases = ", ".join(dict.fromkeys(row.case for row in same))
        title = f"FAILED {implementation} for {targets}: {status}, on {cases}"
        details = (part for line in visible_lines(reason) for part in wrap(line, "  ", "    "))
        yield [*wrap(visible(title), rest="       ", style="bold red"), *details]


def _footer(rows: Sequence[CompileRow]) -> Iterator[Text]:
    if any(row.kernels for row in rows):
        yield from wrap(_LEGEND, style="dim")
    statuses = ["failed" if row.failed else row.status for row in rows]
    words = tally(statuses, ("compiled", "skipped", "failed"))
    counts = {
        "spills": sum(row.spills for row in rows),
        "warnings": sum(any(kernel.warnings for kernel in row.kernels) for row in rows),
    }
    remarks = (f"{number} with {what}" for what, number in counts.items() if number)
    yield Text(f"{'; '.join((words, *remarks))}.", "bold red" if "failed" in statuses else "bold")
