"""The shipped OpenCL kernels on the CPU, and how long the shipped files take to run."""

import math
from collections.abc import Iterator
from statistics import geometric_mean

from benchmarks.commands import KBENCH, cost_of, run_on_cpu
from benchmarks.figures import Figure, show
from kbench.model.rows import Row, Run


def _timed(run: Run, implementation: str) -> dict[str, Row]:
    rows = (row for row in run.results if row.implementation == implementation)
    return {row.case: row for row in rows if row.status == "passed"}


def _speedups(run: Run, implementation: str) -> dict[str, float]:
    """A row that other processes disturbed has no speedup, which is not a speedup of 0."""
    return {name: row.speedup or math.nan for name, row in _timed(run, implementation).items()}


def _skip_layernorm() -> Iterator[Figure]:
    run, cost = run_on_cpu("cases/skip_layernorm.yaml")
    yield Figure("all of `cases/skip_layernorm.yaml`: time", cost.seconds, " s", at_most=360)
    yield Figure("the same: peak memory", cost.all_processes_bytes / 1e9, " GB", at_most=6)
    ours, inductor = _speedups(run, "opencl"), _speedups(run, "inductor")
    what = "skip-layernorm, 4096×768 float32, beside eager"
    yield Figure(what, ours["skip-layernorm-f32-4096x768"], "×", at_least=1.3)
    model = {row.case for row in run.results if row.preset == "model"}
    tall = [name for name in model if "decode" not in name]
    what = f"its {len(tall)} model cases of 4,096 rows, geometric mean, beside"
    yield Figure(f"{what} eager", geometric_mean(ours[n] for n in tall), "×", at_least=1.5)
    ratio = geometric_mean(ours[name] / inductor[name] for name in tall)
    yield Figure(f"{what} inductor", ratio, "×", at_least=1.2)


def _skip_layernorm_backward() -> Iterator[Figure]:
    run, _ = run_on_cpu("skip_layernorm_backward", "--case", "*f32-4096x768", "--impl", "opencl")
    ours = _speedups(run, "opencl")
    what = "skip-layernorm's backward, 4096×768 float32, beside eager"
    yield Figure(what, ours["f32-4096x768"], "×", at_least=1.3)
    yield Figure("the same, with no residual", ours["output-only-f32-4096x768"], "×", at_least=1.3)


def _moving(op: str, ceiling: str) -> Iterator[Figure]:
    run, _ = run_on_cpu(op, "--preset", "model", "--impl", "opencl")
    worst = min(_speedups(run, "opencl").values(), key=lambda s: 0 if math.isnan(s) else s)
    yield Figure(f"{op}, worst model case, beside eager", worst, "×", at_least=1)
    cost_of(*KBENCH, "doctor", "--backend", "cpu")  # measures the ceilings afresh
    run, _ = run_on_cpu(op, "--case", "past-the-cache", "--impl", "opencl")
    assert run.ceilings
    slowest = min(row.bytes_per_s or 0 for row in _timed(run, "opencl").values())
    share = 100 * slowest / run.ceilings.bytes_per_s[ceiling]
    yield Figure(f"{op}, worst case past the cache, beside a {ceiling}", share, "%", at_least=80)


def _figures() -> Iterator[Figure]:
    _, cost = run_on_cpu("cases", "--preset", "smoke")
    yield Figure("`kbench run cases/ --preset smoke`", cost.seconds, " s", at_most=240)
    yield from _skip_layernorm()
    yield from _skip_layernorm_backward()
    yield from _moving("repeat_interleave", "fill")
    yield from _moving("tile_reverse", "copy")


if __name__ == "__main__":
    show(_figures())
