"""`check --sanitize` for CUDA, with stand-ins for the GPU and for compute-sanitizer."""

import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from kbench.drive.run.sanitize.compute_sanitizer import ComputeSanitizer
from kbench.drive.run.sanitize.describe import describe
from kbench.plugins import Device, DeviceInfo
from kbench_backends.languages.cupy import CupyLanguage
from tests.backends import mocks
from tests.sanitize import standins
from tests.sanitize.mutants import CUDA, write_mutants
from tests.support import backends, kbench, rows
from tests.toy import by_name, write_op

WORKING = f'exec {shlex.join([sys.executable, standins.__file__])} "$@"'
KERNELS = """
    from tests.sanitize.standins import report

    STRAY = "Invalid __global__ read of size 4 bytes", "    at twice+0x70 in double.py:7"

    def reference(x):
        report("memcheck", *STRAY)
        return x * 2

    def exact(x, out):
        if "STANDIN_TOOL" in os.environ:
            assert os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] == "1"
            assert "PYTORCH_ALLOC_CONF" not in os.environ
            assert all(each.untyped_storage().nbytes() == each.nbytes for each in (x, out))
        out.copy_(x + x)

    def races(x):
        report(
            "racecheck",
            "Error: Race reported between Write access at twice+0x90 in double.py:7",
            "    and Read access at twice+0x100 in double.py:10 [508 hazards]",
        )
        return x
"""


@pytest.fixture
def sanitize(tmp_path):
    def run(*names, script=WORKING, backend="nvidia"):
        env = backends(
            tmp_path, nvidia="tests.sanitize.standins:Nvidia", amd="tests.sanitize.standins:Amd"
        )
        (folder := tmp_path / "toolkit/bin").mkdir(parents=True)
        if script:
            (folder / "compute-sanitizer").write_text(f"#!/bin/sh\n{script}\n")
            (folder / "compute-sanitizer").chmod(0o755)
        env |= {"PATH": str(tmp_path), "CUDA_HOME": str(folder.parent)}
        env |= {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
        file = write_op(tmp_path, KERNELS, names, (64,))
        return kbench("check", file, "--backend", backend, "--sanitize", "--json", env=env)

    return run


def test_both_tools_run_on_exact_buffers_and_a_race_explains_a_wrong_answer(sanitize):
    done = sanitize("exact", "races")
    found = by_name(rows(done))
    assert done.returncode == 1
    assert (found["exact"]["status"], found["exact"]["reason"]) == (
        "checked",
        "compute-sanitizer found nothing with memcheck, or with racecheck",
    )
    assert found["races"]["status"] == "policy_violation"
    assert found["races"]["reason"].splitlines()[:2] == [
        "twice at double.py:7 and double.py:10: read-write data race in shared memory, "
        "says compute-sanitizer with racecheck",
        "double.py:7: return x * 2",
    ]
    assert "with no sanitizer it is incorrect_numerical" in found["races"]["reason"]


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ({"script": None}, "cuda-sanitizer-api"),
        ({"backend": "amd"}, "no tool for the amd backend"),
        ({"script": "echo no injection library; exit 13"}, "no injection library"),
    ],
    ids=["missing", "none-exists", "does-not-start"],
)
def test_with_no_working_tool_the_exit_code_is_3(sanitize, how, said):
    done = sanitize("good", **how)
    assert (done.returncode, done.stdout) == (3, "")
    assert said in done.stderr


def read(*lines):
    return ComputeSanitizer().read("".join(f"========= {line}\n" for line in lines))


@pytest.mark.parametrize(
    ("sites", "where"),
    [
        (["at scale+0xec0 in k.py:43"], "scale at k.py:43"),
        (["at 0xda0 in /a b/k.py:175:ns::scale(int)"], "ns::scale(int) at /a b/k.py:175"),
        ([f"at scale+0xec0 in {Path.cwd()}/k.cu:43"], "scale at k.cu:43"),
        (["at 0x17b0 in ns::scale(float *)"], "ns::scale(float *) (no line is known)"),
        (["at void ns::scale<float>(T1 *)+0x70"], "void ns::scale<float>(T1 *) (no line is known)"),
        (["at scale+0x10 in /tmp/tmpx/0a1b.cubin.cu:4"], "scale at line 4 of its source"),
        (
            ["at load()+0xb0 in k.cuh:9", "    Device Frame: scale()+0x30 in k.cu:44"],
            "scale() at k.cuh:9 and k.cu:44",
        ),
        (
            ["at 0xb0 in k.cuh:9:load()", "Device Frame:k.cu:44:scale() [0x30]"],
            "scale() at k.cuh:9 and k.cu:44",
        ),
    ],
)
def test_each_releases_way_to_give_a_line_is_read(sites, where):
    nearest = "and is 1 bytes after the nearest allocation at 0x7f0000 of size 1,024 bytes"
    body = (f"    {line}" for line in (sites[0], nearest, *sites[1:]))
    log = read("Invalid __global__ write of size 4 bytes", *body, "", "ERROR SUMMARY: 1 error")
    assert describe(log.faults, "it", []).splitlines() == [
        f"{where}: invalid __global__ write of size 4 bytes, says it",
        nearest,
    ]


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ["ERROR SUMMARY: 2 errors"],
        ["Error: Device not supported.", "ERROR SUMMARY: 0 errors"],
        ["Internal Sanitizer Error: it didn't track the launch", "ERROR SUMMARY: 0 errors"],
        ["Warning: Results might be incorrect", "RACECHECK SUMMARY: 0 hazards displayed"],
    ],
)
def test_a_log_that_is_not_plainly_clean_is_no_pass(lines):
    assert read("COMPUTE-SANITIZER", *lines).trouble


def test_cupy_compiles_with_line_numbers_under_a_sanitizer(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy := mocks.cupy(14))
    cupy.cuda.compiler = SimpleNamespace(_compile_module_with_cache=lambda *a, **k: (a, k))
    CupyLanguage(Device(0, DeviceInfo(vendor="", product="", architecture=""))).enter_sanitizer()
    build = cupy.cuda.compiler._compile_module_with_cache
    assert build("text", ("-DN",), arch="90") == (("text", ("-DN", "-lineinfo")), {"arch": "90"})
    assert build("text", ("-lineinfo",), "90") == (("text", ("-lineinfo",), "90"), {})


def test_the_mutants_of_the_gpu_tests_compile(tmp_path):
    file = write_mutants(tmp_path, CUDA, "cuda_kernel.py:run@cupy")
    done = kbench("compile", file, "--target", "sm_90", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    built = {row["implementation"] for row in rows(done) if row["kernels"]}
    assert built == {"shipped", *CUDA}
