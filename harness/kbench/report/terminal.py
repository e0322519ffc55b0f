"""Text and tables that fit a terminal, and writing them out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from kbench.report.markdown import sheet_markdown
from kbench.report.table import Column, Sheet, Table, TableRow
from kbench.text import visible, visible_lines

WIDTH = 100
_NAME_WIDTH = 20  # A sheet's second column gives way to its first, down to this.
_ASCII = str.maketrans({"µ": "u", "×": "x", "±": "~", "–": "-", "…": "~"})
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")


def print_sheet(sheet: Sheet, form: str, file: TextIO) -> None:
    """Print a sheet in the form `table` or `markdown`."""
    if form == "markdown":
        file.write(encodable(sheet_markdown(sheet), file))
    else:
        write(_sheet_lines(sheet), file)


def column_widths(table: Table) -> list[int]:
    """What each column needs for its title and its cells, without the gap before it."""
    lines = (table.titles, *(entry.cells for entry in table.entries))
    return [max(cell_len(visible(cell)) for cell in column) for column in zip(*lines, strict=True)]


def table_width(table: Table, widths: Sequence[int]) -> int:
    return sum(widths) + sum(column.gap for column in table.columns)


def draw_table(table: Table, widths: Sequence[int], heading_style: str = "dim") -> list[list[Text]]:
    """The lines of the heading, and then those of each entry, without its details.

    Nothing is cut off: names that do not fit their columns get a line to themselves, above.
    """
    drawn = []
    for entry in (TableRow(table.titles, heading_style), *table.entries):
        cells = list(map(visible, entry.cells))
        above: list[Text] = []
        for index, width in enumerate(widths):
            if cell_len(cells[index]) > width:
                names = "  ".join(filter(None, cells[: index + 1]))
                above += wrap(names, " " * table.columns[0].gap, style=entry.style)
                cells[: index + 1] = [""] * (index + 1)
        line = "".join(map(_padded, table.columns, widths, cells))
        drawn.append([*above, Text(line, entry.style)])
    return drawn


def _padded(column: Column, width: int, cell: str) -> str:
    """Pad a cell to its column. A table of rich's would take seconds over thousands of rows."""
    cell = cell.rstrip()
    room = " " * (width - cell_len(cell))
    return " " * column.gap + (room + cell if column.right else cell + room)


def _sheet_lines(sheet: Sheet) -> Iterator[Text]:
    for name, fact in sheet.facts.items():
        yield from wrap(visible(fact), f"{name:10}")
    if sheet.table.entries:
        first, second, *rest = column_widths(sheet.table)
        room = WIDTH - table_width(sheet.table, rest)
        second = min(second, max(room - first, _NAME_WIDTH))
        heading, *drawn = draw_table(
            sheet.table, [min(first, room - second), second, *rest], "bold"
        )
        yield from (Text(), *heading)
        for entry, lines in zip(sheet.table.entries, drawn, strict=True):
            yield from lines
            for line in (line for detail in entry.details for line in visible_lines(detail)):
                yield from wrap(line, "    ")
    yield Text()
    yield from wrap(visible(sheet.summary), style="bold")
    for note in sheet.notes:
        yield from wrap(visible(note), "Note: ")


def shorten(text: str, width: int) -> str:
    return text if cell_len(text) <= width else chop_cells(text, width - 1)[0] + "…"


def wrap(text: str, first: str = "", rest: str | None = None, style: str = "") -> Iterator[Text]:
    """Wrap `text` after the prefix `first`, and continue it under `rest`. Nothing is cut off."""
    rest = " " * cell_len(first) if rest is None else rest
    if cell_len(first + text) <= WIDTH:
        yield Text.assemble(first, (text, style))
        return
    room = WIDTH - max(cell_len(first), cell_len(rest))
    if re.search(r"\bkbench (run|check) ", text):  # A command has to survive being pasted.
        *lines, last = _fill(_SHELL_WORD.findall(text), room - 2)
        lines = [*(f"{line} \\" for line in lines), last]
    else:
        lines = _fill([part for word in text.split(" ") for part in _chop(word, room)], room)
    for number, line in enumerate(lines):
        yield Text.assemble(rest if number else first, (line, style))


def write(lines: Iterable[Text], file: TextIO) -> None:
    """Write lines, in colour on a terminal, and in ASCII where the stream takes no more."""
    console = Console(file=file, force_terminal=file.isatty(), highlight=False, soft_wrap=True)
    stripped = []
    for line in lines:
        line.rstrip()
        stripped.append(line)
    if console.is_terminal:
        with console.capture() as capture:
            console.print(Text("\n").join(stripped))
        text = capture.get()
    else:
        text = "".join(f"{line.plain}\n" for line in stripped)
    file.write(encodable(text, file))
    file.flush()


def encodable(text: str, file: TextIO) -> str:
    encoding = getattr(file, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def _chop(word: str, room: int) -> list[str]:
    return chop_cells(word, room) if cell_len(word) > room else [word]


def _fill(words: list[str], room: int) -> list[str]:
    lines = words[:1]
    for word in words[1:]:
        if cell_len(lines[-1]) + 1 + cell_len(word) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
