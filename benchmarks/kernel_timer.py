"""`--timer kernels` beside the events on OpenCL, and what recording every row's launches costs."""

import tempfile
from collections.abc import Iterator
from statistics import median

import kbench
from benchmarks.commands import ROOT, run_on_cpu
from benchmarks.figures import Figure, show
from kbench.model.rows import Row

_PAIRS = 9
_KERNEL_NS = 1e6
_TRIAL_STEPS = 1_000_000


def _spin(steps: int, timer: str) -> Row:
    with tempfile.TemporaryDirectory() as out:
        file = ROOT / "benchmarks/opencl_spin/spin.yaml"
        run = kbench.run(file, variables={"steps": steps}, backend="opencl", timer=timer, out=out)
    if not (row := run.results[-1]).median_ns:
        raise SystemExit(f"{row.status}: {row.reason}")
    return row


def _time_ns(row: Row) -> float:
    return row.median_ns or 0.0


def _agreement() -> Iterator[Figure]:
    steps = round(_TRIAL_STEPS * _KERNEL_NS / _time_ns(_spin(_TRIAL_STEPS, "events")))
    pairs = [(_spin(steps, "events"), _spin(steps, "kernels")) for _ in range(_PAIRS)]
    yield Figure("the kernel, by events", median(_time_ns(e) for e, _ in pairs) / 1e6, " ms")
    spans = [100 * (_time_ns(kernels) / _time_ns(events) - 1) for events, kernels in pairs]
    what = f"`--timer kernels` beside the events, median of {_PAIRS} pairs of runs"
    yield Figure(what, median(spans), "%", at_most=3, at_least=-3)
    yield Figure("the same, the pair furthest apart", max(spans, key=abs), "%")
    listed = [
        100 * (sum(each.duration_ns for each in row.launches or ()) / _time_ns(row) - 1)
        for row, _ in pairs
    ]
    what = "the duration in `launches` beside its row's time by events, median"
    yield Figure(what, median(listed), "%", at_most=3, at_least=-3)
    yield Figure("the same, the row furthest apart", max(listed, key=abs), "%")


def _cost() -> Iterator[Figure]:
    run, cost = run_on_cpu("cases", "--preset", "smoke")
    timed = [row for row in run.results if row.median_ns]
    recorded = 100 * sum(row.launches is not None for row in timed) / len(timed)
    yield Figure(f"the smoke preset's {len(timed)} timed rows that have launches", recorded, "%")
    spent_s = sum(float(row.labels["profiling_s"]) for row in timed)
    added = 100 * spent_s / (cost.seconds - spent_s)
    yield Figure(f"what recording them adds to its {cost.seconds:.0f} s", added, "%", at_most=10)


if __name__ == "__main__":
    show(figure for figures in (_agreement(), _cost()) for figure in figures)
