"""Rows and readings, turned into figures and verdicts. Nothing here runs anything."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.gpu.plan import PROFILER, Experiment, Plan, Target
from kbench.model.case import Case
from kbench.model.memory import tensor_bytes
from kbench.model.rows import Row, Run
from kbench.text import duration

_TIMER_SHARE, _TIMER_FLOOR_NS = 0.01, 1e3
_KERNEL_FLOOR_NS = 500
_SPREAD = 0.01
_ABSENT = "-"


@dataclass(frozen=True)
class Finding:
    """A line of the table."""

    cells: tuple[str, ...]
    met: bool | None  # None where something that it needs was not measured


def point(case: Case) -> str:
    """How peers.py names a spinning case."""
    return f"{case.point['python']}:{case.point['spin']}"


def timer_error(
    plan: Plan, case: Case, run: Run, peers: Mapping[str, Mapping[str, float]]
) -> Finding:
    """Each timer's reading, less its own empty bracket and the true time."""
    spin_ns, python_ns = case.point["spin"], case.point["python"]
    true_ns = spin_ns if plan.on_gpu else spin_ns + python_ns  # a CPU's kernel is the host
    errors = {name: read[point(case)] - read["empty"] - true_ns for name, read in peers.items()}
    if (row := _timed(run, plan.spinner).get(case.name)) and row.median_ns and run.ceilings:
        errors["kbench"] = row.median_ns - run.ceilings.bracket_ns - true_ns
    met = None
    if errors.keys() >= {"kbench", *plan.rivals}:
        # A difference that the timers cannot resolve is a tie.
        best = min(abs(errors[name]) for name in plan.rivals) + run.environment.device.resolution_ns
        met = abs(errors["kbench"]) <= min(best, max(_TIMER_SHARE * true_ns, _TIMER_FLOOR_NS))
    shown = (
        f"{errors[name] / 1e3:+.2f}" if name in errors else _ABSENT
        for name in ("kbench", *plan.rivals, PROFILER)
    )
    return Finding((duration(spin_ns), duration(python_ns) if python_ns else "none", *shown), met)


def kernel_timer_error(
    plan: Plan, case: Case, run: Run | None, peers: Mapping[str, Mapping[str, float]]
) -> Finding:
    """A kernel also takes time to begin and end, so the profiler's own figure is the true one."""
    spin_ns, python_ns = case.point["spin"], case.point["python"]
    row = _timed(run, plan.spinner).get(case.name)
    ours, theirs = row and row.median_ns, peers.get(PROFILER, {}).get(point(case))
    met = None
    if ours and theirs:
        met = abs(ours - theirs) <= max(_TIMER_SHARE * theirs, _KERNEL_FLOOR_NS)
    errors = (f"{(time - spin_ns) / 1e3:+.2f}" if time else _ABSENT for time in (ours, theirs))
    counts = (str(row.sample_count), str(row.dropped_samples)) if row else (_ABSENT, _ABSENT)
    python = duration(python_ns) if python_ns else "none"
    return Finding((duration(spin_ns), python, *errors, *counts), met)


def spread(implementation: str, runs: Sequence[Run | None]) -> Finding:
    """From the least median to the greatest, as a share of the middle one."""
    rows = [row for run in runs for row in _timed(run, implementation).values()]
    medians = [row.median_ns for row in rows if row.median_ns]
    count = f"{len(medians)} of {len(runs)}"
    if not medians:
        return Finding((implementation, count, _ABSENT, _ABSENT), None)
    share = (max(medians) - min(medians)) / median(medians)
    cells = (implementation, count, duration(median(medians)), f"{share:.2%}")
    return Finding(cells, share <= _SPREAD if len(medians) == len(runs) else None)


def targets(experiment: Experiment, cases: Sequence[Case], run: Run | None) -> Iterator[Finding]:
    for target in experiment.targets:
        names = [case.name for case in cases if (tensor_bytes(case) or 0) >= target.from_bytes]
        for implementation in experiment.implementations:
            found = _ratios(target, implementation, run) if run else {}
            ratios = [found[name] for name in names if name in found]
            worst = f"{min(ratios):.2f}×" if ratios else _ABSENT
            count = f"{len(ratios)} of {len(names)}"
            goal = _goal(target, names, run)
            met = min(ratios) >= target.at_least if ratios and len(ratios) == len(names) else None
            yield Finding((target.label, implementation, count, worst, goal), met)


def _ratios(target: Target, implementation: str, run: Run) -> dict[str, float]:
    rows = _timed(run, implementation)
    if target.is_bandwidth:
        ceiling = run.ceilings.bytes_per_s.get(target.beside) if run.ceilings else None
        return {name: (row.bytes_per_s or 0) / ceiling for name, row in rows.items() if ceiling}
    # Each speedup is from turns with the reference, so drift between two rows cancels.
    return {
        name: row.speedup / other
        for name, row in rows.items()
        if row.speedup and (other := _speedup_to_beat(target, name, run))
    }


def _speedup_to_beat(target: Target, case: str, run: Run) -> float | None:
    """None if a rival failed or was never reached, since it might have been the fastest."""
    speedups = []
    for rival in target.implementations:
        if case in _skipped(run, rival):
            continue
        row = _timed(run, rival).get(case)
        speedup = row and (1.0 if rival == "reference" else row.speedup)
        if not speedup:
            return None
        speedups.append(speedup)
    return max(speedups, default=None)


def _goal(target: Target, cases: Sequence[str], run: Run | None) -> str:
    pace = target.beside
    if target.also_beside:
        pace = f"the faster of {' and '.join(target.implementations)}"
    for rival in target.implementations:
        if count := len(_skipped(run, rival).intersection(cases)):
            pace += f"; {rival} skipped {count} of {len(cases)}"
    return f"{target.at_least:.2f}× {pace}"


def _skipped(run: Run | None, implementation: str) -> set[str]:
    rows = run.results if run else ()
    return {r.case for r in rows if r.implementation == implementation and r.status == "skipped"}


def _timed(run: Run | None, implementation: str) -> dict[str, Row]:
    rows = run.results if run else ()
    return {r.case: r for r in rows if r.implementation == implementation and r.status == "passed"}
