"""What the page shows of one measurement."""

import itertools
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kbench.model.case import REFERENCE
from kbench.model.outcome import Ceilings, Occupancy
from kbench.model.rows import Row, Run
from kbench.report.html.chart import Chart
from kbench.report.html.distribution import Distribution, distribution
from kbench.report.html.overview import Failed, failed
from kbench.report.html.run_charts import roofline_charts, sweep_charts
from kbench.report.launches import launch_table, with_launches
from kbench.report.layout import Group, groups
from kbench.report.run_tables import Marks, case_table, sweep_table
from kbench.report.table import Column, Table, TableRow

_COLOURS = 8  # The stylesheet defines this many, besides the reference's grey.
_COMPILE_FIGURES = {
    "registers": "registers",
    "spill_bytes": "spilled bytes",
    "shared_bytes": "shared bytes",
    "private_bytes": "private bytes",
    "code_bytes": "code bytes",
    "instructions": "instructions",
    "widest_global_access_bytes": "widest access",
}


@dataclass(frozen=True)
class CaseBlock:
    """A sweep, or all of an op's other cases."""

    title: str
    charts: tuple[Chart, ...]
    grid: Table | None  # Only a long sweep has a grid, and its full table is folded away.
    table: Table
    rows: tuple[tuple[Row, Distribution | None], ...]  # They match the table's lines.


@dataclass(frozen=True)
class Section:
    run: Run
    marks: Marks
    failures: Sequence[Failed]
    ops: Mapping[str, tuple[CaseBlock, ...]]
    rooflines: Mapping[str, tuple[Chart, ...]]
    launches: Table | None
    compiled: Table | None
    environment: Mapping[str, str]


def section_view(run: Run) -> Section:
    marks, colours = Marks.of(run), _colours(run)
    ops = {op: list(each) for op, each in itertools.groupby(groups(run), lambda g: g.heading)}
    launched = with_launches(run)
    return Section(
        run=run,
        marks=marks,
        failures=failed(run.results),
        ops={op: _blocks(members, marks, colours) for op, members in ops.items()},
        rooflines={op: _rooflines(members, run.ceilings, colours) for op, members in ops.items()},
        launches=launch_table(launched, whole_names=True) if launched else None,
        compiled=_compile_table(run.results),
        environment=_environment(run),
    )


def _colours(run: Run) -> dict[str, int]:
    names = dict.fromkeys(row.implementation for row in run.results if row.time_ns)
    others = zip((n for n in names if n != REFERENCE), itertools.cycle(range(1, _COLOURS + 1)))
    return {REFERENCE: 0, **dict(others)}


def _rooflines(
    members: Sequence[Group], ceilings: Ceilings | None, colours: Mapping[str, int]
) -> tuple[Chart, ...]:
    return tuple(roofline_charts([row for g in members for row in g.rows], ceilings, colours))


def _blocks(
    members: Sequence[Group], marks: Marks, colours: Mapping[str, int]
) -> tuple[CaseBlock, ...]:
    def block(
        title: str, rows: Sequence[Row], charts: Sequence[Chart], grid: Table | None
    ) -> CaseBlock:
        drawn = tuple((row, distribution(row)) for row in rows)
        return CaseBlock(title, tuple(charts), grid, case_table(rows, marks), drawn)

    blocks, single = [], []
    for group in members:
        if (charts := list(sweep_charts(group, colours))) or group.is_long_sweep:
            grid = sweep_table(group, marks) if group.is_long_sweep else None
            blocks.append(block(group.name, group.rows, charts, grid))
        else:
            single += group.rows
    if single:
        blocks.append(block("Other cases" if blocks else "", single, (), None))
    return tuple(blocks)


def _compile_table(rows: Sequence[Row]) -> Table | None:
    lines = [
        (
            f"{row.op} {row.case}",
            row.implementation,
            f"{kernel.name} for {kernel.target}",
            *("" if (n := getattr(kernel, name)) is None else str(n) for name in _COMPILE_FIGURES),
            _occupancy(kernel.occupancy),
            ", ".join(f"{number} {kind}" for kind, number in (kernel.mix or {}).items() if number),
            "; ".join(filter(None, (kernel.toolchain, kernel.configuration, kernel.note))),
            "; ".join(kernel.warnings),
        )
        for row in rows
        for kernel in row.kernels
    ]
    names = (Column(title, right=False) for title in ("case", "implementation", "kernel"))
    notes = (
        Column(title, right=False) for title in ("computed occupancy", "mix", "notes", "warnings")
    )
    columns = (*names, *map(Column, _COMPILE_FIGURES.values()), *notes)
    return Table(columns, tuple(map(TableRow, lines))).without_empty_columns() if lines else None


def _occupancy(found: Occupancy | None) -> str:
    if found is None:
        return ""
    return "; ".join(filter(None, (f"{found.percent}, limited by {found.limits}", found.note)))


def _environment(run: Run) -> dict[str, str]:
    environment, device = run.environment, run.environment.device
    facts = {
        "Vendor": device.vendor,
        "Memory": device.memory_bytes and f"{device.memory_bytes / 2**30:.1f} GiB",
        "Last-level cache": device.cache_bytes and f"{device.cache_bytes / 2**20:g} MiB",
        "Eviction": run.method and run.method.eviction,
        "Driver": device.driver,
        "Toolkit": device.toolkit,
        "Operating system": environment.operating_system,
        "Python": environment.python,
        "torch": environment.torch,
        "Libraries": ", ".join(f"{name} {version}" for name, version in device.libraries.items()),
        "Settings": ", ".join(f"{name}={value}" for name, value in device.settings.items()),
        "Image": environment.image_digest,
        "Repository": run.repository,
        "Commit": run.commit,
        "Command": shlex.join(run.command),
        "Stored in": ", ".join(str(part.path) for part in run.stored_runs if part.path),
        "Protocol digest": run.protocol_digest,
        "Environment digest": run.environment_digest,
    }
    return {name: str(fact) for name, fact in facts.items() if fact}
