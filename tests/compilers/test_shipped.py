"""Every shipped GPU kernel compiles, and its listing shows what its design promises."""

import pytest

from kbench.model.compiling import TARGETS
from kbench.model.outcome import KernelReport
from kbench.store.codec import decode
from tests.compilers import llvm
from tests.support import kbench, need_program, rows

HIPCC_LACKS = "does not know"  # Debian's is older than gfx942 and gfx1100

# Between them, an op's cases launch each of its kernels.
CASES = {
    "skip_layernorm": [
        "skip-layernorm-f32-4096x768",
        "prefill-16bit[hidden=4096,dtype=bfloat16]",
        "wide-rows-f32",
    ],
    "repeat_interleave": ["expert-dispatch-sized", "many-elements", "one-repeat-last-axis"],
    "tile_reverse": ["loom-64", "tiles-of-64", "wider-than-a-block"],
    "sdpa": ["causal-grouped-bf16", "decode-biased-large-f16", "wide-head-bf16"],
}


ATTENTION = ["prefill[*,queries=1024,*]", "llama3-8b-prefill[dtype=float16]"]

# It takes seconds to compile, so only the target that it is tuned for gets it.
BACKWARD = {"skip_layernorm_backward": ["training-16bit[hidden=4096,dtype=bfloat16]"]}


def compiled(implementation, target, cases, out):
    """Every op's rows from one command, since Triton takes seconds to start in each worker."""
    chosen = [*cases, *(f"--case={case}" for names in cases.values() for case in names)]
    chosen += ["--impl", implementation, "--target", target]
    result = kbench("compile", *chosen, "--json", "--out", out)
    return {op: {row["case"]: row for row in rows(result) if row["op"] == op} for op in cases}


def kernels_of(found):
    assert {(row["status"], row["reason"]) for row in found.values()} == {("compiled", None)}
    return [kernel for row in found.values() for kernel in row["kernels"]]


def check_reports(op, target, found, out):
    for kernel in kernels_of(found):
        assert kernel["registers"] > 0 and kernel["code_bytes"] > 0
        assert sum(kernel["mix"].values()) == kernel["instructions"]
        assert kernel["mix"]["unknown"] == 0, kernel["name"]
        assert kernel["occupancy"]["blocks"] > 0, kernel["name"]
        if target.startswith("gfx"):
            listing = (out / kernel["listing"]).read_text()
            llvm.verdict(decode(KernelReport, {**kernel, "listing": listing}))
        if op != "sdpa" or target in ("sm_90", "gfx942"):
            assert kernel["spill_bytes"] == 0, kernel["name"]
    aligned = {"skip_layernorm": CASES[op][:2], "repeat_interleave": CASES[op][:1]}
    for case in aligned.get(op, ()):
        assert found[case]["kernels"][-1]["widest_global_access_bytes"] == 16


def check_backward(found):
    kernels = kernels_of(found)
    assert [kernel["name"] for kernel in kernels[-2:]] == ["_differentiate", "_sum_parts"]
    for kernel in kernels:
        assert (kernel["spill_bytes"], kernel["mix"]["atomic"]) == (0, 0), kernel["name"]
        assert kernel["widest_global_access_bytes"] == 16, kernel["name"]


@pytest.mark.parametrize("target", TARGETS)
def test_triton(target, tmp_path):
    attention = ATTENTION if target in ("sm_90", "gfx942") else []
    backward = BACKWARD if target == "sm_90" else {}
    found = compiled(
        "triton", target, CASES | {"sdpa": CASES["sdpa"] + attention} | backward, tmp_path
    )
    for op in backward:
        check_backward(found[op])
    for op in CASES:
        assert found[op].keys() >= set(CASES[op])
        check_reports(op, target, found[op], tmp_path)
    # These have head dimensions 64 and 128, causal or not, and float16.
    further = {case: row for case, row in found["sdpa"].items() if case not in CASES["sdpa"]}
    assert len(further) == (5 if attention else 0)
    for kernel in kernels_of(further) if further else ():
        assert kernel["mix"]["matrix"] > 0, "16-bit attention uses the matrix units"


@pytest.mark.parametrize("target", TARGETS)
def test_cpp(target, tmp_path):
    if target.startswith("gfx"):
        need_program("hipcc")
    found = compiled("cuda", target, {op: CASES[op] for op in CASES if op != "sdpa"}, tmp_path)
    published = found["tile_reverse"]["loom-64"]
    if target in ("gfx942", "gfx1100") and HIPCC_LACKS in (published["reason"] or ""):
        assert {row["status"] for own in found.values() for row in own.values()} == {"skipped"}
        return
    for op, own in found.items():
        assert own.keys() >= set(CASES[op])
        check_reports(op, target, own, tmp_path)
    (kernel,) = published["kernels"]
    assert kernel["shared_bytes"] == 256, "the published tile reverse is staged through 256 bytes"
    if target == "sm_90":  # On AMD the block is one wave, which needs no barrier.
        assert kernel["mix"]["barrier"] == 1
