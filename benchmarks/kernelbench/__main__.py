"""Runs KernelBench's problems, scaled down, with `Model` as their solution and with wrong ones.

CHECKOUT is a clone of github.com/ScalingIntelligence/KernelBench. The figures in
docs/kernelbench.md are from its commit 423217d. The reason for each problem that does not pass is
printed to standard error.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import kbench
from benchmarks.commands import KBENCH, Cost, cost_of
from benchmarks.figures import Figure, show
from benchmarks.kernelbench import their_rule
from benchmarks.kernelbench.sizes import LEVELS, scaling
from kbench.model.case import REFERENCE
from kbench.model.options import Selection
from kbench.model.rows import Row
from kbench.spec.load import load_cases

_SOLUTION = """\
class ModelNew(Model):
    def forward(self, *inputs):
        return {}
"""
_WRONG = {
    "zeros": "torch.zeros_like(super().forward(*inputs))",
    "input": "inputs[0].clone()",
    "scaled": "1.05 * super().forward(*inputs)",
}
_CRASHES = ("Traceback (most recent call last)", "the process crashed", "the process exited")


def _run(level: Path, solutions: Sequence[Path], out: Path) -> tuple[Sequence[Row], Cost]:
    words = [
        word for name, value in scaling(level).items() for word in ("--set", f"{name}={value}")
    ]
    words += [word for solution in solutions for word in ("--candidate", str(solution))]
    words += ["--backend", "cpu", "--budget", "0.1"]
    cost = cost_of(*KBENCH, "run", level, *words, "--out", out, exit_codes=(0, 1))
    return kbench.load(out).results, cost


def _own_solutions(levels: Sequence[Path], folder: Path, passing: set[str]) -> Iterator[Figure]:
    (same := folder / "same.py").write_text("ModelNew = Model\n")
    runs = [_run(level, [same], folder / f"{level.name}-same") for level in levels]
    rows = [row for found, _ in runs for row in found if row.implementation != REFERENCE]
    passing |= {row.op for row in rows if row.status == "passed"}
    reasons = {row.op: f"{row.status}: {row.reason}" for row in rows if row.op not in passing}
    for problem, reason in reasons.items():
        print(f"{problem}: {reason.splitlines()[0]}", file=sys.stderr)
    crashes = sum(any(sign in reason for sign in _CRASHES) for reason in reasons.values())
    yield Figure("`Model` as its own solution", len(passing), f" of {len(rows)}", at_least=190)
    yield Figure("crashes of kbench among the rest", crashes, "", at_most=0)
    yield Figure("time", sum(cost.seconds for _, cost in runs) / 60, " min", at_most=30)
    memory = max(cost.all_processes_bytes for _, cost in runs)
    yield Figure("memory, all processes together", memory / 1e9, " GB", at_most=8)


def _wrong_solutions(
    checkout: Path, levels: Sequence[Path], folder: Path, passing: set[str]
) -> Iterator[Figure]:
    files = [folder / f"{name}.py" for name in _WRONG]
    for file in files:
        file.write_text(_SOLUTION.format(_WRONG[file.stem]))
    rows = [row for level in levels for row in _run(level, files, folder / level.name)[0]]
    cases = [
        case
        for level in levels
        for case in load_cases(
            [level], Selection(variables=scaling(level), candidates=tuple(map(str, files)))
        )
        if case.op in passing
    ]
    for number, name in enumerate(_WRONG):
        ours = [r.op for r in rows if r.implementation == name and r.op in passing and r.time_ns]
        theirs = [c.op for c in cases if their_rule.passes(checkout, c.candidates[number])]
        print(f"{name}: kbench times {ours}; KernelBench passes {theirs}", file=sys.stderr)
        yield Figure(f"{name}: timed by kbench", len(ours), f" of {len(passing)}", at_most=0)
        yield Figure(f"{name}: passed by KernelBench's rule", len(theirs), f" of {len(passing)}")


def _figures(checkout: Path, folder: Path) -> Iterator[Figure]:
    levels = [checkout / "KernelBench" / level for level in LEVELS]
    passing: set[str] = set()
    yield from _own_solutions(levels, folder, passing)
    yield from _wrong_solutions(checkout, levels, folder, passing)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernelbench", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="store the runs in this folder")
    options = parser.parse_args()
    if not (options.checkout / "KernelBench" / LEVELS[0]).is_dir():
        parser.error(f"{options.checkout} has no KernelBench/{LEVELS[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)).resolve()).mkdir(exist_ok=True)
        show(_figures(options.checkout.resolve(), folder))


if __name__ == "__main__":
    main()
