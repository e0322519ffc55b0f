"""How long `kbench history` takes over a year of nightly runs. The target is under 10 s.

The runs are synthetic: one real run's index is copied with made-up times, dates and commits, and
with one step and one slow drift planted, which the command has to find.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.commands import KBENCH

_KERNEL = "def reference(x):\n    return x + 1\n"
_CASES = """
reference: kernel.py:reference
candidates: {again: kernel.py:reference}
cases:
  - {name: vec, inputs: {x: {shape: [64], dtype: float32}}, outputs: {out: {dtype: float32}}}
"""


def _kbench(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [*KBENCH, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def _real_index(folder: Path) -> Any:
    (folder / "kernel.py").write_text(_KERNEL)
    (folder / "op.yaml").write_text(_CASES)
    done = _kbench("run", folder / "op.yaml", "--backend", "cpu", "--out", folder / "seed")
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return json.loads((folder / "seed/run.json").read_bytes())


def _write_nights(index: Any, folder: Path, runs: int, rows: int) -> None:
    noise = random.Random(0)
    template = index["results"][-1]
    for night in range(runs):
        planted = {0: 1.25 if night > runs // 2 else 1.0, 1: 1.25 ** (night / runs)}
        index["results"] = []
        for row in range(rows):
            time_ns = 1e5 * planted.get(row, 1.0) * noise.lognormvariate(0, 0.015)
            own = {
                "case": f"case{row}",
                "position": row,
                "workload_digest": f"sha256:{row:064x}",
                "warnings": [],
                "median_ns": time_ns,
                "interval_ns": [0.99 * time_ns, 1.01 * time_ns],
            }
            index["results"].append(template | own)
        index["commit"] = noise.randbytes(20).hex()
        index["started_at"] = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(night)).isoformat()
        (folder / str(night)).mkdir(parents=True)
        (folder / str(night) / "run.json").write_text(json.dumps(index))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=365)
    parser.add_argument("--rows", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        nights = Path(name, "nights")
        _write_nights(_real_index(Path(name)), nights, options.runs, options.rows)
        began = time.perf_counter()
        done = _kbench("history", nights)
        seconds = time.perf_counter() - began
    lines = [line.split() for line in done.stdout.splitlines()]
    regressed = sorted(words[0] for words in lines if words and words[-1] == "regressed")
    print(f"{options.runs} runs of {options.rows} rows: {seconds:.1f} s; regressed: {regressed}")
    if regressed != ["case0", "case1"] or seconds >= 10:
        sys.exit(f"missed: wanted case0 and case1, in under 10 s\n{done.stderr}")


if __name__ == "__main__":
    main()
