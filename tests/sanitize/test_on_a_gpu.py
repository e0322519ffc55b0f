"""`check --sanitize` under the real compute-sanitizer."""

import pytest

from tests.gpu import GPU
from tests.sanitize.mutants import CUDA, write_mutants
from tests.support import kbench, rows
from tests.toy import by_name

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(GPU != "cuda", reason="no GPU of NVIDIA's, which compute-sanitizer needs"),
]

WITH_CUDA = ("skip_layernorm", "repeat_interleave", "tile_reverse")
SHIPPED = [
    *((op, "cuda") for op in WITH_CUDA),
    *((op, "triton") for op in (*WITH_CUDA, "skip_layernorm_backward", "sdpa")),
]


def sanitized(*arguments):
    done = kbench("check", *arguments, "--backend", GPU, "--sanitize", "--json", timeout=3600)
    if "needs compute-sanitizer" in done.stderr:
        pytest.skip("compute-sanitizer is not installed")
    return rows(done)


def test_a_race_and_a_stray_read_are_refused_with_their_lines(tmp_path):
    pytest.importorskip("cupy")
    file = write_mutants(tmp_path, CUDA, "cuda_kernel.py:run@cupy")
    assert kbench("check", file, "--backend", GPU, "--impl", "overread").returncode == 0
    found = by_name(sanitized(file))
    assert found["shipped"]["status"] == "checked", found["shipped"]["reason"]
    for name, what in (("no_barrier", "data race"), ("overread", "invalid __global__ read")):
        reason = found[name]["reason"]
        assert found[name]["status"] == "policy_violation"
        assert reason.startswith("reverse_tiles at ") and what in reason.splitlines()[0]
        assert CUDA[name].place() in reason, reason


@pytest.mark.parametrize(("op", "name"), SHIPPED)
def test_the_shipped_kernels_pass(op, name):
    if name == "cuda":
        pytest.importorskip("cupy")
    found = sanitized(f"cases/{op}.yaml", "--preset", "smoke", "--impl", name)
    own = [row for row in found if row["implementation"] == name]
    assert own and [row for row in own if row["status"] != "checked"] == []
