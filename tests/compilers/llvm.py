"""Triton's LLVM as the judge of occupancy on AMD."""

import functools
import math
import re
from dataclasses import dataclass, replace

import pytest

from kbench.model.outcome import KernelReport
from kbench_backends.compilers import amdgcn
from kbench_backends.compilers.occupancy_report import with_occupancy


@dataclass(frozen=True)
class Kernel:
    """A kernel that does nothing but claim these resources."""

    threads: int = 256
    vgprs: int = 1
    agprs: int = 0
    sgprs: int = 1
    lds: int = 0
    features: str = ""
    attributes: str = ""

    @property
    def clobbers(self):
        counts = {"v": self.vgprs, "a": self.agprs, "s": self.sgprs}
        return [f"{kind}{count - 1}" for kind, count in counts.items() if count]


def report_of(target, assembly, name, threads):
    bare = KernelReport(name, target, "LLVM", block=(threads, 1, 1))
    return with_occupancy(amdgcn.with_assembly(bare, assembly, name))


@functools.cache
def compiled(target, kernel):
    # Earlier releases of its LLVM leave out the trap handler's registers.
    triton = pytest.importorskip("triton", minversion="3.9")
    from triton.backends.compiler import GPUTarget

    clobbers = ",".join(f"~{{{register}}}" for register in kernel.clobbers)
    source = f"""
        target triple = "amdgcn-amd-amdhsa"
        @lds = addrspace(3) global [{kernel.lds or 1} x i8] undef
        define amdgpu_kernel void @k() "amdgpu-no-implicitarg-ptr" {kernel.attributes}
            "amdgpu-flat-work-group-size"="{kernel.threads},{kernel.threads}"
            "target-features"="{kernel.features}" {{
          call void asm sideeffect "", "{clobbers}"()
          {"store volatile i8 0, ptr addrspace(3) @lds" if kernel.lds else ""}
          ret void
        }}"""
    backend = triton.compiler.make_backend(GPUTarget("hip", target, 64))
    assembly = backend.make_amdgcn(source, {}, backend.parse_options({"enable_fp_fusion": True}))
    return report_of(target, assembly, "k", kernel.threads)


def printed(report, label="Occupancy"):
    return int(re.search(rf"^; {label}: (\d+)", report.listing, re.MULTILINE)[1])


def verdict(report):
    """Compare our waves per SIMD with the listing's, and fail on a difference with no cause."""
    found = _agreement(report, printed(report))
    has_dynamic_lds = report.shared_bytes > printed(report, "LDSByteSize")
    if found and not has_dynamic_lds:
        return found
    # Ask again about a kernel of the same figures, with all of its LDS in LLVM's sight.
    assert _agreement(report, printed(_twin(report))), (report, printed(report))
    if has_dynamic_lds:
        return found or "dynamic LDS"
    same = _twin(report, lds_step=1)
    return "LDS step" if _agreement(report, printed(same)) is None else "another LLVM"


def _agreement(report, theirs):
    ours = report.occupancy
    if ours.waves_per_simd == theirs:
        return "equal"
    # LLVM counts the waves that registers allow, even those that make up no whole block.
    is_rdna = report.target.startswith("gfx1")
    simds = 2 if is_rdna and "workgroup_processor_mode 0" in report.listing else 4
    waves = math.ceil(math.prod(report.block) / _wave_size(report))
    by_registers = any("registers" in limit for limit in ours.limited_by)
    return "whole blocks" if by_registers and ours.blocks == theirs * simds // waves else None


def _wave_size(report):
    return 32 if "wavefront_size32 1" in report.listing else 64


def _twin(report, lds_step=None):
    # LLVM rounds LDS up to the 512 bytes that RDNA encodes, but the hardware allocates by 1,024.
    step = lds_step or (1024 if report.target.startswith("gfx1") else 1)
    mode = "+cumode," if "workgroup_processor_mode 0" in report.listing else ""
    # LLVM adds a few scalar registers of its own to those that a kernel names.
    added = compiled(report.target, Kernel(sgprs=40)).scalar_registers - 40
    kernel = Kernel(
        threads=math.prod(report.block),
        vgprs=min(report.registers, 256),
        agprs=max(report.registers - 256, 0),
        sgprs=min(max(report.scalar_registers - added, 1), 102),
        lds=math.ceil(report.shared_bytes / step) * step,
    )
    if report.target.startswith("gfx1"):
        kernel = replace(kernel, features=f"{mode}+wavefrontsize{_wave_size(report)}")
    return compiled(report.target, kernel)
