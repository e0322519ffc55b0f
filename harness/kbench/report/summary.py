"""The words of a long sweep's summary, which every format shares."""

from kbench.analysis.summary import Summary
from kbench.report import cells
from kbench.text import count, figure


def heading(summary: Summary) -> str:
    return f"Summary of {summary.op}, against {summary.baseline}"


def speedups(summary: Summary) -> str:
    if summary.implementation == summary.baseline:
        return "; ".join(filter(None, ("the baseline", _others(summary))))
    if summary.geometric_mean is None or summary.worst is None:
        return "; ".join(filter(None, ("no speedups", _others(summary))))
    return (
        f"{figure(summary.geometric_mean)}× geometric mean of {count(summary.averaged, 'row')}; "
        f"worst {cells.speedup(summary.worst)} on {summary.worst.case}"
    )


def failures(summary: Summary) -> str:
    counts = ", ".join(f"{number} {status}" for status, number in summary.failures.items())
    return counts and f"FAILED: {counts}"


def not_averaged(summary: Summary) -> str:
    """The rows that did not fail and are not in the mean, where there is a mean."""
    others = without_speedup(summary) if summary.averaged else ""
    return others and f"not in the mean: {others}"


def without_speedup(summary: Summary) -> str:
    is_baseline = summary.implementation == summary.baseline
    return _others(summary, "passed" if is_baseline else "passed without a speedup")


def _others(summary: Summary, passed: str = "passed") -> str:
    counts = summary.without_speedup.items()
    return ", ".join(f"{n} {passed if status == 'passed' else status}" for status, n in counts)
