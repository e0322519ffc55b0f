"""Occupancy on AMD, judged by the figure that LLVM prints under each kernel."""

import random
from collections import Counter

import pytest

from kbench.model.compiling import TARGETS
from kbench_backends.compilers import cpp, cpp_report, occupancy
from tests.compilers import llvm
from tests.compilers.llvm import Kernel
from tests.support import need_program

RDNA_MODES = ("", "+cumode", "+wavefrontsize64", "+cumode,+wavefrontsize64")


def steps(target):
    """One resource at a time, on both sides of the steps in which it could be allocated."""
    is_rdna = target.startswith("gfx1")
    yield from (Kernel(vgprs=n + more) for n in range(56, 256, 8) for more in (0, 1))
    yield from (Kernel(sgprs=n) for n in range(72, 103, 10 if is_rdna else 1))
    yield from (Kernel(128, lds=n + more) for n in range(4096, 14336, 512) for more in (0, 1))
    yield from (Kernel(threads) for threads in (1, 33, 65, *range(64, 1025, 64)))
    if not is_rdna:
        yield from (Kernel(vgprs=61, agprs=n) for n in (1, 8, 9, 64, 65, 104, 105, 192, 193, 256))


def mixtures(target, count):
    draw, is_rdna = random.Random(target), target.startswith("gfx1")
    for _ in range(count):
        threads = draw.choice((32, 64, 128, 192, 256, 320, 512, 768, 1024))
        most = 256 if threads <= 256 else 60  # A larger block would not fit at all.
        yield Kernel(
            threads,
            vgprs=draw.randint(1, most),
            agprs=0 if is_rdna else draw.choice((0, draw.randint(1, most))),
            sgprs=draw.randint(1, 100),
            lds=draw.choice((0, int(2 ** draw.uniform(10, 16)))),
            features=draw.choice(RDNA_MODES) if is_rdna else "",
        )


@pytest.mark.parametrize("target", occupancy.CUS)
def test_waves_are_those_of_tritons_llvm(target):
    if target in TARGETS:
        kernels = [*steps(target), *mixtures(target, 50)]
    else:
        kernels = [Kernel(vgprs=n) for n in (65, 81, 97, 121, 169, 241)]
        kernels += [*(Kernel(128, lds=n) for n in (10_241, 11_264)), *mixtures(target, 10)]
    reports = [llvm.compiled(target, kernel) for kernel in kernels]
    verdicts = Counter(map(llvm.verdict, reports))
    print(target, dict(verdicts))
    # LLVM pads registers up to its own figure, which would bring one of ours that is too high down.
    assert not any(report.occupancy.note for report in reports)
    assert verdicts.keys() <= {"equal", "whole blocks", "LDS step"}
    assert verdicts["equal"] > 0.6 * len(reports)
    assert len({report.occupancy.waves_per_simd for report in reports}) >= 5


def test_waves_are_those_of_hipcc():
    need_program("hipcc")
    kernels = [*list(steps("gfx90a"))[::3], *mixtures("gfx90a", 30)]
    source = cpp.SourceCode("".join(hip(f"k{n}", kernel) for n, kernel in enumerate(kernels)))
    verdicts = Counter()
    for n, kernel in enumerate(kernels):
        static = cpp_report.report(source, f"k{n}", "gfx90a")
        report = cpp_report.launched(static, (1,), (kernel.threads,), 0)
        assert report.registers >= kernel.vgprs + kernel.agprs and report.shared_bytes == kernel.lds
        verdicts[verdict := llvm.verdict(report)] += 1
        if verdict == "another LLVM":
            # LLVM 15 leaves out the trap handler's registers, and where LDS or the block's size
            # is the limit, it does not divide a CU's waves among the SIMDs.
            assert report.occupancy.waves_per_simd < llvm.printed(report)
    print(static.toolchain, dict(verdicts))
    assert verdicts["equal"] > 0.5 * len(kernels)


def hip(name, kernel):
    clobbers = ", ".join(f'"{register}"' for register in kernel.clobbers)
    lds = f"__shared__ volatile char lds[{kernel.lds}]; lds[i] = 0;" if kernel.lds else ""
    return f"""
        extern "C" __global__ __attribute__((amdgpu_flat_work_group_size({kernel.threads},
            {kernel.threads}))) void {name}(int i) {{ asm volatile("" ::: {clobbers}); {lds} }}"""


@pytest.mark.parametrize(
    ("target", "kernel", "unit", "blocks", "limited_by"),
    [
        ("gfx942", Kernel(vgprs=100, agprs=100), "CU", 2, ("registers",)),
        ("gfx942", Kernel(sgprs=100), "CU", 6, ("scalar_registers",)),
        ("gfx942", Kernel(lds=20_000), "CU", 3, ("shared_memory",)),
        ("gfx942", Kernel(768), "CU", 2, ("warps",)),
        ("gfx942", Kernel(128), "CU", 16, ("barriers", "warps")),
        ("gfx1100", Kernel(lds=65536), "WGP", 2, ("shared_memory",)),
        ("gfx1100", Kernel(lds=65536, features="+cumode"), "CU", 1, ("shared_memory",)),
    ],
)
def test_the_resource_that_was_claimed_is_the_limit(target, kernel, unit, blocks, limited_by):
    found = llvm.compiled(target, kernel).occupancy
    assert (found.unit, found.blocks, found.limited_by) == (unit, blocks, limited_by)
    assert found.note is None


def test_registers_that_enforce_waves_per_eu_count():
    report = llvm.compiled("gfx942", Kernel(attributes='"amdgpu-waves-per-eu"="2,2"'))
    assert report.registers < 8 and report.occupancy.waves_per_simd == llvm.printed(report) == 2
    assert "the compiler reserves" in report.occupancy.note
