"""Runs NVIDIA's binary utilities on a compiled module."""

import hashlib
import tempfile
from dataclasses import replace

from kbench.model.outcome import KernelReport
from kbench_backends.compilers import cache, sass, tools
from kbench_backends.compilers.problems import CannotReport


def with_disassembly(report: KernelReport, cubin: bytes, symbol: str) -> KernelReport:
    try:
        listing = sass.section(_output("nvdisasm", "-c", cubin), symbol)
    except CannotReport as problem:
        return replace(report, note=f"no listing or instruction counts: {problem}")
    return report if listing is None else sass.with_listing(report, listing)


def with_resources(report: KernelReport, cubin: bytes, symbol: str) -> KernelReport:
    try:
        return sass.with_resource_usage(report, _output("cuobjdump", "-res-usage", cubin), symbol)
    except CannotReport as problem:
        return replace(report, note=f"no registers or spills: {problem}")


def _output(name: str, flag: str, cubin: bytes) -> str:
    program = tools.cuda_program(name)
    if program is None:
        raise CannotReport(f"{name} is missing. It comes with Triton: pip install triton")

    def compute() -> str:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(cubin)
            file.flush()
            result = tools.run([program, flag, file.name])
        if result.returncode:
            raise CannotReport(f"{name} failed: {result.stderr.strip()}")
        return result.stdout

    return cache.cached((cache.stamp(program), flag, hashlib.sha256(cubin).digest()), compute)
