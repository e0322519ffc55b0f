"""What kbench itself costs: starting, each further row, and memory."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from benchmarks.commands import KBENCH, ROOT, Cost, cost_of, run_on_cpu
from benchmarks.figures import Figure, show
from kbench.model.memory import tensor_bytes
from kbench.model.options import Selection
from kbench.spec.load import load_cases

_SHIPPED = ROOT / "cases/skip_layernorm.yaml"
_REPEATS = 7
_FEW, _MANY = 10, 100  # cases, of two rows each
_KERNELS = "def reference(x):\n    return x * 2\n\n\ndef added(x):\n    return x + x\n"
_CASES = """
reference: double.py:reference
candidates: {{added: double.py:added}}
cases:
  - name: vec
    sweep: {{n: {sizes}}}
    inputs: {{x: {{shape: [n], dtype: float32, dist: normal}}}}
    outputs: {{out: {{shape: [n], dtype: float32}}}}
"""


def _small_op(folder: Path, cases: int) -> Path:
    (folder / "double.py").write_text(_KERNELS)
    file = folder / f"double{cases}.yaml"
    file.write_text(_CASES.format(sizes=list(range(4096, 4096 + cases))))
    return file


def _start_up(folder: Path) -> Iterator[Figure]:
    one = _small_op(folder, 1)
    run_on_cpu(one)  # caches the ceilings
    commands: dict[str, tuple[Callable[[], Cost], float]] = {
        "`kbench --help`": (lambda: cost_of(*KBENCH, "--help"), 0.25),
        "`kbench list` of skip-layernorm": (lambda: cost_of(*KBENCH, "list", _SHIPPED), 0.5),
        "`kbench validate` of it": (lambda: cost_of(*KBENCH, "validate", _SHIPPED), 0.5),
        "one small case and candidate, start to table": (lambda: run_on_cpu(one)[1], 3),
    }
    for what, (command, limit) in commands.items():
        ratios = [
            command().seconds / cost_of(sys.executable, "-c", "import torch").seconds
            for _ in range(_REPEATS)
        ]
        yield Figure(f"{what}, beside `import torch`", median(ratios), "×", at_most=limit)


def _outside_sampling(file: Path) -> tuple[float, Cost]:
    run, cost = run_on_cpu(file)
    return cost.seconds - sum(float(row.labels["sampling_s"]) for row in run.results), cost


def _rows(folder: Path) -> Iterator[Figure]:
    (few_s, few), (many_s, many) = (_outside_sampling(_small_op(folder, n)) for n in (_FEW, _MANY))
    each_s = (many_s - few_s) / (2 * (_MANY - _FEW))
    yield Figure("each further small row, outside its sampling", each_s, " s", at_most=0.15)
    yield Figure("200 rows beside 20: time", many.seconds / few.seconds, "×", at_most=11)
    growth = many.all_processes_bytes / few.all_processes_bytes
    yield Figure("200 rows beside 20: peak memory", growth, "×", at_most=1.1)


def _memory() -> Iterator[Figure]:
    sizes = {case.name: tensor_bytes(case) or 0 for case in load_cases([_SHIPPED], Selection())}
    by_size = sorted(filter(sizes.get, sizes), key=sizes.__getitem__)
    least, most = (run_on_cpu(_SHIPPED, "--case", by_size[i])[1] for i in (0, -1))
    extra = most.largest_process_bytes - least.largest_process_bytes
    what = "peak memory of skip-layernorm's largest case above its smallest's, beside its tensors"
    yield Figure(what, extra / sizes[by_size[-1]], "×", at_most=5)


def _figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        yield from _start_up(Path(name))
        yield from _rows(Path(name))
    yield from _memory()


if __name__ == "__main__":
    show(_figures())
