"""Prints the share of each estimate that a worker really uses, in a process of its own."""

import gc
import json
import sys
from pathlib import Path

import torch

from kbench.engine.timing.sampler import scratch_bytes
from kbench.model.memory import needed_bytes, stored_bytes
from kbench.model.options import Selection, WorkerSetup
from kbench.model.protocols import PROTOCOLS
from kbench.spec.load import load_cases
from kbench.worker.backends import choose
from kbench.worker.session import Session

KERNELS = """
import torch

def reference(x, y):
    return (x + y).repeat(TIMES)

def returns(x, y):
    return reference(x, y)

def fills(x, y, out):
    out.view(TIMES, -1).copy_(x + y)
"""
CASES = """
reference: {name}.py:reference
candidates: {{kernel: {name}.py:{kernel}}}
exact: {exact}
cases:
  - name: {name}
    inputs:
      x: {{shape: [{n}], dtype: {dtype}, dist: uniform}}
      y: {{shape: [{n}], dtype: {dtype}, dist: normal}}
    outputs:
      out: {{shape: [{n} * {times}], dtype: {dtype}}}
"""
KINDS = [
    ("float16", "false", 1, "returns"),
    ("float32", "false", 1, "fills"),
    ("bfloat16", "false", 4, "fills"),
    ("float32", "true", 1, "returns"),
    ("float16", "true", 8, "fills"),
]


def peak_of(work):
    gc.collect()
    if BACKEND == "standin":
        before = Memory.peak = Memory.live
        work()
        return Memory.peak - before
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


def shares(dtype, exact, times, kernel):
    name = f"{dtype}_{exact}_{kernel}"
    (FOLDER / f"{name}.py").write_text(KERNELS.replace("TIMES", str(times)))
    fields = {"dtype": dtype, "exact": exact, "times": times, "kernel": kernel, "n": ELEMENTS}
    (file := FOLDER / f"{name}.yaml").write_text(CASES.format(name=name, **fields))
    (case,) = load_cases([str(file)], Selection())
    (oracle := FOLDER / name).mkdir()
    scratch = scratch_bytes(PROTOCOLS["cold"], SETUP.environment.device)

    def alone():
        outcome = Session(SETUP).run(case, case.candidates[0], paired=True)
        assert outcome.status == "passed", outcome.reason

    def as_one_side():
        session = Session(SETUP)
        session.open(case, case.candidates[0], oracle)
        session.warm()
        session.block(2)
        session.close()

    yield f"{name} alone", peak_of(alone) / (needed_bytes(case) + scratch)
    Session(SETUP).store_oracle(case, oracle)
    yield (
        f"{name} paired",
        peak_of(as_one_side) / (needed_bytes(case, stored_oracle=True) + scratch),
    )
    yield (
        f"{name} on disk",
        sum(each.stat().st_size for each in oracle.iterdir()) / stored_bytes(case),
    )


if __name__ == "__main__":
    BACKEND, FOLDER = sys.argv[1], Path(sys.argv[2])
    ELEMENTS = 1 << 20 if BACKEND == "standin" else 1 << 23
    if BACKEND == "standin":
        from tests.standin.tensors import Memory
    SETUP = WorkerSetup(choose(BACKEND, 0))
    print(json.dumps(dict(share for kind in KINDS for share in shares(*kind))))
