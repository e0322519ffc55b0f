"""`make bench`: every benchmark that needs no GPU, one at a time. Exits 1 if a target is missed."""

import subprocess
import sys
import time

_BENCHMARKS = (
    "harness_cost",
    "bench_call",
    "large_case",
    "cpu_timer",
    "kernel_timer",
    "cpu_kernels",
    "sdpa_resources",
    "growth",
    "intervals",
    "gpu_series",
    "compare_verdicts",
    "compare_speed",
    "gate",
    "zoo_repeats",
    "self_test_repeats",
)


def main() -> None:
    missed = []
    for name in _BENCHMARKS:
        print(f"\n## python -m benchmarks.{name}\n", flush=True)
        began = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            missed.append(name)
        print(f"\nThat took {time.monotonic() - began:.0f} s.", flush=True)
    if missed:
        sys.exit(f"missed a target in: {', '.join(missed)}")


if __name__ == "__main__":
    main()
