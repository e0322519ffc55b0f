"""What a call of `kbench.bench` costs, and whether its speedup is that of `kbench run`."""

import math
import runpy
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

import kbench
from benchmarks.commands import run_on_cpu
from benchmarks.figures import Figure, show
from kbench.model.rows import Row

_REPEATS = 9
_SHAPE = 64, 512  # The candidate takes on the order of 100 µs on this.
_KERNELS = """
import torch

def reference(x, y):
    return (x + y).relu() * y

def fused(x, y):
    return torch.add(x, y).relu_().mul_(y)
"""
_CASES = f"""
reference: k.py:reference
candidates: {{fused: k.py:fused}}
cases:
  - name: short
    inputs:
      x: &tensor {{shape: {list(_SHAPE)}, dtype: float32, dist: normal}}
      y: *tensor
"""


def _speedup(rows: list[Row]) -> float:
    """A row that other processes disturbed has no speedup, and is left out."""
    return statistics.median([row.speedup for row in rows if row.speedup] or [math.nan])


def _figures(folder: Path) -> Iterator[Figure]:
    (folder / "k.py").write_text(_KERNELS)
    (folder / "c.yaml").write_text(_CASES)
    functions, args = (
        runpy.run_path(str(folder / "k.py")),
        (torch.randn(_SHAPE), torch.randn(_SHAPE)),
    )
    seconds, own, commands = [], [], []
    for _ in range(1 + _REPEATS):
        began = time.perf_counter()
        run = kbench.bench(functions["fused"], args, reference=functions["reference"])
        seconds.append(time.perf_counter() - began)
        own.append(run.results[1])
        commands.append(run_on_cpu(folder / "c.yaml")[0].results[1])
    pairs = [(a.speedup_interval, b.speedup_interval) for a, b in zip(own, commands, strict=True)]
    overlapping = sum(a[0] <= b[1] and b[0] <= a[1] for a, b in pairs if a and b)
    times = [row.time_ns for row in own if row.time_ns]
    yield Figure("the candidate's time", statistics.median(times) / 1e3, " µs")
    yield Figure("the first call", seconds[0], " s")
    yield Figure("a later call, median", statistics.median(seconds[1:]), " s")
    yield Figure("a later call, longest", max(seconds[1:]), " s", at_most=1.5)
    yield Figure("speedup from `bench`, median", _speedup(own), "×")
    yield Figure("speedup from `run`, median", _speedup(commands), "×")
    yield Figure(
        "pairs whose intervals overlap", overlapping, f" of {len(pairs)}", at_least=_REPEATS
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        show(_figures(Path(folder)))


if __name__ == "__main__":
    main()
