"""Comparisons with their intervals, and history with its steps."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kbench.analysis.verdicts import changes_between
from kbench.model.comparison import Comparison
from kbench.model.history import History, Series
from kbench.model.rows import Row, Run
from kbench.report.comparison import comparison_sheet
from kbench.report.history import history_sheet
from kbench.report.html.chart import TIME, Axis, Chart, Dot, Line, drawable, linear_axis, thinned
from kbench.report.table import Column, Sheet, Table, TableRow
from kbench.text import at_most, duration, tally

_WIDEST_SCALE = 4.0  # One huge speedup must not shrink the other intervals to dots.
_MOST_CHARTS = 48
_UNFOLDED, _FIRST_OF_A_KIND = 6, 2  # The page shows six changed rows before it folds the rest.
_NO_NEWS = ("same", "inconclusive", "incomparable")
_CHANGED = ("broken", "regressed", "improved")


@dataclass(frozen=True)
class ComparisonView:
    comparison: Comparison
    sheet: Sheet
    axis: Axis  # Its ticks mark the threshold on either side of 1.
    changed: tuple[int, ...]  # This and `rest` divide the indices of the sheet's lines.
    rest: tuple[int, ...]


@dataclass(frozen=True)
class HistoryView:
    history: History
    sheet: Sheet
    changed: tuple[int, ...]  # These two are as a comparison's.
    rest: tuple[int, ...]
    moved: tuple[Chart, ...]
    steady: tuple[Chart, ...]
    not_drawn: int


def comparison_view(comparison: Comparison) -> ComparisonView:
    limit = 1 + comparison.threshold_percent / 100
    ends = [end for row in comparison.results for end in row.interval or () if drawable(end)]
    reach = min(max([1.0, *ends, *(1 / end for end in ends)]), _WIDEST_SCALE)
    reach = max(reach, limit**2, 1.02) ** 1.08
    axis = Axis("speedup", 1 / reach, reach, ((1 / limit, ""), (limit, "")), log=True)
    news = [
        row.unjudged or bool(row.changes) or row.verdict not in _NO_NEWS
        for row in comparison.results
    ]
    lines = _split([row.verdict for row in comparison.results], news)
    return ComparisonView(comparison, comparison_sheet(comparison), axis, *lines)


def history_view(history: History) -> HistoryView:
    def charts(series: Sequence[Series]) -> tuple[Chart, ...]:
        return tuple(_trend(each, history.threshold_percent) for each in series)

    moved: list[Series] = []
    steady: list[Series] = []
    states = [series.state for series in history.results]
    changed, rest = _split(states, [state in _CHANGED for state in states])
    for series in (history.results[index] for index in changed + rest):
        if sum(drawable(point.time_ns) for point in series.points) > 1:
            (moved if series.steps or series.state in _CHANGED else steady).append(series)
    drawn = charts(moved[:_MOST_CHARTS]), charts(steady[:_MOST_CHARTS])
    return HistoryView(
        history,
        history_sheet(history),
        changed,
        rest,
        *drawn,
        not_drawn=len(moved) + len(steady) - sum(map(len, drawn)),
    )


def alarms(comparisons: Sequence[Comparison], history: HistoryView | None) -> str:
    """The changes that fail a comparison or a history, for the page's first line."""
    words: set[tuple[object, str]] = set()
    for comparison in comparisons:
        words |= {(row.key, row.verdict) for row in comparison.results}
        words |= {(row.key, "not judged") for row in comparison.unjudged}
    for series in history.history.results if history else ():
        words.add(((series.op, series.case, series.implementation), series.state))
    return tally((word for _, word in words), ("broken", "slower", "regressed", "not judged"))


def other_changes(repeats: Iterable[tuple[Run, Run]]) -> Table:
    """How runs differ from those before them in all but time. Cases that agree share a line."""
    cases: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for old, new in repeats:
        before, after = ({row.key: row for row in run.results} for run in (old, new))
        for key in before | after:
            if change := _other_change(before.get(key), after.get(key)):
                op, case, implementation = key
                cases[op, implementation, change].append(case)
    lines = ((*names, ", ".join(at_most(own, 2)), what) for (*names, what), own in cases.items())
    titles = ("op", "implementation", "cases", "change")
    return Table(tuple(Column(title, right=False) for title in titles), tuple(map(TableRow, lines)))


def _other_change(old: Row | None, new: Row | None) -> str:
    if old is None or new is None:
        return "new" if new else "no longer run"
    if old.workload_digest != new.workload_digest:
        return "the workload changed"
    if old.status != new.status:
        return f"{old.status} -> {new.status}"
    return "; ".join(changes_between(old, new))


def _split(kinds: Sequence[str], news: Sequence[bool]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The indices of the news and of the rest. Many lines of one kind cannot bury another kind."""
    seen: Counter[str] = Counter()
    late = {}
    for index in (index for index, is_news in enumerate(news) if is_news):
        seen[kinds[index]] += 1
        late[index] = seen[kinds[index]] > _FIRST_OF_A_KIND
    rest = tuple(index for index in range(len(news)) if index not in late)
    order = sorted(late, key=late.__getitem__)
    return (*sorted(order[:_UNFOLDED]), *sorted(order[_UNFOLDED:])), rest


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
