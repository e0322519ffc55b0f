"""Comparisons with their intervals, and history with its steps."""

from dataclasses import dataclass

from kbench.model.comparison import Comparison
from kbench.model.history import History, Series
from kbench.report.comparison import comparison_sheet
from kbench.report.history import history_sheet
from kbench.report.html.chart import TIME, Axis, Chart, Dot, Line, drawable, linear_axis, thinned
from kbench.report.table import Sheet
from kbench.text import duration

_WIDEST_SCALE = 4.0  # One huge speedup must not shrink the other intervals to dots.


@dataclass(frozen=True)
class ComparisonView:
    comparison: Comparison
    sheet: Sheet
    axis: Axis  # Its ticks mark the threshold on either side of 1.


@dataclass(frozen=True)
class HistoryView:
    sheet: Sheet
    moved: tuple[Chart, ...]
    steady: tuple[Chart, ...]


def comparison_view(comparison: Comparison) -> ComparisonView:
    limit = 1 + comparison.threshold_percent / 100
    ends = [end for row in comparison.results for end in row.interval or () if drawable(end)]
    reach = min(max([1.0, *ends, *(1 / end for end in ends)]), _WIDEST_SCALE)
    reach = max(reach, limit**2, 1.02) ** 1.08
    axis = Axis("speedup", 1 / reach, reach, ((1 / limit, ""), (limit, "")), log=True)
    return ComparisonView(comparison, comparison_sheet(comparison), axis)


def history_view(history: History) -> HistoryView:
    moved: list[Chart] = []
    steady: list[Chart] = []
    for series in history.results:
        if sum(drawable(point.time_ns) for point in series.points) > 1:
            notable = series.steps or series.state in ("broken", "regressed", "improved")
            (moved if notable else steady).append(_trend(series, history.threshold_percent))
    return HistoryView(history_sheet(history), tuple(moved), tuple(steady))


def _trend(series: Series, threshold_percent: float) -> Chart:
    points = series.points
    dots = tuple(
        Dot(
            index,
            time_ns,
            f"{p.observed_at}, {(p.run.commit or p.folder)[:40]}: {duration(time_ns)}",
        )
        for index, p in enumerate(points)
        if (time_ns := p.time_ns)
    )
    days = [(float(index), point.observed_at[:10]) for index, point in enumerate(points)]
    x = Axis("runs, oldest first", -0.5, len(points) - 0.5, tuple(thinned(days, 4)))
    low, high = min(dot.y for dot in dots), max(dot.y for dot in dots)
    # The scale spans at least the threshold, so that noise looks flat.
    margin = max(0.15 * (high - low), low * max(threshold_percent, 1) / 200)
    y = linear_axis("time", max(0, low - margin), high + margin, TIME)
    guides = [
        Line(f"{step.change_percent:+.0f}%", (Dot(place, y.low), Dot(place, y.high)))
        for step in series.steps
        for place in [points.index(step.after) - 0.5]
    ]
    if level := series.baseline_ns:
        guides.append(Line("baseline", (Dot(x.low, level), Dot(x.high, level))))
    source = f"{series.imported_from} on {series.device}" if series.imported_from else series.device
    line = Line(f"{series.implementation} ({source})", dots, colour=1)
    return Chart(f"{series.op} {series.case}: {series.state}", x, y, (line,), tuple(guides))
