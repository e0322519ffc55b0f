"""Liger-Kernel's training kernels, unchanged: checked, refused once a fault is planted, and timed.

With no GPU they run in Triton's interpreter, and so get no time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.commands import KBENCH
from benchmarks.figures import Figure, show

_OPS = Path(__file__).with_name("liger_ops")
_RELEASE = "0.8.7"  # The faults were written for this one.
# Each changes only a backward: the file, the text to replace, and what replaces it.
_FAULTS = {
    "rms_norm": ("ops/rms_norm.py", "-(1 / n_cols) *", "-(1 / BLOCK_SIZE) *"),
    "swiglu": (
        "ops/swiglu.py",
        "silu_a * (1 - sig_a) + sig_a",
        "silu_a * (1 - sig_a) + 0.95 * sig_a",
    ),
    "cross_entropy": (
        "ops/cross_entropy.py",
        "element_mul_kernel[(n_rows,)]",
        "element_mul_kernel[(n_rows - 1,)]",
    ),
}


def _rows(site: Path, *arguments: str | Path) -> list[dict[str, Any]]:
    path = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
    command = [*KBENCH, *arguments, "--json"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return [row for row in json.loads(done.stdout)["results"] if row["implementation"] == "liger"]


def _figures(site: Path, faulty: Path) -> Iterator[Figure]:
    shutil.copytree(site / "liger_kernel", faulty / "liger_kernel")
    for op, (name, old, new) in _FAULTS.items():
        file = faulty / "liger_kernel" / name
        if old not in (text := file.read_text(encoding="utf-8")):
            sys.exit(f"{name} has no `{old}` to plant a fault in; install release {_RELEASE}")
        file.write_text(text.replace(old, new), encoding="utf-8")
        arguments = "check", _OPS / f"{op}.yaml", "--preset", "smoke"
        right, wrong = _rows(site, *arguments), _rows(faulty, *arguments)
        checked = sum(row["status"] == "checked" for row in right)
        yield Figure(f"{op}: rows checked", checked, f" of {len(right)}", at_least=len(right))
        training = [row for row in wrong if "mode=forward" not in row["case"]]
        refused = sum(
            row["status"] == "incorrect_numerical" and "grad_" in row["reason"] for row in training
        )
        of = f" of {len(training)}"
        yield Figure(f"{op}: faulty backwards refused", refused, of, at_least=len(training))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help=f"where liger-kernel {_RELEASE} is installed")
    parser.add_argument("--time", action="store_true", help="also time a model's sizes, on a GPU")
    asked = parser.parse_args()
    site = asked.site.resolve()
    found = list(metadata.distributions(name="liger-kernel", path=[str(site)]))
    print(f"liger-kernel {found[0].version if found else 'of an unknown release'}\n", flush=True)
    if asked.time:
        command = [*KBENCH, "run", str(_OPS), "--preset", "model"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    with tempfile.TemporaryDirectory() as faulty:
        show(_figures(site, Path(faulty)))


if __name__ == "__main__":
    main()
