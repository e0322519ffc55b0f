"""Adds occupancy to the report of a launch, where every figure that it needs is known."""

import math
from dataclasses import replace
from functools import partial

from kbench.model.outcome import KernelReport, Occupancy
from kbench_backends.compilers import amdgcn, occupancy, sass
from kbench_backends.compilers.targets import is_amd

_TENSOR_COLUMNS = 512


def with_occupancy(report: KernelReport, tensor_columns: int | None = None) -> KernelReport:
    """`tensor_columns` is the tensor memory that a block allocates, if the compiler tells."""
    threads, registers, shared = (
        math.prod(report.block or (0,)),
        report.registers,
        report.shared_bytes,
    )
    if threads < 1 or registers is None or shared is None:
        return report
    if is_amd(report.target):
        return replace(report, occupancy=_on_amd(report, threads, registers, shared))
    sm = occupancy.SMS.get(report.target.rstrip("af"))
    found = occupancy.on_nvidia(sm, threads, registers, shared, report.barriers) if sm else None
    if found:
        found = replace(found, note=_tensor_memory(found, tensor_columns, report.listing or ""))
    return replace(report, occupancy=found)


def _on_amd(report: KernelReport, threads: int, registers: int, shared: int) -> Occupancy | None:
    cu, asked = occupancy.CUS.get(report.target), amdgcn.allocation(report.listing or "")
    if cu is None or asked is None or report.scalar_registers is None:
        return None
    holding = partial(occupancy.on_amd, cu, threads, wave_size=asked.wave_size, is_wgp=asked.is_wgp)
    used = holding(registers, report.scalar_registers, shared)
    # LLVM asks for unused registers to enforce `waves_per_eu`. It also pads up to a limit that
    # something else sets, and then the registers are not to blame.
    padded = holding(asked.registers, asked.scalar_registers, shared)
    if padded.blocks >= used.blocks:
        return used
    reserved = f"{asked.registers} vector and {asked.scalar_registers} scalar registers"
    return replace(padded, note=f"the compiler reserves {reserved}, to cap the waves per SIMD")


def _tensor_memory(found: Occupancy, columns: int | None, listing: str) -> str | None:
    """A block asks for tensor memory once it is resident, and waits until enough is free."""
    if not columns:
        return "tensor memory is not counted" if sass.uses_tensor_memory(listing) else None
    if (working := _TENSOR_COLUMNS // columns) >= found.blocks:
        return None
    return (
        f"tensor memory is not counted: a block takes {columns} of its {_TENSOR_COLUMNS} columns, "
        f"so only {working} can work at once"
    )
