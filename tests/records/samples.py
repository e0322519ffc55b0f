"""Made-up cases, machines and outcomes to store. None of these figures was measured."""

import random
import statistics
from dataclasses import replace

from kbench.model.case import Case, Fill, Implementation, Input, Output
from kbench.model.dtypes import DTYPES
from kbench.model.environment import Environment
from kbench.model.outcome import (
    Accuracy,
    Ceilings,
    KernelReport,
    Outcome,
    Roofline,
    Speedup,
    Timing,
)
from kbench.model.protocols import Method
from kbench.plugins import DeviceInfo
from kbench.store.git import WorkTree
from kbench.store.writer import RunWriter

F32 = DTYPES["float32"]
GPU = Environment(
    "cuda",
    0,
    DeviceInfo(
        vendor="NVIDIA",
        product="Imaginary X1",
        architecture="sm_90",
        timer="cuda_events",
        memory_bytes=80 << 30,
        uuid="GPU-0123-secret",
        driver="580.1",
        toolkit="13.0",
        libraries={"triton": "3.9.0", "cuDNN": "9.1"},
        settings={"tf32": "off"},
    ),
    "Linux",
    "3.11.7",
    "2.13.0",
)
CPU = Environment(
    "cpu",
    0,
    DeviceInfo(vendor="intel", product="Some Xeon", architecture="x86_64", is_cpu=True),
    "Linux",
    "3.11.7",
    "2.13.0",
)
COLD = Method("cold", "cuda_events", "median", "read twice the cache", "one call per sample", 1)
KERNELBENCH = Method("kernelbench", "cuda_events", "mean", "fill 256 MiB", "100 calls", 1, 3, 100)
CEILINGS = Ceilings(
    2100.0, {"copy": 2e12, "fill": 2.2e12, "read": 2.4e12}, {"float16": 6e14}, launch_ns=3200.0
)
COMMIT = "c0ffee" * 6 + "abcd"


def make_case(folder, name="vec", n=4096, candidates=("fast",), **fields):
    source = folder / "kernel.py"
    if not source.exists():
        source.write_text("def reference(x):\n    return x\n")
    normal = Fill("normal", {"offset": 0.0, "scale": 1.0}, seed=1)
    case = Case(
        name=name,
        op="scale",
        file=folder / "scale.yaml",
        inputs=(Input("x", (n,), F32, normal),),
        outputs=(Output("out", (n,), F32),),
        reference=Implementation("reference", source, "reference"),
        candidates=tuple(Implementation(c, source, c) for c in candidates),
        attrs={"alpha": 2.5},
        group=name,
    )
    return replace(case, **fields)


def make_sweep(folder, sizes, dtypes=("float16",), name="sweep", **fields):
    return [
        make_case(
            folder,
            f"{name}[dtype={dtype},size={size}]",
            size,
            group=name,
            point={"dtype": dtype, "size": size},
            outputs=(Output("out", None, DTYPES[dtype]),),
            **fields,
        )
        for dtype in dtypes
        for size in sizes
    ]


def passed(time_ns=10_000.0, speedup=None, count=30, **fields):
    noise = random.Random(time_ns)
    samples = tuple(time_ns * (1 + 0.02 * noise.gauss(0, 1)) for _ in range(count))
    timing = Timing(
        samples, time_ns, statistics.fmean(samples), (0.99 * time_ns, 1.01 * time_ns), "stable", 900
    )
    outcome = Outcome(
        "passed",
        timing=timing,
        speedup=speedup and Speedup(speedup, (0.98 * speedup, 1.02 * speedup), time_ns * speedup),
        accuracy=Accuracy(1e-6, 1e-7, 1.0, 0.25),
        bytes_per_call=1e7,
        roofline=Roofline("memory", 0.5),
    )
    return replace(outcome, **fields)


def settings(cases, **changes):
    return {
        "command": ["kbench", "run"],
        "environment": GPU,
        "method": COLD,
        "cases": cases,
        "ceilings": CEILINGS,
        "shard": None,
        "work_tree": WorkTree(cases[0].file.parent, COMMIT, False, "https://example.org/a/b"),
        **changes,
    }


def usual(case, implementation):
    time_ns = 5000.0 + case.inputs[0].numel
    return passed(time_ns) if implementation.name == "reference" else passed(time_ns / 2, 2.0)


def store(path, cases, outcome=usual, **changes):
    with RunWriter(path, **settings(cases, **changes)) as writer:
        for case in cases:
            for implementation in case.implementations:
                writer.add(case, implementation, outcome(case, implementation))
        return writer.finish()


def mixed(folder, name="vec"):
    """A run in folder/run with a row of every kind."""
    kernel = KernelReport("scale_kernel", "sm_90", "nvrtc 13", registers=32, listing="LDG.128")
    outcomes = {
        "reference": passed(20_000.0),
        "fast": passed(10_000.0, 2.0, warnings=("unstable",), kernels=(kernel,)),
        "wrong": Outcome("incorrect_numerical", "out[3] is 7, not 8\n12 of 4096 values differ"),
        "interpreted": Outcome("checked", "run in the interpreter", accuracy=Accuracy()),
        "absent": Outcome("skipped", "CuPy is not installed"),
    }
    cases = [make_case(folder, name, candidates=list(outcomes)[1:])]
    return store(folder / "run", cases, lambda _, implementation: outcomes[implementation.name])
