"""`check --sanitize` on OpenCL kernels, under the real Oclgrind."""

import pytest

from kbench import MachineError, check
from kbench.drive.run.sanitize.oclgrind import Oclgrind
from tests.sanitize.mutants import OPENCL, write_mutants
from tests.support import kbench, need_program, rows
from tests.toy import by_name, write_op

# The optimiser turns the rotation into an intrinsic that Oclgrind lacks.
ROUNDS_UP = '''
    import pyopencl as cl

    SOURCE = """
    kernel void twice(global const float *x, global float *out, uint n) {
        const uint i = get_global_id(0);
        volatile uint turned = (n << 5) | (n >> 27);
        volatile float value = x[i];
        if (i < n) out[i] = 2 * value;
    }"""

    def rounds_up(queue, x, out):
        kernel = cl.Kernel(cl.Program(queue.context, SOURCE).build(), "twice")
        kernel(queue, (-(-x.size // 8) * 8,), (8,), x.data, out.data, cl.cltypes.uint(x.size))
        if cl.Context([queue.device]):  # Each new context would empty Oclgrind's own log.
            queue.finish()

    def on_the_host(queue, x, out):
        out.set(2 * x.get())
'''


def test_a_race_and_a_stray_read_are_refused_with_their_lines(tmp_path):
    need_program("oclgrind")
    file = write_mutants(tmp_path, OPENCL, "opencl_kernel.py:run@opencl")
    assert kbench("check", file, "--backend", "cpu").returncode == 0
    hiding = {"OCLGRIND_LOG": str(tmp_path / "elsewhere"), "OCLGRIND_QUICK": "1"}
    done = kbench("check", file, "--backend", "cpu", "--sanitize", "--json", env=hiding)
    found = by_name(rows(done))
    assert done.returncode == 1
    assert (found["shipped"]["status"], found["shipped"]["reason"]) == (
        "checked",
        "Oclgrind found nothing in reverse_staged as a GPU, or in reverse_runs as a CPU",
    )
    for name, kernel, what in (
        ("no_barrier", "reverse_staged", "data race in local memory"),
        ("overread", "reverse_runs", "invalid read of size 16 in global memory"),
    ):
        first, *rest = found[name]["reason"].splitlines()
        assert found[name]["status"] == "policy_violation"
        assert all(words in first for words in (kernel, what, OPENCL[name].place())), first
        assert all(words in "".join(rest) for words in (OPENCL[name].blamed, "--sanitize"))
        assert f"threes {name}: checked" not in done.stderr


def test_a_fault_is_charged_to_its_own_case_and_found_in_a_python_file(tmp_path):
    need_program("oclgrind")
    file = write_op(tmp_path, ROUNDS_UP, ["a: double.py:rounds_up@opencl"], sizes=(61, 64))
    done = kbench("check", file, "--backend", "opencl", "--sanitize", "--json")
    ragged, whole = (row for row in rows(done) if row["implementation"] == "a")
    line = (tmp_path / "double.py").read_text().partition("= x[i]")[0].count("\n") + 1
    assert ragged["reason"].startswith(f"twice at double.py:{line}: invalid read of size 4")
    assert (whole["status"], whole["reason"]) == ("checked", "Oclgrind found nothing in twice")


def test_what_no_sanitizer_saw_is_never_checked(tmp_path):
    need_program("oclgrind")
    candidates = "good", "host: double.py:on_the_host@opencl"
    file = write_op(tmp_path, ROUNDS_UP, candidates, sizes=(64, 1 << 30))
    done = kbench("check", file, "--backend", "cpu", "--sanitize", "--json")
    found = rows(done)
    assert done.returncode == 3 and {row["status"] for row in found} == {"skipped"}
    assert "only on an NVIDIA GPU" in found[1]["reason"]
    assert "launched no kernel" in found[2]["reason"]
    assert all("too large" in row["reason"] and "--set" in row["reason"] for row in found[3:])


def test_a_wrong_kernel_that_no_tool_sees_still_fails(tmp_path):
    file = write_op(tmp_path, "def wrong(x): return x", ["wrong"])
    done = kbench("check", file, "--backend", "cpu", "--sanitize", "--json")
    assert (done.returncode, rows(done)[1]["status"]) == (1, "incorrect_numerical")


def test_the_api_says_how_to_get_a_missing_oclgrind(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MachineError, match="apt install oclgrind"):
        check("tile_reverse", case="loom-64", backend="cpu", sanitize=True)


def test_what_follows_an_instruction_that_oclgrind_cannot_run_is_no_fault():
    log = Oclgrind().read(
        "\nOCLGRIND FATAL ERROR (./src/core/common.cpp:90)\nUnsupported float size: 2 bytes\n"
        "\tKernel: first\n\tEntity: Global(0,0,0) Local(0,0,0) Group(0,0,0)\n\t\n"
        "\nInvalid read of size 4 at global memory address 0x1000000000400\n\tKernel: second\n"
    )
    assert (log.faults, log.trouble) == ((), "Unsupported float size: 2 bytes")
