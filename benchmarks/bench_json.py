"""Loads every bench.json under CHECKOUT, draws its small inputs, and gives each refusal's reason.

CHECKOUT is a clone of github.com/Michael-RDev/xrGPU, whose kernels/_provenance/upstream holds the
files of Hugging Face's webgpu-kernels, or any other folder of such files.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.figures import Figure, show
from kbench.engine.inputs.generate import generate
from kbench.errors import InputError
from kbench.model.case import Case
from kbench.model.options import Selection
from kbench.spec.lint import validate_cases

# The clone also has files of its own by that name.
_PUBLISHED = "kernels/_provenance/upstream"
_SMALL = 1 << 20  # An input with at most this many elements is drawn.
_ANY_OP = "def reference(**given):\n    raise NotImplementedError\n"  # It is read, and never run.


def _draw_small_inputs(cases: Sequence[Case]) -> int:
    small = {repr(spec): spec for case in cases for spec in case.inputs if spec.numel <= _SMALL}
    for spec in small.values():
        generate(spec)
    return len(small)


def _figures(files: Sequence[Path], reference: Path) -> Iterator[Figure]:
    """Anything but a refusal with a reason is a fault, and ends the run with its traceback."""
    loaded = cases = drawn = 0
    for file in files:
        try:
            found = validate_cases([file], Selection(reference=f"{reference}:reference"))
        except InputError as refusal:
            print(f"Refused: {refusal}\n")
        else:
            loaded += 1
            cases += len(found)
            drawn += _draw_small_inputs(found)
    what = f"files that load: {loaded} of {len(files)}, with {cases:,} cases"
    yield Figure(f"{what} and {drawn:,} inputs drawn", 100 * loaded / len(files), "%", at_least=95)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.bench_json", description=__doc__)
    parser.add_argument("checkout", type=Path)
    checkout = parser.parse_args().checkout
    root = checkout / _PUBLISHED if (checkout / _PUBLISHED).is_dir() else checkout
    if not (files := sorted(root.rglob("bench.json"))):
        parser.error(f"{root} has no bench.json")
    with tempfile.TemporaryDirectory() as folder:
        (reference := Path(folder) / "any_op.py").write_text(_ANY_OP)
        show(list(_figures(files, reference)))  # The refusals come before the table.


if __name__ == "__main__":
    main()
