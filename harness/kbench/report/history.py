"""A history, for a terminal or a job's summary."""

import math
import statistics
from typing import get_args

from kbench.model.history import History, Series, State, Step
from kbench.report.table import Sheet, TableRow, verdict_table
from kbench.text import count, duration, tally

_STYLES = {
    "broken": "bold red",
    "regressed": "red",
    "inconclusive": "yellow",
    "failing": "yellow",
    "improved": "green",
}
_BARS = "▁▂▃▄▅▆▇█"
_ASCII_BARS = "_.-=+*%#"
_TREND_WIDTH = 10
_STEPS_SHOWN = 5


def history_sheet(history: History, unicode: bool = True) -> Sheet:
    machines = dict.fromkeys(map(_machine, history.results))
    several_ops = len({series.op for series in history.results}) > 1
    limit = history.threshold_percent
    entries = (
        TableRow(
            cells=(
                f"{series.op} {series.case}" if several_ops else series.case,
                series.implementation,
                duration(series.baseline_ns) if series.baseline_ns else "",
                duration(series.latest_ns) if series.latest_ns else "",
                "" if series.drift_percent is None else f"{series.drift_percent:+.1f}%",
                _trend(series, limit, _BARS if unicode else _ASCII_BARS),
                series.state,
            ),
            style=_STYLES.get(series.state, ""),
            details=_details(series, with_machine=len(machines) > 1),
            notable=series.state in _STYLES,
        )
        for series in history.results
    )
    facts = {
        "Runs": _span(history),
        "Device": "; ".join(machines),
        "Drift": f"in time since the baseline, so + is slower; the threshold is {limit:g}%",
    }
    counts = tally((series.state for series in history.results), get_args(State))
    return Sheet(
        title="kbench history",
        facts={name: fact for name, fact in facts.items() if fact},
        table=verdict_table(("baseline", "latest", "drift", "trend", "state"), entries),
        summary=f"{counts or 'Nothing was timed'}.",
        notes=history.notes,
    )


def _machine(series: Series) -> str:
    tool = f", measured by {series.imported_from}" if series.imported_from else ""
    return f"{series.device}, protocol {series.protocol}{tool}"


def _span(history: History) -> str:
    days = sorted(s.points[end].observed_at[:10] for s in history.results for end in (0, -1))
    return f"{history.runs}, from {days[0]} to {days[-1]}" if days else str(history.runs)


def _trend(series: Series, threshold_percent: float, bars: str) -> str:
    """Draw the times, oldest first. The scale spans at least the threshold, so noise looks flat."""
    logs = [math.log(time_ns) for point in series.points if (time_ns := point.row.time_ns)]
    width = min(len(logs), _TREND_WIDTH)
    if width < 2:
        return ""
    edges = [len(logs) * index // width for index in range(width + 1)]
    levels = [statistics.median(logs[edges[i] : edges[i + 1]]) for i in range(width)]
    # The last bar shows the latest level, so that a step on the last night is visible.
    levels[-1] = math.log(series.latest_ns or math.exp(levels[-1]))
    low = min(levels)
    span = max(max(levels) - low, math.log1p(threshold_percent / 100)) or 1
    return "".join(bars[round((level - low) / span * (len(bars) - 1))] for level in levels)


def _details(series: Series, with_machine: bool) -> tuple[str, ...]:
    earlier = len(series.steps) - _STEPS_SHOWN
    lines = (
        f"on {_machine(series)}" if with_machine else None,
        series.reason,
        f"{count(earlier, 'earlier step')}: see --json" if earlier > 0 else None,
        *map(_step, series.steps[-_STEPS_SHOWN:]),
    )
    return tuple(filter(None, lines))


def _step(step: Step) -> str:
    between = f"{step.before.name}..{step.after.name}"
    if step.after.run.commit and step.before.run.commit == step.after.run.commit:
        between = f"both at {step.after.name}"
    also = f"; with {', '.join(step.changes)}" if step.changes else ""
    return f"step of {step.change_percent:+.1f}% on {step.after.observed_at[:10]}: {between}{also}"
