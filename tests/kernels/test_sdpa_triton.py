"""The Triton attention kernels, run in the interpreter."""

from tests.kernels import rig
from tests.kernels.test_sdpa_problems import PROBLEMS

SOURCE = "sdpa/triton_kernel.py:sdpa"


def test_triton_is_right(subtests):
    """One test, so that two test processes do not each run the whole batch."""
    results = rig.run_triton(SOURCE, PROBLEMS.values())
    for (name, call), result in zip(PROBLEMS.items(), results, strict=True):
        with subtests.test(name):
            call.check(result)
