"""Arranging rows for a reader: runs into sections, and a section into cases and sweeps."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from kbench.model.rows import Row, Run, combine, group_shards
from kbench.model.scores import PROBLEM_SET

# Up to this many points a sweep is listed case by case, where there is room for every column.
_SHORT_SWEEP = 8


@dataclass(frozen=True)
class Group:
    """A case as it was written: one case, or the points of its sweep."""

    op: str
    name: str
    cases: tuple[tuple[Row, ...], ...]

    @property
    def heading(self) -> str:
        """A problem set has an op for each case, and they share one table."""
        return self.cases[0][0].labels.get(PROBLEM_SET, self.op)

    @property
    def rows(self) -> list[Row]:
        return [row for case in self.cases for row in case]

    @property
    def implementations(self) -> list[str]:
        return list(dict.fromkeys(row.implementation for row in self.rows))

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for case in self.cases for name in case[0].point))

    @property
    def is_long_sweep(self) -> bool:
        return len(self.cases) > _SHORT_SWEEP and bool(self.variables)


def sections(run: Run) -> list[Run]:
    """Split a run into sections. Only the shards of one measurement share a section."""
    kind = attrgetter("environment_digest", "protocol_digest", "commit", "imported_from")
    return [combine(parts) for parts in group_shards(run.stored_runs, kind)]


def groups(section: Run) -> list[Group]:
    """Group the rows in the order of the case files, keeping each op's together."""
    ops: dict[str, dict[str, dict[str, list[Row]]]] = defaultdict(lambda: defaultdict(dict))
    for row in section.results:
        ops[row.op][row.group or row.case].setdefault(row.case, []).append(row)
    return [
        Group(op, name, _in_order(cases.values(), shuffled=bool(section.parts)))
        for op, named in ops.items()
        for name, cases in named.items()
    ]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _in_order(cases: Iterable[list[Row]], shuffled: bool) -> tuple[tuple[Row, ...], ...]:
    def by_point(case: tuple[Row, ...]) -> tuple[list[str], list[float]]:
        values = case[0].point.values()
        return [str(v) for v in values if not is_number(v)], [v for v in values if is_number(v)]

    listed = [tuple(case) for case in cases]
    return tuple(sorted(listed, key=by_point) if shuffled else listed)
