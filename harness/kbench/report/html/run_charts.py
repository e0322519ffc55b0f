"""The charts of one run: its sweeps, and its rows under the roofline."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from kbench.analysis.summary import baseline_of
from kbench.model.outcome import Ceilings
from kbench.model.rows import Row
from kbench.report import cells
from kbench.report.html.chart import (
    BYTES,
    PLAIN,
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
from kbench.text import bandwidth, throughput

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
        for baseline in dict.fromkeys(map(baseline_of, gains)):
            against = [row for row in gains if baseline_of(row) == baseline]
            if speedups := lines(against, lambda row: (row.speedup, row.speedup_interval)):
                yield _speedup_chart(f"Speedup{where}", x, speedups, baseline)


def describe(row: Row) -> str:
    figures = (cells.time(row), cells.time_margin(row), cells.rate(row), cells.speedup(row))
    return f"{row.case}, {row.implementation}: {' '.join(filter(None, figures))}"


def _axis_rank(values: Sequence[object]) -> tuple[bool, int]:
    distinct = len(set(map(str, values)))
    return distinct > 1 and all(map(is_number, values)), distinct


def _heights(lines: Sequence[Line]) -> list[float]:
    return [dot.y for line in lines for dot in line.dots]


def _speedup_chart(title: str, x: Axis, lines: tuple[Line, ...], name: str) -> Chart:
    baseline = Line(name, (Dot(x.low, 1), Dot(x.high, 1)))
    return Chart(title, x, value_axis("speedup", [1, *_heights(lines)], RATIO), lines, (baseline,))


def roofline_charts(
    rows: Sequence[Row], ceilings: Ceilings | None, colours: Mapping[str, int]
) -> Iterator[Chart]:
    if not (ceilings and (rates := [r for r in ceilings.bytes_per_s.values() if drawable(r)])):
        return
    moving = [row for row in rows if drawable(row.bytes_per_s)]
    if computing := [row for row in moving if drawable(row.flops_per_s)]:
        yield _arithmetic(computing, ceilings, max(rates), colours)
    if rest := [row for row in moving if not drawable(row.flops_per_s)]:
        yield _memory(rest, ceilings, max(rates), colours)


def _arithmetic(
    rows: Sequence[Row], ceilings: Ceilings, peak: float, colours: Mapping[str, int]
) -> Chart:
    def place(row: Row) -> tuple[float, float]:
        return (row.flops_per_call or 0) / (row.bytes_per_call or 1), row.flops_per_s or 0

    tops: dict[float, list[str]] = {}
    for dtype, rate in sorted(ceilings.flops_per_s.items(), key=lambda item: -item[1]):
        # Ceilings within a quarter of each other share a label, or they would overlap.
        if drawable(rate):
            near = next((top for top in tops if top < 1.25 * rate), rate)
            tops.setdefault(near, []).append(f"{dtype} {throughput(rate)}")
    xs, ys = zip(*map(place, rows), strict=True)
    ridges = [top / peak * factor for top in tops for factor in (0.5, 4)]
    x = value_axis("operations per byte", [*xs, *ridges], PLAIN, log=True)
    y = value_axis("FLOP/s", [*ys, *(tops or [max(xs) * peak])], PLAIN, log=True)
    roofs = [_roof(", ".join(names), x, y, peak, top) for top, names in tops.items()]
    guides = tuple(roofs or [_roof(bandwidth(peak), x, y, peak, y.high)])
    return Chart("Roofline", x, y, _scatter(rows, place, colours), guides)


def _memory(
    rows: Sequence[Row], ceilings: Ceilings, peak: float, colours: Mapping[str, int]
) -> Chart:
    """With no count of operations, the roof's slope is the cost of a launch."""

    def place(row: Row) -> tuple[float, float]:
        return row.bytes_per_call or 0, row.bytes_per_s or 0

    xs, ys = zip(*map(place, rows), strict=True)
    slope = 1e9 / ceilings.launch_ns if drawable(ceilings.launch_ns) else None
    x = value_axis("bytes per call", [*xs, *([2 * peak / slope] if slope else [])], BYTES, log=True)
    y = value_axis("bytes per second", [*ys, 1.4 * peak], lambda rate: f"{BYTES(rate)}/s", log=True)
    kind = next(name for name, rate in ceilings.bytes_per_s.items() if rate == peak)
    roof = _roof(f"{kind} {bandwidth(peak)}", x, y, slope or peak / x.low, peak)
    return Chart("Roofline: launch and memory", x, y, _scatter(rows, place, colours), (roof,))


def _roof(name: str, x: Axis, y: Axis, slope: float, top: float) -> Line:
    """Draw a line that rises as `slope` times x from the chart's edge, then stays at `top`."""
    start, ridge = max(x.low, y.low / slope), min(max(top / slope, x.low), x.high)
    corners = sorted((min(start, ridge), ridge, x.high))
    return Line(name, tuple(Dot(corner, min(corner * slope, top)) for corner in corners))


def _scatter(
    rows: Sequence[Row], place: Callable[[Row], tuple[float, float]], colours: Mapping[str, int]
) -> tuple[Line, ...]:
    dots = {
        name: tuple(Dot(*place(row), describe(row)) for row in rows if row.implementation == name)
        for name in colours
    }
    return tuple(Line(name, dots[name], colours[name], joined=False) for name in dots if dots[name])
