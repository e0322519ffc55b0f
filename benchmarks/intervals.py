"""Whether intervals hold, and what stored runs can tell, over repeats of one real CPU run.

The run has ten rows. Every case has an identical twin, `same` is a copy of the reference, and
`faster` does 1/1.1 of its work. After some runs comes one in which `faster` was edited to do 25%
more, and one by the first release, for its time. On a shared CPU a real kernel is seldom `stable`,
so that is also judged on runs of a kernel that spins for a fixed time.
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import kbench
from benchmarks import stored_verdicts
from benchmarks.commands import KBENCH, ROOT, cost_of, git
from benchmarks.figures import Figure, show
from benchmarks.gpu.plan import SPIN_CASES
from benchmarks.load import bursty_load
from kbench.model.rows import Row

_FIRST_RELEASE = "e5fd117"
_SLOWED_RUNS, _FIRST_RELEASE_RUNS = 10, 5
_KERNEL = """import torch


def kernel(x):
    for _ in range({passes}):
        out = torch.nn.functional.layer_norm(x, x.shape[-1:])
    return out
"""
_CASES = """
reference: {op}_reference.py:kernel
candidates: {{{candidates}}}
defaults:
  inputs: {{x: {{shape: [{rows}, 512], dtype: float32, dist: normal, seed: twin}}}}
  outputs: {{out: {{dtype: float32}}}}
cases: [{{name: first, vars: {{twin: 1}}}}, {{name: twin, vars: {{twin: 2}}}}]
"""
_SPINS = (
    *(SPIN_CASES, "--reference=benchmarks/gpu/spin_host.py:spin", "--impl=reference"),
    *(f"--case=spin[python=0,spin={ns}]" for ns in (100_000, 1_000_000)),
)
_OPS = {
    "short": (64, {"reference": 1, "same": 1}),
    "long": (256, {"reference": 22, "same": 22, "faster": 20}),
}


def _write(folder: Path, *, slowed: bool = False) -> None:
    for op, (rows, kernels) in _OPS.items():
        named = ", ".join(f"{name}: {op}_{name}.py:kernel" for name in list(kernels)[1:])
        (folder / f"{op}.yaml").write_text(_CASES.format(op=op, rows=rows, candidates=named))
        for name, passes in kernels.items():
            more = slowed and name == "faster"
            source = _KERNEL.format(passes=passes * 5 // 4 if more else passes)
            (folder / f"{op}_{name}.py").write_text(source)


def _install_first_release(target: Path) -> None:
    archive = target.with_suffix(".tar")
    git(ROOT, "archive", "--prefix=release/", f"--output={archive}", _FIRST_RELEASE)
    pip = (sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation")
    subprocess.run([*pip, f"--target={target}", archive], check=True)


def _run(folder: Path, out: Path, release: Path | None = None) -> None:
    environment = os.environ | ({"PYTHONPATH": str(release)} if release else {})
    command = [*KBENCH, "run", *(f"{op}.yaml" for op in _OPS), "--backend=cpu", f"--out={out}"]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    out.with_suffix(".seconds").write_text(str(time.perf_counter() - began))


def _collect(kept: Path, count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, release = Path(name), Path(name) / "release"
        _install_first_release(release)
        for number in range(count):
            _write(folder)
            _run(folder, kept / "unchanged" / f"{number:03}")
            if number < _FIRST_RELEASE_RUNS:
                _run(folder, kept / "first" / f"{number:03}", release)
            if number < _SLOWED_RUNS:
                _write(folder, slowed=True)
                _run(folder, kept / "slowed" / f"{number:03}")
                spins = kept / "spins" / f"{number:03}"
                cost_of(*KBENCH, "run", *_SPINS, "--backend=cpu", f"--out={spins}")


def _percent(what: str, found: Iterable[bool], **target: float) -> Figure:
    """With nothing to count, no target is met."""
    each = list(found)
    return Figure(f"{what}, of {len(each)}", 100 * fmean(each or [0]), "%", **target)


def _holds(interval: tuple[float, float] | None, value: float | None) -> bool:
    return bool(interval and value and interval[0] <= value <= interval[1])


def _half_width(intervals: Iterable[tuple[float, float] | None]) -> float:
    return 100 * median((high - low) / (high + low) for low, high in filter(None, intervals))


def _interval_figures(runs: Sequence[Sequence[Row]]) -> Iterator[Figure]:
    rows = [row for run in runs for row in run]
    alike = [pair for run in runs for pair in itertools.permutations(run, 2) if _are_alike(*pair)]
    repeats = _repeats(runs)
    for what, pairs, least in (("an identical row's", alike, 75), ("a repeat's", repeats, 45)):
        held = (_holds(row.interval_ns, other.time_ns) for row, other in pairs)
        yield _percent(f"an interval holds {what} median", held, at_least=least)
    yield Figure("its median half-width", _half_width(row.interval_ns for row in rows), "%")
    candidates = [row for row in rows if row.implementation != "reference"]
    yield _percent("speedups withheld", (row.speedup is None for row in candidates))
    same, faster = (
        [row.speedup_interval for row in rows if row.implementation == name and row.speedup]
        for name in ("same", "faster")
    )
    yield _percent("an identical candidate's holds 1×", (_holds(i, 1) for i in same), at_least=93)
    yield Figure("its median half-width", _half_width(same), "%")
    yield _percent("a 10% speedup's lies above 1×", (bool(i and i[0] > 1) for i in faster))


def _stable_figures(
    real: Sequence[Sequence[Row]], spins: Sequence[Sequence[Row]], *, is_quiet: bool
) -> Iterator[Figure]:
    """A shared device's rows are never `stable`, so only a quiet machine must have some."""
    for what, runs in (("real kernels'", real), ("spins'", spins)):
        called = (row.stop_reason == "stable" for run in runs for row in run)
        yield _percent(f"{what} rows called `stable`", called)
    agree = [
        _holds((row.time_ns / 1.03, row.time_ns * 1.03), repeat.time_ns)
        for row, repeat in _repeats(real) + _repeats(spins)
        if row.time_ns and row.stop_reason == "stable"
    ]
    if agree or is_quiet:
        yield _percent("a repeat is within 3% of a `stable` row", agree, at_least=90)


def _repeats(runs: Sequence[Sequence[Row]]) -> list[tuple[Row, Row]]:
    return [pair for a, b in itertools.pairwise(runs) for pair in zip(a, b, strict=True)]


def _are_alike(row: Row, other: Row) -> bool:
    return row.op == other.op and (row.implementation == "faster") == (
        other.implementation == "faster"
    )


def _machine_figures(kept: Path) -> Iterator[Figure]:
    unchanged, slowed, spins = (
        sorted((kept / kind).glob("???")) for kind in ("unchanged", "slowed", "spins")
    )
    real, steady = ([kbench.load(path).results for path in paths] for paths in (unchanged, spins))
    yield from _interval_figures(real)
    yield from _stable_figures(real, steady, is_quiet=kept.name == "quiet")
    now, first = (
        median(float(path.read_text()) for path in sorted((kept / kind).glob("*.seconds"))[:count])
        for kind, count in (("unchanged", _FIRST_RELEASE_RUNS), ("first", None))
    )
    yield Figure("time of `kbench run`, beside the first release", now / first, "×", at_most=1.5)
    yield from stored_verdicts.figures(unchanged, slowed, "faster")


def _figures(folder: Path, count: int, only: str | None) -> Iterator[Figure]:
    for machine, load in (("quiet", contextlib.nullcontext), ("loaded", bursty_load)):
        if only not in (None, machine):
            continue
        if not (folder / machine).exists():
            with load():
                _collect(folder / machine, count)
        for figure in _machine_figures(folder / machine):
            yield replace(figure, what=f"{machine}: {figure.what}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=29, help="29 hold 20 series of ten")
    parser.add_argument("--only", choices=["quiet", "loaded"])
    parser.add_argument("--keep", type=Path, help="keep the runs here, or use those that it has")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        show(_figures((options.keep or Path(name)).resolve(), options.runs, options.only))


if __name__ == "__main__":
    main()
