"""The compilers' warnings reach the report of the right kernel, and stay the same when cached."""

import gzip
from pathlib import Path

import pytest

from kbench_backends.compilers import diagnostics
from tests.support import kbench, need_program, rows

USERS = Path(__file__).parent / "users"
MARKUP = "[bold]<b>*mind*"


def test_each_compilers_warnings_are_found_whichever_cache_is_hit(tmp_path):
    need_program("hipcc")
    caches = {"XDG_CACHE_HOME": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path / "triton")}
    candidates = [f"--candidate={USERS}/triton_kernels.py:asks_the_impossible@triton"]
    candidates += [
        f"--candidate={USERS}/warned_kernels.py:{name}@{name}" for name in ("cupy", "opencl")
    ]

    def warnings():
        options = ("--target=sm_90", "--target=gfx90a", "--json")
        result = kbench("compile", USERS / "double.yaml", *candidates, *options, env=caches)
        assert result.returncode == 0, result.stderr
        kernels = (kernel for row in rows(result) for kernel in row["kernels"])
        return {(k["target"], k["name"]): "\n".join(k["warnings"]) for k in kernels}

    cold = warnings()
    assert "register count" in cold["sm_90", "double"]
    assert "failed to meet occupancy target" in cold["gfx90a", "double"]
    for target, file in (("sm_90", "kernel.cu"), ("gfx90a", "kernel.hip")):
        assert f"{file}:3: shift count" in cold[target, "shifts<40>"]
        assert cold[target, "a"].startswith(f"{file}:2: ") and MARKUP in cold[target, "a"]
        assert "\n" not in cold[target, "a"], "the others' warnings are not its own"
    assert "minnctapersm" in cold["sm_90", "crowded"]
    assert cold["opencl", "copy"] == f"kernel.cl:2: {MARKUP}"
    assert not any("/" in text for text in cold.values())

    # Leave Triton its kernels and kbench no log of them, as when another program compiled first.
    entries = (tmp_path / "kbench" / "compile").iterdir()
    logs = [path for path in entries if gzip.decompress(path.read_bytes()).startswith(b"log\n")]
    assert len(logs) == 2
    for path in logs:
        path.unlink()
    assert warnings() == cold


SERIALISED = "(C7515) Potential Performance Loss: wgmma.mma_async instructions are serialized"


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            f"ptxas-blackwell info    : {SERIALISED} in the function 'a' in line 9\n"
            f"ptxas info    : {SERIALISED} in the function 'b'\n"
            "ptxas info    : Used 95 registers, used 1 barriers",
            [f"ptxas: {SERIALISED} in the function 'a' in line 9"],
        ),
        ("ptxas /tmp/tmpx1.ptx, line 5; warning : Demoting", ["ptxas: Demoting"]),
        ("/tmp/comgr-1f/input/CompileSource:3:9: warning: unused", ["CompileSource:3: unused"]),
        ('"/tmp/OCL12T3.cl", line 4: warning: unused', ["kernel.cl:4: unused"]),
        ("<kernel>:3:9: warning: in b loops\n1 warning generated.", ["<kernel>:3: in b loops"]),
        ("warning: <unknown>:0:0: (lambda at /tmp/x/k.h:1:2)", ["(lambda at k.h:1:2)"]),
        ("nvcc warning : sm_70 is deprecated", ["sm_70 is deprecated"]),
        ('k.cu:1:2: warning: odd\nputs("k:1: warning: quoted");\n     ^~~~', ["k.cu:1: odd"]),
        ("\x1b[1mk.cu:1:2: \x1b[0;35mwarning: \x1b[0m\x07bell", ["k.cu:1: \\x07bell"]),
    ],
)  # fmt: skip
def test_forms_of_log(log, expected):
    assert list(diagnostics.warnings(log, "a", {"a": "a", "b": "b"})) == expected


def test_a_flood_from_a_header_does_not_hide_the_kernels_own_warning():
    flood = "".join(f"x.h:{line}:1: warning: old\n" for line in range(1, 101))
    found = diagnostics.warnings(f"{flood}ptxas warning : spills in function 'a'", "a", {"a": "a"})
    assert (found[0], found[-1]) == ("ptxas: spills in function 'a'", "and 81 more")
