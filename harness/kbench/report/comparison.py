"""A comparison, for a terminal or a pull request."""

from collections import Counter

from kbench.analysis.launches import changed_launches
from kbench.analysis.verdicts import changed_peak
from kbench.model.comparison import WORST_FIRST, ComparedRow, Comparison, Revision
from kbench.model.rows import Row
from kbench.report.cells import case_name
from kbench.report.table import Sheet, TableRow, verdict_table
from kbench.text import at_most, count, duration, tally, visible, visible_lines

_LISTED = 10
_STYLES = {
    "broken": "bold red",
    "slower": "red",
    "inconclusive": "yellow",
    "faster": "green",
    "fixed": "green",
}
# These cast doubt on a verdict. Noise within a process is in the interval already.
_WARNINGS = (
    "host_sync",
    "throttled",
    "device_shared",
    "near_timer_resolution",
    "launches_vary",
    "weak_case",
    "narrow_oracle",
)


def comparison_sheet(comparison: Comparison) -> Sheet:
    several_ops = (
        len({row.op for row in comparison.results} | {r.op for r in comparison.left_out}) > 1
    )
    facts = {
        "Base": _revision(comparison.base),
        "Head": _revision(comparison.head),
        "Device": comparison.device,
        "Protocol": comparison.protocol,
        "Speedup": f"base time / head time; the threshold is {comparison.threshold_percent:g}%",
    }
    return Sheet(
        title="kbench compare",
        facts={name: fact for name, fact in facts.items() if fact},
        table=verdict_table(
            ("base", "head", "speedup", "interval", "verdict"),
            (_entry(row, several_ops) for row in comparison.results),
        ),
        summary=_summary(comparison),
        notes=(*_left_out_notes(comparison, several_ops), *comparison.notes),
    )


def why_undecided(comparison: Comparison) -> str:
    """The cause of exit code 3."""
    if not (rows := comparison.unjudged):
        return "no row could be compared"
    causes = dict.fromkeys(
        f"{visible(row.implementation)}: {visible_lines(row.reason or row.verdict)[0]}"
        for row in rows
    )
    lines = [f"{count(len(rows), 'row')} could not be judged", *at_most(list(causes), _LISTED)]
    return "\n  ".join(lines)


def speedup_cells(speedup: float | None, interval: tuple[float, float] | None) -> tuple[str, str]:
    return f"{_ratio(speedup)}×" if speedup else "", "–".join(map(_ratio, interval or ()))


def _entry(row: ComparedRow, with_op: bool) -> TableRow:
    cells = (
        case_name(row.op, row.case) if with_op else row.case,
        row.implementation,
        _time(row.base),
        _time(row.head),
        *speedup_cells(row.speedup, row.interval),
        row.verdict,
    )
    base, head = row.base, row.head
    changed = (
        base
        and head
        and (
            changed_peak(base.peak_bytes, head.peak_bytes)
            or changed_launches(base.launches, head.launches)
        )
    )
    details = (row.reason, "; ".join(row.changes), _warnings(row))
    return TableRow(
        cells,
        _STYLES.get(row.verdict, "yellow" if row.unjudged else ""),
        tuple(filter(None, details)),
        notable=row.unjudged or bool(changed) or row.verdict not in ("same", "incomparable"),
    )


def _revision(revision: Revision) -> str:
    name = "the working tree" if revision.label == "." else revision.label
    if not revision.commit:
        return name
    commit = revision.commit[:12] + (" with uncommitted changes" if revision.dirty else "")
    return commit if revision.commit.startswith(name) else f"{name} ({commit})"


def _time(side: Row | None) -> str:
    return duration(side.time_ns) if side and side.time_ns is not None else ""


def _ratio(speedup: float) -> str:
    return f"{speedup:.3f}" if speedup < 100 else f"{speedup:.3g}"


def _warnings(row: ComparedRow) -> str:
    found = {
        name: ", ".join(warning for warning in side.warnings if warning in _WARNINGS)
        for name, side in (("base", row.base), ("head", row.head))
        if side
    }
    if found.get("base") and found["base"] == found.get("head"):
        return f"both sides: {found['base']}"
    return "; ".join(f"{name}: {warnings}" for name, warnings in found.items() if warnings)


def _summary(comparison: Comparison) -> str:
    counts = tally((row.verdict for row in comparison.results), WORST_FIRST)
    if left_out := len(comparison.left_out):
        if not counts:
            return f"Nothing that these cases load has changed: {count(left_out, 'row')} left out."
        counts += f", {left_out} left out as unchanged"
    if unjudged := len(comparison.unjudged):
        counts += f". {count(unjudged, 'row')} could not be judged"
    return f"{counts or 'No rows'}. {_means(comparison)}."


def _means(comparison: Comparison) -> str:
    means = comparison.geometric_means
    if not means:
        return "No times were compared"
    if len(means) == 1:
        return f"Geometric mean of {count(means[0].rows, 'speedup')}: {_ratio(means[0].speedup)}×"
    several_ops = len({mean.op for mean in means}) > 1
    listed = (
        (f"{mean.op} " if several_ops else "")
        + f"{mean.implementation} {_ratio(mean.speedup)}× ({count(mean.rows, 'row')})"
        for mean in means
    )
    return f"Geometric means: {', '.join(listed)}"


def _left_out_notes(comparison: Comparison, with_op: bool) -> tuple[str, ...]:
    names = Counter(
        f"{row.op} {row.implementation}" if with_op else row.implementation
        for row in comparison.left_out
    )
    listed = at_most([f"{name} ({count(rows, 'row')})" for name, rows in names.items()], _LISTED)
    return (f"Left out, and not measured: {', '.join(listed)}.",) if listed else ()
