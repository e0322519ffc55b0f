"""What the compiler makes of the shipped Triton SDPA for an H100. No kernel runs.

It uses whichever Triton is importable, with the ptxas that this Triton bundles.
"""

import json
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.commands import KBENCH, ROOT, cost_of
from benchmarks.figures import Figure, show
from benchmarks.wgmma_races import races
from kbench.model.options import Selection
from kbench.spec.load import load_cases

_CASES = str(ROOT / "cases/sdpa.yaml")
_WIDEST_HEAD = 128
_KERNELBENCH = "kernelbench-l1-p97[dtype=bfloat16]"
_SERIALISED = re.compile(r"\bC75(1\d|20)\b|wgmma.* serialized")

Kernel = Mapping[str, Any]  # as `kbench compile --json --out` gives it


def faults(kernel: Kernel, out: Path) -> dict[str, object]:
    """Each kind of fault, with its evidence. That is empty or 0 if the kernel is free of it."""
    return {
        "spill": "unknown" if kernel.get("spill_bytes") is None else kernel["spill_bytes"],
        "have serialised wgmma": list(filter(_SERIALISED.search, kernel.get("warnings", ()))),
        "touch a running wgmma's registers": races((out / kernel["listing"]).read_text()),
    }


def _narrow_16_bit_cases() -> list[str]:
    return [
        case.name
        for case in load_cases([_CASES], Selection())
        if all(
            tensor.dtype.size == 2 and tensor.shape[-1] <= _WIDEST_HEAD
            for tensor in case.inputs
            if tensor.name != "mask"
        )
    ]


def _compile(cases: Sequence[str], out: Path) -> dict[str, list[Kernel]]:
    chosen = (f"--case={case}" for case in cases)
    cost_of(*KBENCH, "compile", _CASES, *chosen, "--impl=triton", "--target=sm_90", "--out", out)
    rows = json.loads((out / "compile.json").read_text())["results"]
    return {row["case"]: row["kernels"] for row in rows}


def _figures(label: str, launches: Mapping[str, list[Kernel]], out: Path) -> Iterator[Figure]:
    kernels = {k["listing"]: (case, k) for case, own in launches.items() for k in own}.values()
    found = [(f"{case}, {kernel['name']}", faults(kernel, out)) for case, kernel in kernels]
    yield Figure(f"{label}: cases", len(launches), "")
    yield Figure(f"{label}: cases that launch a kernel", sum(map(bool, launches.values())), "")
    yield Figure(f"{label}: distinct kernels", len(found), "", at_least=1)
    for kind in found[0][1] if found else ():
        faulty = [f"{name}: {own[kind]}" for name, own in found if own[kind]]
        yield Figure(f"{label}: kernels that {kind}", len(faulty), "", at_most=0)
        sys.stderr.writelines(f"{line}\n" for line in faulty)


def main() -> None:
    groups = {
        f"16 bits, heads up to {_WIDEST_HEAD}": _narrow_16_bit_cases(),
        "KernelBench's, bfloat16": [_KERNELBENCH],
    }
    with tempfile.TemporaryDirectory() as out:
        launches = _compile([case for cases in groups.values() for case in cases], Path(out))
        toolchains = {kernel["toolchain"] for own in launches.values() for kernel in own}
        print(f"Compiler output for sm_90 from {', '.join(toolchains)}. No kernel ran.\n")
        show(
            figure
            for label, cases in groups.items()
            for figure in _figures(label, {case: launches[case] for case in cases}, Path(out))
        )


if __name__ == "__main__":
    main()
