"""The workaround that renames the processor inside PoCL 3."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from kbench_backends import pocl

POCL_3 = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO"
AVX2, AVX512 = {"sse2", "avx2"}, {"sse2", "avx2", "avx512f"}


def called(name, processor="x86_64"):
    return f"OpenCL 3.0 PoCL HSTR: pthread-{processor}-unknown-linux-gnu-{name}"


@pytest.mark.parametrize(
    ("platform", "device", "features", "right"),
    [
        (POCL_3, called("generic"), AVX512, "skylake-avx512"),
        (POCL_3, called("znver3"), AVX512, "skylake-avx512"),
        (POCL_3, called("goldmont"), AVX2, "haswell"),
        (POCL_3, called("znver3"), AVX2, None),
        (POCL_3, called("goldmont"), {"sse2"}, None),
        (POCL_3, called("skylake-avx512"), AVX512, None),
        (POCL_3, called("generic", "aarch64"), AVX512, None),
        (POCL_3.replace("PoCL 3.0", "PoCL 4.0"), called("generic"), AVX512, None),
        ("OpenCL 3.0 CUDA 13.0", called("generic"), AVX512, None),
    ],
)
def test_only_pocl_3s_known_mistakes_are_mended(platform, device, features, right):
    names = pocl.misnaming(platform, device, features)
    assert (names and names[1]) == right


@pytest.mark.parametrize(("name", "touched"), [("haswell", False), ("generic", True)])
def test_its_memory_is_touched_only_where_the_name_is_wrong(name, touched, monkeypatch):
    read = []
    monkeypatch.setattr(pocl, "_fields_naming", lambda *where: read.append(where) or [])
    platform = SimpleNamespace(version=POCL_3)
    pocl.mend_processor_name(SimpleNamespace(platform=platform, version=called(name), int_ptr=8))
    assert bool(read) == touched


RENAMES = """
import pyopencl as cl
from kbench_backends import pocl

device = next(p for p in cl.get_platforms() if "PoCL 3." in p.version).get_devices()[0]
name = device.version.partition("-gnu-")[2]
before = pocl._fields_naming(name.encode(), device.int_ptr)
pocl._replace_name(device.int_ptr, name, "x86-64")
assert len(before) == 1 and pocl._fields_naming(b"x86-64", device.int_ptr) == before
"""


def test_the_real_library_keeps_the_name_that_it_reports_in_one_field():
    done = subprocess.run([sys.executable, "-c", RENAMES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
