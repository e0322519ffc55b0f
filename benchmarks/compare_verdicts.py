"""How often `kbench compare` is right about real commits of a CPU kernel of about 1 ms.

For equal code and for 5% more work, quiet and beside a bursty load, it counts the verdicts of
the command, and those of timing the same two commits one after the other. The targets, for each
condition: at most 2 in 40 comparisons of equal code report a change; 5% more work is slower in at
least 36 in 40, and never faster; no comparison takes 15 s.

Each comparison is the whole command. The baseline times each commit in a fresh process of its
own, and calls a change at p < 0.05 (Mann-Whitney) beyond the same 3% threshold.
"""

import argparse
import contextlib
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from scipy.stats import mannwhitneyu

from benchmarks.commands import KBENCH, git
from benchmarks.load import bursty_load

_ELEMENTS = 16384  # they stay in the cache, so that the time follows the number of passes
_BASELINE_SAMPLES = 200
_LIMIT = 1.03
_KERNEL = """import torch


def reference(x):
    # {comment}
    out = torch.empty_like(x)
    for _ in range({passes}):
        torch.sin(x, out=out)
    return out
"""
_CASES = f"""
reference: kernel.py:reference
cases:
  - name: vec
    inputs: {{x: {{shape: [{_ELEMENTS}], dtype: float32, dist: normal, seed: 1}}}}
    outputs: {{out: {{dtype: float32}}}}
"""
_FORK = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Finding:
    verdict: str
    speedup: float
    seconds: float


def _make_commits(folder: Path) -> int:
    """Tags `base`, `equal` and `more`. Returns the passes that take about 1 ms."""
    x, out = torch.randn(_ELEMENTS), torch.empty(_ELEMENTS)
    pass_ns = statistics.median(_time(lambda: torch.sin(x, out=out), 1000))
    passes = 20 * max(1, round(1e6 / pass_ns / 20))
    git(folder, "init", "--quiet")
    (folder / "sine.yaml").write_text(_CASES)
    for tag, count in (("base", passes), ("equal", passes), ("more", passes * 21 // 20)):
        (folder / "kernel.py").write_text(_KERNEL.format(comment=tag, passes=count))
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", "--message", tag)
        git(folder, "tag", tag)
    return passes


def _time(call: Callable[[], object], count: int) -> list[int]:
    samples = []
    for _ in range(count):
        began = time.perf_counter_ns()
        call()
        samples.append(time.perf_counter_ns() - began)
    return samples


def _interleaved(folder: Path, head: str) -> Finding:
    command = [*KBENCH, "compare", "base", head, "--backend=cpu", "--json"]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    [row] = json.loads(done.stdout)["results"]
    return Finding(row["verdict"], row["speedup"], time.perf_counter() - began)


def _time_source(source: str) -> list[int]:
    names: dict[str, Any] = {}
    exec(source, names)
    x = torch.randn(_ELEMENTS)
    return _time(lambda: names["reference"](x), 20 + _BASELINE_SAMPLES)[20:]


def _one_after_the_other(folder: Path, head: str) -> Finding:
    began, samples = time.perf_counter(), []
    for tag in ("base", head):
        with _FORK.Pool(1) as fresh:
            samples.append(fresh.apply(_time_source, [git(folder, "show", f"{tag}:kernel.py")]))
    speedup = statistics.median(samples[0]) / statistics.median(samples[1])
    verdict = "same"
    if mannwhitneyu(*samples).pvalue < 0.05 and not 1 / _LIMIT <= speedup <= _LIMIT:
        verdict = "faster" if speedup > 1 else "slower"
    return Finding(verdict, speedup, time.perf_counter() - began)


def _print_row(labels: tuple[str, ...], findings: list[Finding]) -> None:
    counts = Counter(finding.verdict for finding in findings)
    speedups = [finding.speedup for finding in findings]
    seconds = [finding.seconds for finding in findings]
    cells = (
        *labels,
        *(str(counts[verdict]) for verdict in ("slower", "faster", "same", "inconclusive")),
        f"{min(speedups):.3f} to {max(speedups):.3f}",
        f"{statistics.median(seconds):.1f}, {max(seconds):.1f}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)


def _meets_targets(head: str, findings: list[Finding]) -> bool:
    counts = Counter(finding.verdict for finding in findings)
    if max(finding.seconds for finding in findings) >= 15:
        return False
    if head == "equal":
        return 40 * (counts["slower"] + counts["faster"]) <= 2 * len(findings)
    return 40 * counts["slower"] >= 36 * len(findings) and not counts["faster"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=40, help="for each line of the table")
    parser.add_argument("--only", choices=["quiet", "loaded"])
    options = parser.parse_args()
    torch.set_num_threads(1)  # as the command does, and so that forking is safe
    missed = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"{_make_commits(folder)} passes over {_ELEMENTS} elements\n")
        print(
            "| Machine | Head | Design | slower | faster | same | inconclusive | Speedups ", end=""
        )
        print("| Seconds (median, most) |\n" + "|---" * 9 + "|")
        for machine in [options.only] if options.only else ["quiet", "loaded"]:
            with bursty_load() if machine == "loaded" else contextlib.nullcontext():
                for head, label in (("equal", "equal code"), ("more", "5% more work")):
                    ours, theirs = [], []
                    for _ in range(options.comparisons):
                        ours.append(_interleaved(folder, head))
                        theirs.append(_one_after_the_other(folder, head))
                    _print_row((machine, label, "kbench compare"), ours)
                    _print_row((machine, label, "one after the other"), theirs)
                    if not _meets_targets(head, ours):
                        missed.append(f"{label}, {machine}")
    if missed:
        sys.exit(f"missed a target on: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
