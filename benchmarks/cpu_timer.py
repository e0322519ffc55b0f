"""The timer on the CPU: its error on known durations, and how soon it has an answer."""

import time
import timeit
from collections.abc import Iterator
from functools import partial
from statistics import median

import torch
from torch.utils.benchmark import Timer

from benchmarks.commands import run_on_cpu
from benchmarks.figures import Figure, show
from benchmarks.gpu.plan import SPIN_CASES
from benchmarks.gpu.spin_host import spin
from kbench.model.rows import Row
from kbench.text import duration

_REPEATS = 5
_ERROR_LIMITS = {10_000: 5, 100_000: 1, 10_000_000: 1}  # percent, by nanoseconds
_STEADY_NS = 1_000_000


def _spinning(spin_ns: int, protocol: str) -> Row:
    # As the reference it is timed alone, as in any other timer.
    chosen = "--reference", "benchmarks/gpu/spin_host.py:spin", "--impl", "reference"
    case = f"spin[python=0,spin={spin_ns}]"
    run, _ = run_on_cpu(SPIN_CASES, *chosen, "--case", case, "--protocol", protocol)
    return run.results[0]


def _own_error(spin_ns: int) -> float:
    """What Python's call and clock add to the spin, which no timer can leave out."""
    calls = 20_000_000 // spin_ns
    call = partial(spin, torch.empty(1, dtype=torch.int32), spin_ns, 0)
    return 100 * (median(timeit.repeat(call, number=calls)) * 1e9 / calls / spin_ns - 1)


def _autorange_s() -> float:
    names = {"spin": spin, "out": torch.empty(1, dtype=torch.int32)}
    timer = Timer(f"spin(out, {_STEADY_NS}, 0)", globals=names)
    began = time.perf_counter()
    timer.blocked_autorange()
    return time.perf_counter() - began


def _figures() -> Iterator[Figure]:
    for spin_ns, limit in _ERROR_LIMITS.items():
        times = [_spinning(spin_ns, "batch").median_ns or 0 for _ in range(_REPEATS)]
        errors = [100 * abs(time_ns / spin_ns - 1) for time_ns in times]
        what = f"error on a spin of {duration(spin_ns)} under `batch`"
        yield Figure(f"{what}, median of {_REPEATS} runs", median(errors), "%", at_most=limit)
        yield Figure("the same, the worst run", max(errors), "%", at_most=limit)
        yield Figure("the same function in a warm `timeit` loop", _own_error(spin_ns), "%")
    rows = [_spinning(_STEADY_NS, "hot") for _ in range(_REPEATS)]
    # A run that never got within 1% has not answered at all.
    ours = [float(r.labels["sampling_s"] if r.stop_reason == "stable" else "inf") for r in rows]
    ratio = median(ours) / median(_autorange_s() for _ in range(_REPEATS))
    what = "time to a median within 1% of a 1 ms kernel under `hot`, beside `blocked_autorange`"
    yield Figure(what, ratio, "×", at_most=1)


if __name__ == "__main__":
    show(_figures())
