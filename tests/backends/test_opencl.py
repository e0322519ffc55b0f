"""`--backend opencl` for real, on whatever driver is here: PoCL, where there is no GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kbench import load
from tests.support import kbench
from tests.toy import write_op

KERNELS = Path(__file__).with_name("opencl_kernels.py")


def run(folder, names, *options):
    candidates = [f"{name}: {KERNELS}:{name}@opencl" for name in names]
    file = write_op(folder, candidates=["good", *candidates])
    options = (*options, "--backend", "opencl", "--out", folder / "run")
    result = kbench("run", file, *options, env={"SPANS": str(folder / "spans")})
    assert result.returncode in (0, 1), result.stderr
    return load(folder / "run")


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    names = ["three", "returns", "waits", "overruns", "starts_early"]
    return run(tmp_path_factory.mktemp("cold"), names)


def row_of(run, name):
    return next(row for row in run.results if row.implementation == name)


def test_only_opencl_kernels_are_timed(cold):
    assert cold.method.timer == "opencl_profiling_events"
    assert {row.implementation: row.status for row in cold.results} == {
        "reference": "checked",
        "good": "skipped",
        "three": "passed",
        "returns": "passed",
        "waits": "passed",
        "overruns": "policy_violation",
        "starts_early": "policy_violation",
    }
    assert "before they were ready" in row_of(cold, "starts_early").reason
    assert not any(row.speedup for row in cold.results)


def test_a_call_is_timed_from_its_first_start_to_its_last_end(cold):
    # On the queue's own clock each sample encloses its call's span, however busy the machine is.
    spans = [int(line) for line in (cold.path.parent / "spans").read_text().split()]
    assert row_of(cold, "three").median_ns >= min(spans) > 0


def test_a_call_that_waits_is_flagged_and_does_not_hang(cold):
    assert "host_sync" in row_of(cold, "waits").warnings


def test_batches_fall_back_to_plain_launches(tmp_path):
    row = row_of(run(tmp_path, ["returns"], "--protocol", "hot"), "returns")
    assert (row.status, row.labels["graph"]) == ("passed", "not_captured")


WIDE_BUILT_IN = """
import numpy as np, pyopencl as cl, pyopencl.array
from kbench_backends.opencl_devices import devices, open_queue

queue = open_queue(devices()[0])
x = np.linspace(-2, 2, 64, dtype=np.float32)
y = cl.array.to_device(queue, x)
source = "kernel void f(global float16 *y) { y[get_global_id(0)] = exp(y[get_global_id(0)]); }"
cl.Program(queue.context, source).build(["-w"]).f(queue, (4,), None, y.data)
np.testing.assert_allclose(y.get(), np.exp(x), rtol=1e-5)
"""


def test_built_ins_take_the_widest_vectors_when_compiled_and_when_cached(tmp_path):
    env = os.environ | {"POCL_CACHE_DIR": str(tmp_path)}
    for _ in range(2):
        result = subprocess.run([sys.executable, "-c", WIDE_BUILT_IN], env=env, capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
