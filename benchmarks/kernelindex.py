"""Puts kbench's exports through KernelIndex's own import-submission.ts.

CHECKOUT is a clone of github.com/SamMausberg/KernelIndex with its packages installed, and `node`
must be 24 or later. The figures in docs/records.md are from its commit e6c5a71. Each problem set
whose clone is named gives an export too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import KBENCH, ROOT
from benchmarks.definitions import own_solution
from benchmarks.figures import Figure, show

_OPS = ("skip_layernorm", "skip_layernorm_backward", "sdpa", "repeat_interleave", "tile_reverse")
_SCRIPT = "apps/web/scripts/import-submission.ts"
_SMALL = ("batch_size=4", "in_features=64", "out_features=64", "height=8", "width=8")
_DEFINITION = "flashinfer_trace/definitions/rmsnorm/rmsnorm_h128.json"
_MIXED_CASES = """\
reference: mixed.py:reference
candidates: {wrong: mixed.py:wrong}
cases:
  - name: "Ünïcode: 🙂 <b>"
    vars: {rows: 6}
    sweep: {width: [8, 33]}
    attrs: {alpha: 1 / width, times: 3, flip: true, mode: floor, axes: [0, 1]}
    mutates: [Steps]
    inputs:
      x: {shape: [rows * 2, "ceilDiv(width, 2)"], dtype: bfloat16, dist: normal}
      scale: {shape: [], dtype: float32, data: [1.5]}
      Steps: {shape: [rows], dtype: int64, dist: randint, max: 9}
    outputs:
      out: {dtype: bfloat16, tolerance: {atol: 0.1, rtol: 0.02}}
      total: {shape: [], dtype: float32}
"""
_MIXED_KERNELS = """\
def reference(x, scale, Steps, alpha, times, flip, mode, axes):
    Steps.div_(times, rounding_mode=mode)
    return (x.flip(axes) if flip else x) * alpha, x.float().sum() * scale

def wrong(x, scale):
    return x, scale
"""


def _stored_runs(folder: Path, sets: argparse.Namespace) -> Iterator[tuple[str, Path]]:
    def command(*words: str | Path) -> None:
        done = subprocess.run(words, cwd=project, capture_output=True, text=True)
        if done.returncode > 1:  # one case has a wrong kernel on purpose
            sys.exit(done.stderr)

    def run(name: str, *arguments: str | Path) -> Path:
        command(*KBENCH, "run", *arguments, "--out", folder / name)
        return folder / name

    (project := folder / "project").mkdir()
    for op in _OPS:
        yield op, run(op, op, "--preset", "smoke")
    command(*KBENCH, "new", "scale_add")
    (project / "mixed.yaml").write_text(_MIXED_CASES, encoding="utf-8")
    (project / "mixed.py").write_text(_MIXED_KERNELS)
    # A clean commit with a remote, so that the exports have an install recipe.
    git = "git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"
    command(*git, "init")
    command(*git, "remote", "add", "origin", "git@example.invalid:team/kernels.git")
    command(*git, "add", "--all")
    command(*git, "commit", "--message", "Add two ops")
    yield "the scaffold of `kbench new`", run("scaffold", "scale_add.yaml", "--preset", "smoke")
    yield "scalars, expressions and several outputs", run("mixed", "mixed.yaml")
    yield "the stored run of format 1", ROOT / "tests/records/format1"
    if sets.kernelbench:
        (project / "same.py").write_text("ModelNew = Model\n")
        level = sets.kernelbench.resolve() / "KernelBench/level2"
        words: list[str | Path] = [
            "--case",
            "1_*",
            "--case",
            "33_*",
            "--case",
            "66_*",
            "--candidate",
            "same.py",
        ]
        words += [word for size in _SMALL for word in ("--set", size)]
        yield "KernelBench", run("kernelbench", level, *words)
    if sets.flashinfer:
        definition = sets.flashinfer.resolve() / _DEFINITION
        words = ["--set", "batch_size=8,64", "--candidate", own_solution(definition, project)]
        yield "flashinfer-bench", run("flashinfer", definition, *words)
    if sets.sol:
        examples = sets.sol.resolve() / "examples"
        words = ["--case", "*linear_backward*", "--case", "*rope*=1,*", "--case", "*Olmo*=1,*"]
        yield "SOL-ExecBench", run("sol", examples, "--candidates", examples, *words)


def _figures(given: argparse.Namespace, folder: Path) -> Iterator[Figure]:
    checkout, database = given.checkout, given.database
    submit = ["node", str(checkout / _SCRIPT), *(["--publish"] if database else [])]
    environment = os.environ | {"DATABASE_URL": database or ""}
    for what, run in _stored_runs(folder, given):
        bundles = {folder / "bundle.yaml": ["--license", "MIT"], folder / "bundle.json": []}
        accepted = 0
        for bundle, options in bundles.items():
            export = [*KBENCH, "export", str(run), "--out", str(bundle), *options]
            subprocess.run(export, check=True, capture_output=True)
            done = subprocess.run([*submit, str(bundle)], env=environment, capture_output=True)
            accepted += done.returncode == 0
            if done.returncode:
                sys.stderr.buffer.write(done.stdout + done.stderr)
        yield Figure(what, accepted, " of 2 bundles", at_least=len(bundles))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernelindex", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--database", metavar="URL", help="also publish, to this scratch database")
    for name in ("--kernelbench", "--flashinfer", "--sol"):
        parser.add_argument(name, type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    if not (options.checkout / _SCRIPT).is_file():
        parser.error(f"{options.checkout} has no {_SCRIPT}")
    with tempfile.TemporaryDirectory() as folder:
        show(_figures(options, Path(folder)))


if __name__ == "__main__":
    main()
