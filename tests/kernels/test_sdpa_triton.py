"""The Triton attention kernels, run in the interpreter."""

import math

import torch

from tests.kernels import rig
from tests.kernels.test_sdpa_problems import BF16, F16, F32, PROBLEMS, additive, boolean, problem

SOURCE = "sdpa/triton_kernel.py:sdpa"


def stepped(dtype, *levels, keys=256):
    """A bias that puts each run of keys at its own level."""
    return torch.tensor(levels, dtype=dtype).repeat_interleave(keys)


def with_large_values(call):
    call.inputs["v"].abs_().mul_(1e13)
    return call


# These reach the tile sizes and the rescaling that only the Triton kernels have.
OWN_PROBLEMS = {
    "largest_tile": problem(F16, 1, (1, 1), (130, 260), (128, 128), is_causal=True),
    "unaligned_bias": problem(BF16, 1, (1, 1), (130, 141), (128, 128), additive(BF16, 130, 141)),
    "causal_mask_in_whole_tiles": problem(
        F16, 1, (1, 1), (140, 96), (64, 64), boolean(140, 96), is_causal=True
    ),
    "wide_peaks_rise_and_fall": problem(
        F16, 1, (1, 1), (130, 1024), (16, 272), stepped(F16, -1, 1, -2, 0)
    ),
    "wide_peaks_far_apart": problem(F32, 1, (1, 1), (20, 330), (200, 136), spread=200),
    "wide_hidden_tiles": problem(
        F32, 1, (1, 1), (130, 640), (16, 136), stepped(F32, -math.inf, 0, -1e30, 1, -200, keys=128)
    ),
    "wide_large_values": with_large_values(
        problem(BF16, 1, (1, 1), (20, 512), (16, 272), stepped(BF16, 0, -200))
    ),
}


def test_triton_is_right(subtests):
    """One test, so that two test processes do not each run the whole batch."""
    problems = PROBLEMS | OWN_PROBLEMS
    results = rig.run_triton(SOURCE, problems.values())
    for (name, call), result in zip(problems.items(), results, strict=True):
        with subtests.test(name):
            call.check(result)
