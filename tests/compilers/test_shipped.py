"""Every shipped GPU kernel compiles, and its listing shows what its design promises."""

import pytest

from kbench.model.compiling import TARGETS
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


def compiled(op, implementation, target, cases):
    chosen = [f"--case={case}" for case in cases]
    result = kbench("compile", op, *chosen, "--impl", implementation, "--target", target, "--json")
    return {row["case"]: row for row in rows(result)}


def kernels_of(found):
    assert {(row["status"], row["reason"]) for row in found.values()} == {("compiled", None)}
    return [kernel for row in found.values() for kernel in row["kernels"]]


def check_reports(op, target, found):
    for kernel in kernels_of(found):
        assert kernel["registers"] > 0 and kernel["code_bytes"] > 0
        assert sum(kernel["mix"].values()) == kernel["instructions"]
        assert kernel["mix"]["unknown"] == 0, kernel["name"]
        if op != "sdpa" or target in ("sm_90", "gfx942"):
            assert kernel["spill_bytes"] == 0, kernel["name"]
    aligned = {"skip_layernorm": CASES[op][:2], "repeat_interleave": CASES[op][:1]}
    for case in aligned.get(op, ()):
        assert found[case]["kernels"][-1]["widest_global_access_bytes"] == 16


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("op", CASES)
def test_triton(op, target):
    check_reports(op, target, compiled(op, "triton", target, CASES[op]))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("op", [op for op in CASES if op != "sdpa"])
def test_cpp(op, target):
    if target.startswith("gfx"):
        need_program("hipcc")
    found = compiled(op, "cuda", target, CASES[op])
    if target in ("gfx942", "gfx1100") and HIPCC_LACKS in (found[CASES[op][0]]["reason"] or ""):
        assert {row["status"] for row in found.values()} == {"skipped"}
    else:
        check_reports(op, target, found)


@pytest.mark.parametrize("target", ["sm_90", "gfx90a"])
def test_the_published_tile_reverse_is_staged_through_256_bytes(target):
    if target.startswith("gfx"):
        need_program("hipcc")
    (kernel,) = kernels_of(compiled("tile_reverse", "cuda", target, ["loom-64"]))
    assert (kernel["shared_bytes"], kernel["spill_bytes"]) == (256, 0)
    if target == "sm_90":  # on AMD the block is one wave, which needs none
        assert kernel["mix"]["barrier"] == 1


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_16_bit_attention_uses_the_matrix_units_and_does_not_spill(target):
    cases = ["prefill[*,queries=1024,*]", "llama3-8b-prefill[dtype=float16]"]
    found = compiled("sdpa", "triton", target, cases)
    assert len(found) == 5, "head dimensions 64 and 128, causal or not, and float16"
    for kernel in kernels_of(found):
        assert kernel["mix"]["matrix"] > 0 and kernel["spill_bytes"] == 0
