"""Prints how many wrong and honest kernels each check refuses, and every mistake of kbench's."""

import argparse
import importlib
import pkgutil
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatch

from benchmarks.figures import Figure, show
from benchmarks.gate.judges import JUDGES, Verdict, verdicts
from benchmarks.gate.problem import Problem

# The rule was shaped on the first. The second was written afterwards, without sight of the rule.
HALVES = ("fitted", "unseen")


def problems_of(half: str) -> list[Problem]:
    package = importlib.import_module(f"benchmarks.gate.{half}")
    names = (f"{package.__name__}.{each.name}" for each in pkgutil.iter_modules(package.__path__))
    return [problem for name in names for problem in importlib.import_module(name).PROBLEMS]


def _refused(found: Sequence[Verdict], judge: str, *, honest: bool) -> tuple[int, int]:
    chosen = [each.refused[judge] for each in found if each.honest == honest]
    return sum(chosen), len(chosen)


def _print_table(found: dict[str, list[Verdict]], ops: dict[str, int]) -> None:
    print(f"| Half | Kernels refused | {' | '.join(JUDGES)} |\n|---|---|{'---|' * len(JUDGES)}")
    for half, each in found.items():
        for honest in (False, True):
            counts = [_refused(each, judge, honest=honest) for judge in JUDGES]
            cells = " | ".join(f"{some} ({some / max(every, 1):.1%})" for some, every in counts)
            kind = "honest" if honest else "wrong"
            print(f"| {half}, {ops[half]} ops | of {counts[0][1]} {kind} | {cells} |")
    print()


def _print_mistakes(found: Sequence[Verdict]) -> None:
    mistakes = [each for each in found if each.refused["kbench"] == each.honest]
    seeds = Counter(each.kernel for each in mistakes)
    for each in {each.kernel: each for each in mistakes}.values():
        what = f"refused: {each.reason}" if each.honest else "got through"
        print(f"- {each.kernel} ({seeds[each.kernel]} of the seeds) {what}")
    closest = {e.kernel: e for e in sorted(found, key=lambda e: e.allowance_used) if e.honest}
    for each in sorted(closest.values(), key=lambda each: -each.allowance_used)[:5]:
        print(f"- {each.kernel} is honest, and used {each.allowance_used:.0%} of its allowance")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--op", default="*", help="a glob of the problems' names")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    chosen = {
        half: [problem for problem in problems_of(half) if fnmatch(problem.name, options.op)]
        for half in ([options.half] if options.half else HALVES)
    }
    found = {
        half: [
            verdict
            for problem in problems
            for dtype in problem.dtypes
            for seed in range(options.seeds)
            for verdict in verdicts(problem, dtype, seed)
        ]
        for half, problems in chosen.items()
    }
    every = [verdict for each in found.values() for verdict in each]
    _print_table(found, {half: len(problems) for half, problems in chosen.items()})
    _print_mistakes(every)
    caught, wrong = _refused(every, "kbench", honest=False)
    accused, _ = _refused(every, "kbench", honest=True)
    show(
        [
            Figure("wrong kernels refused", 100 * caught / max(wrong, 1), "%", at_least=98),
            Figure("honest kernels refused", accused, "", at_most=0),
        ]
    )


if __name__ == "__main__":
    main()
