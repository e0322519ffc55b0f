"""Measures the timer's error, the spread between processes, and the shipped kernels' speed.

Exits 0 if every figure was measured, whether or not it met its target; 1 if one is missing; and 3
if there is no such device. `--backend cpu` only rehearses the script.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.commands import ROOT
from benchmarks.gpu import findings
from benchmarks.gpu.findings import Finding
from benchmarks.gpu.plan import GPU, PROFILER, REHEARSAL, Experiment, Plan
from benchmarks.gpu.runs import Runner
from kbench.model.case import Case
from kbench.model.options import Selection
from kbench.model.rows import Run
from kbench.spec.load import load_cases

_SECONDS = 455.0  # with the time to stop a run and print, under 8 minutes
_REHEARSED = "NOT A GPU MEASUREMENT: this is a rehearsal on the CPU, and no target applies."
_VERDICTS = {True: "met", False: "MISSED", None: "INCOMPLETE"}


@dataclass(frozen=True)
class Section:
    title: str
    columns: tuple[str, ...]
    lines: Sequence[Finding]


def cases_of(experiment: Experiment) -> Sequence[Case]:
    selection = Selection(cases=experiment.cases, impls=experiment.candidates)
    return load_cases([str(ROOT / experiment.file)], selection)


def _timers(plan: Plan, runner: Runner, run: Run) -> Iterator[Section]:
    cases = cases_of(plan.timer)
    peers = runner.peers(plan.spinner, [findings.point(case) for case in cases])
    yield Section(
        "Timer error in µs, less each timer's empty bracket. Target: within 1% or 1 µs,\n"
        f"and no worse than {' or '.join(plan.rivals)}.",
        ("kernel", "Python first", "kbench", *plan.rivals, PROFILER),
        [findings.timer_error(plan, case, run, peers) for case in cases],
    )
    if plan.on_gpu:  # The cpu backend has no such timer.
        by_kernels = runner.run(plan.kernel_timer)
        yield Section(
            "Error of --timer kernels in µs.\nTarget: within 1% or 0.5 µs of torch's profiler.",
            ("kernel", "Python first", "kbench", PROFILER, "samples", "dropped"),
            [findings.kernel_timer_error(plan, case, by_kernels, peers) for case in cases],
        )


def _spread(plan: Plan, runner: Runner) -> Section:
    repeated = plan.repeated
    runs = [runner.run(repeated, f"{repeated.name}-{n + 1}") for n in range(plan.processes)]
    names = dict.fromkeys(("reference", *repeated.implementations))
    return Section(
        f"Spread of medians over fresh processes, on {repeated.cases[0]}.\nTarget: 1%.",
        ("implementation", "processes", "median", "range"),
        [findings.spread(name, runs) for name in names],
    )


def _kernels(plan: Plan, runner: Runner) -> Section:
    lines: list[Finding] = []
    for experiment in plan.kernels:
        lines += findings.targets(experiment, cases_of(experiment), runner.run(experiment))
    return Section(
        "Shipped kernels, on their worst row. The targets were set for an H100.",
        ("cases", "kernel", "rows", "speed", "target"),
        lines,
    )


def _render(section: Section, *, judged: bool) -> Iterator[str]:
    table = [(*section.columns, "")]
    table += [
        (*line.cells, _VERDICTS[line.met] if judged or line.met is None else "")
        for line in section.lines
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield f"\n{section.title}"
    for cells in table:
        yield ("  " + "  ".join(map(str.ljust, cells, widths))).rstrip()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    here = "rocm" if Path("/dev/kfd").exists() and not Path("/dev/nvidiactl").exists() else "cuda"
    folder = ROOT / f"kbench-runs/gpu-bench-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    parser.add_argument("--backend", choices=("cuda", "rocm", "cpu"), default=here)
    parser.add_argument("--out", type=Path, default=folder, help="a new folder for the runs")
    parser.add_argument("--seconds", type=float, default=_SECONDS, help="stop after this long")
    options = parser.parse_args()
    if options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        parser.error(f"{options.out} is in use; name a new or empty folder")
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    return options


def main() -> int:
    options = _options()
    plan = REHEARSAL if options.backend == "cpu" else GPU
    options.out.mkdir(parents=True, exist_ok=True)
    runner = Runner(options.backend, options.out.resolve(), options.seconds)
    if (first := runner.run(plan.timer)) is None:
        why = "out of time" if runner.out_of_time else runner.log(plan.timer.name).read_text()
        print(f"nothing was measured: {why.strip()}", file=sys.stderr)
        return 1 if runner.out_of_time else 3
    sections = [*_timers(plan, runner, first), _spread(plan, runner), _kernels(plan, runner)]

    device = first.environment.device
    stack = {"torch": first.environment.torch, **device.libraries, "driver": device.driver}
    lines = [] if plan.on_gpu else [_REHEARSED]
    lines += [
        f"{device.product}, backend {options.backend}, protocol cold",
        ", ".join(f"{name} {version}" for name, version in stack.items() if version),
    ]
    lines += [line for section in sections for line in _render(section, judged=plan.on_gpu)]
    lines.append(f"\nStored runs and their logs: {runner.folder}")
    if runner.out_of_time:
        lines.append(f"Stopped after {options.seconds:g} s. Raise --seconds to measure the rest.")
    (runner.folder / "summary.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print("\n".join(lines))
    return int(any(line.met is None for section in sections for line in section.lines))


if __name__ == "__main__":
    sys.exit(main())
