"""Occupancy on NVIDIA, judged by NVIDIA's calculator and by traces from real devices."""

import gzip
import itertools
import json
import math
import random
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from kbench.model.outcome import KernelReport
from kbench_backends.compilers import occupancy, tools
from kbench_backends.compilers.occupancy_report import with_occupancy
from tests.support import need_program, published

# The calculator is told these, as a device would tell it: threads and KiB of shared memory for
# each SM, and KiB for each block.
DEVICES = {
    "sm_70": (2048, 96, 96),
    "sm_75": (1024, 64, 64),
    "sm_80": (2048, 164, 163),
    "sm_86": (1536, 100, 99),
    "sm_87": (1536, 164, 163),
    "sm_89": (1536, 100, 99),
    "sm_90": (2048, 228, 227),
    "sm_100": (2048, 228, 227),
    "sm_120": (1536, 100, 99),
    "sm_121": (1536, 100, 99),
}
FLAGS = {"warps": 1, "registers": 2, "shared_memory": 4, "blocks": 8, "barriers": 16}
TRACES = ("tracelens_bert_h100", "hta_alexnet", "hta_multi_stream", "hta_triton")


@pytest.fixture(scope="module")
def calculator(tmp_path_factory):
    folders = [root / "include" for root in tools.cuda_roots()]
    folder = next((each for each in folders if (each / "cuda_occupancy.h").exists()), None)
    if folder is None:
        pytest.skip("cuda_occupancy.h is not installed")
    program = tmp_path_factory.mktemp("occupancy") / "ask"
    source = Path(__file__).with_name("ask_cuda_occupancy.cpp")
    subprocess.run([need_program("g++"), f"-I{folder}", source, "-o", program], check=True)
    return program


def launches(most_shared):
    """Every step of each resource, from both sides, and then mixtures of them."""
    sizes = range(32, 1057, 32)
    yield from itertools.product(sizes, range(256), [0], [0])
    yield from itertools.product(range(1, 1057), [24], [0], [1])
    yield from itertools.product(sizes, [24], [0], range(17))
    for shared in range(0, most_shared + 2048, 128):
        yield from ((32, 24, shared, 1), (32, 24, shared + 1, 1))
    draw = random.Random(0)
    for _ in range(5000):
        threads, registers, shared = (int(n ** draw.random()) for n in (1025, 256, most_shared))
        yield threads, registers, shared, draw.choice((0, 1, 1, 2, 3, 16))


@pytest.mark.parametrize("target", occupancy.SMS)
def test_blocks_and_their_limits_are_those_of_nvidias_calculator(target, calculator):
    threads, per_sm, per_block = DEVICES[target]
    device = (*divmod(int(target[3:]), 10), threads, per_sm << 10, per_block << 10)
    asked = list(launches(per_block << 10))
    answers = subprocess.check_output(
        [calculator, *map(str, device)],
        input="\n".join(" ".join(map(str, launch)) for launch in asked),
        text=True,
    )
    seen, stale = set(), 0
    for launch, answer in zip(asked, answers.splitlines(), strict=True):
        blocks, flags, before_barriers = map(int, answer.split())
        if blocks < before_barriers:
            # The calculator applies barriers last, and keeps the flags of the limit they undercut.
            flags, stale = flags & FLAGS["barriers"], stale + 1
        ours = occupancy.on_nvidia(occupancy.SMS[target], *launch)
        assert (ours.blocks, sum(map(FLAGS.get, ours.limited_by))) == (blocks, flags), launch
        assert ours.fraction == blocks * math.ceil(launch[0] / 32) / (threads // 32), launch
        seen.update(ours.limited_by)
    assert seen >= FLAGS.keys() - {"barriers"} and ("barriers" in seen) == (device[0] >= 9)
    print(f"{target}: {len(asked)} launches agree; barriers undercut another flag in {stale}")


def test_the_profiler_estimates_the_same_for_real_kernels():
    """Its estimate is of the blocks that fit, or of the grid's blocks for each SM if fewer."""
    counts = Counter()
    for name in TRACES:
        trace = json.loads(
            gzip.decompress(published(f"samples/gpu-traces/{name}.json.gz").read_bytes())
        )
        device = trace["deviceProperties"][0]
        target = f"sm_{device['computeMajor']}{device['computeMinor']}"
        most = device["maxThreadsPerMultiprocessor"]
        sizes = (device["sharedMemPerMultiprocessor"], device["sharedMemPerBlockOptin"])
        assert DEVICES[target] == (most, *(size >> 10 for size in sizes))
        for kernel in (e["args"] for e in trace["traceEvents"] if e.get("cat") == "kernel"):
            threads, shared = math.prod(kernel["block"]), kernel["shared memory"]
            theirs = kernel["est. achieved occupancy %"]
            ours = occupancy.on_nvidia(
                occupancy.SMS[target], threads, kernel["registers per thread"], shared, barriers=1
            )
            if shared > device["sharedMemPerBlock"] and theirs == 0:
                # The profiler assumes that no kernel opts in to more than 48 KiB. This one ran.
                assert ours.blocks > 0
                counts["opted in"] += 1
                continue
            blocks = min(ours.blocks, kernel["blocks per SM"])
            assert abs(100 * blocks * threads / most - theirs) <= 0.501, kernel
            counts["full" if blocks == ours.blocks else "small grid"] += 1
    print(dict(counts))
    assert counts["full"] > 50


def launch(target="sm_90", **figures):
    known = {"block": (128, 1, 1), "registers": 32, "shared_bytes": 0, "barriers": 1}
    return KernelReport("k", target, "", **known | figures)


@pytest.mark.parametrize(
    "unknown",
    [
        {"target": "sm_999"},
        {"target": "opencl"},
        {"target": "gfx942"},  # A driver's figures lack the scalar registers.
        {"registers": None},
        {"shared_bytes": None},
        {"block": None},
        {"block": (0, 1, 1)},
        {"barriers": None},
    ],
)
def test_occupancy_is_absent_where_it_cannot_be_known(unknown):
    assert with_occupancy(launch()).occupancy.blocks == 16
    assert with_occupancy(launch(**unknown)).occupancy is None


def test_unknown_barriers_do_not_matter_where_they_cannot_be_the_limit():
    assert with_occupancy(launch("sm_80", barriers=None)).occupancy.blocks == 16
    assert with_occupancy(launch("sm_90a", barriers=None, registers=128)).occupancy.blocks == 4


def test_tensor_memory_is_noted_where_it_would_leave_blocks_waiting():
    crowded = with_occupancy(launch("sm_100"), tensor_columns=256).occupancy
    assert crowded.blocks == 16 and "only 2 can work at once" in crowded.note
    assert with_occupancy(launch("sm_100"), tensor_columns=32).occupancy.note is None
    unsized = launch("sm_100", listing="/*0070*/ LDTM.x32 R4, tmem[UR4] ;")
    assert with_occupancy(unsized).occupancy.note == "tensor memory is not counted"
