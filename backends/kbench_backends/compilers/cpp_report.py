"""The report of one kernel in a C++ source."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from kbench.model.outcome import KernelReport
from kbench_backends.compilers import amdgcn, cpp, cubin, diagnostics, hipcc, nvrtc, sass
from kbench_backends.compilers.occupancy_report import with_occupancy
from kbench_backends.compilers.problems import CompileProblem
from kbench_backends.compilers.targets import is_amd


@cache
def module(source: cpp.SourceCode, architecture: str) -> cpp.Module:
    build = hipcc.build if is_amd(architecture) else nvrtc.build
    return build(source, architecture)


@cache
def report(source: cpp.SourceCode, name: str, architecture: str) -> KernelReport:
    """Report on the kernel with this symbol or name expression, without dynamic shared memory."""
    built = module(source, architecture)
    symbol = built.symbols.get(name, name)
    if is_amd(architecture):
        symbols = amdgcn.kernel_symbols(built.assembly)
    else:
        symbols = re.findall(r"Compiling entry function '(.+?)'", built.log)
    _require(symbol, symbols)
    names = {each: each for each in symbols} | {each: text for text, each in built.symbols.items()}
    bare = KernelReport(
        name,
        architecture,
        built.toolchain,
        binary=built.binary,
        note=built.note,
        warnings=diagnostics.warnings(built.log, symbol, names),
    )
    if is_amd(architecture):
        return amdgcn.with_assembly(bare, built.assembly, symbol)
    return cubin.with_disassembly(
        sass.with_ptxas_log(bare, built.log, symbol), built.binary, symbol
    )


def _require(symbol: str, kernels: list[str]) -> None:
    if symbol not in kernels:
        raise CompileProblem(
            f"the source has no kernel {symbol!r}; it has {', '.join(kernels) or 'none'}. "
            'Declare it extern "C", or list it in name_expressions'
        )


def launched(
    static: KernelReport, grid: Sequence[int], block: Sequence[int], dynamic_bytes: int
) -> KernelReport:
    shared = None if static.shared_bytes is None else static.shared_bytes + int(dynamic_bytes)
    return with_occupancy(
        replace(static, grid=_padded(grid), block=_padded(block), shared_bytes=shared)
    )


def _padded(sizes: Sequence[int]) -> tuple[int, ...]:
    return (*map(int, sizes), 1, 1)[:3]
