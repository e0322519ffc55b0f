"""Latency and speedup against a swept variable."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from kbench.model.rows import Row
from kbench.report import cells
from kbench.report.html.chart import (
    RATIO,
    TIME,
    Axis,
    Chart,
    Dot,
    Line,
    drawable,
    swept_axis,
    value_axis,
)
from kbench.report.layout import Group, is_number

_Figure = Callable[[Row], tuple[float | None, tuple[float, float] | None]]


def sweep_charts(group: Group, colours: Mapping[str, int]) -> Iterator[Chart]:
    """Chart against the variable with the most sizes, once for each setting of the others."""
    timed = [row for row in group.rows if drawable(row.time_ns)]
    if not (group.variables and len({row.case for row in timed}) > 1):
        return
    variable = max(
        group.variables, key=lambda name: _axis_rank([row.point.get(name) for row in timed])
    )
    facets: dict[str, list[Row]] = defaultdict(list)
    for row in timed:
        facets[", ".join(f"{k} = {v}" for k, v in row.point.items() if k != variable)].append(row)
    x, places = swept_axis(variable, [row.point.get(variable) for row in timed])

    def lines(rows: Sequence[Row], figure: _Figure) -> tuple[Line, ...]:
        dots: dict[str, list[Dot]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: places[str(row.point.get(variable))]):
            value, interval = figure(row)
            if value and drawable(value):
                place = places[str(row.point.get(variable))]
                dots[row.implementation].append(Dot(place, value, describe(row), interval))
        return tuple(Line(name, tuple(dots[name]), colours[name]) for name in colours if dots[name])

    for setting, rows in facets.items():
        where = f": {setting}" if setting else ""
        times = lines(rows, lambda row: (row.time_ns, row.interval_ns))
        y = value_axis(f"{rows[0].statistic} time", _heights(times), TIME)
        yield Chart(f"Latency{where}", x, y, times)
        gains = [row for row in rows if cells.speedup(row)]
        if speedups := lines(gains, lambda row: (row.speedup, row.speedup_interval)):
            yield _speedup_chart(f"Speedup{where}", x, speedups, gains[0])


def describe(row: Row) -> str:
    figures = (cells.time(row), cells.time_margin(row), cells.rate(row), cells.speedup(row))
    return f"{row.case}, {row.implementation}: {' '.join(filter(None, figures))}"


def _axis_rank(values: Sequence[object]) -> tuple[bool, int]:
    distinct = len(set(map(str, values)))
    return distinct > 1 and all(map(is_number, values)), distinct


def _heights(lines: Sequence[Line]) -> list[float]:
    return [dot.y for line in lines for dot in line.dots]


def _speedup_chart(title: str, x: Axis, lines: tuple[Line, ...], example: Row) -> Chart:
    baseline = Line(example.labels.get("baseline", "reference"), (Dot(x.low, 1), Dot(x.high, 1)))
    return Chart(title, x, value_axis("speedup", [1, *_heights(lines)], RATIO), lines, (baseline,))
