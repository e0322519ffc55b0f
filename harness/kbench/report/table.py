"""The one model of a table, which the terminal, Markdown and HTML each draw in their own way."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress


@dataclass(frozen=True)
class Column:
    title: str
    right: bool = True
    gap: int = 2  # A terminal puts this many spaces before it.


@dataclass(frozen=True)
class TableRow:
    """One line of a table, with what is said beneath it."""

    cells: tuple[str, ...]
    style: str = ""
    details: tuple[str, ...] = ()
    notable: bool = True  # Markdown folds away the others, when there are many.


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    entries: tuple[TableRow, ...]

    def without_empty_columns(self) -> "Table":
        used = [any(cells) for cells in zip(*(entry.cells for entry in self.entries), strict=True)]
        entries = (replace(each, cells=tuple(compress(each.cells, used))) for each in self.entries)
        return Table(tuple(compress(self.columns, used)), tuple(entries))

    @property
    def titles(self) -> tuple[str, ...]:
        return tuple(column.title for column in self.columns)


@dataclass(frozen=True)
class Sheet:
    """The page that comparisons, histories and tunings share: facts, a table, and what follows."""

    title: str
    facts: Mapping[str, str]
    table: Table
    summary: str
    notes: tuple[str, ...] = ()


def verdict_table(titles: Sequence[str], entries: Iterable[TableRow]) -> Table:
    """A sheet's table: a case and an implementation, then figures, and last a verdict."""
    *figures, verdict = titles
    names = Column("case", right=False, gap=0), Column("implementation", right=False)
    return Table((*names, *map(Column, figures), Column(verdict, right=False)), tuple(entries))
