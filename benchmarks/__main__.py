"""`make bench`: every benchmark that needs no GPU, one at a time. Exits 1 if a target is missed."""

import subprocess
import sys

_BENCHMARKS = (
    "harness_cost",
    "bench_call",
    "large_case",
    "cpu_timer",
    "kernel_timer",
    "cpu_kernels",
    "sdpa_resources",
    "history_speed",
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
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            missed.append(name)
    if missed:
        sys.exit(f"missed a target in: {', '.join(missed)}")


if __name__ == "__main__":
    main()
