"""Large stored runs, from the real writer. Their times are made up, and nothing is measured."""

import json
import random
import statistics
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from kbench.model.case import Case, Fill, Implementation, Input, Output
from kbench.model.dtypes import DTYPES
from kbench.model.environment import Environment
from kbench.model.launches import Launch
from kbench.model.outcome import Accuracy, Ceilings, Outcome, Roofline, Speedup, Timing
from kbench.model.protocols import Method
from kbench.plugins import DeviceInfo
from kbench.store.git import WorkTree
from kbench.store.writer import RunWriter

PLANTED = {"vec[dtype=float16,n=1024]", "vec[dtype=float32,n=1024]"}  # a step, and a slow drift
_REGRESSION = 1.5
_SAMPLES = 100
_OPERATORS = {"reference": ("aten::mul", "aten::add", "aten::relu"), "fused": ("aten::addcmul",)}


def write_run(folder: Path, rows: int) -> Path:
    """Store a sweep in which each workload has a reference and one candidate."""
    folder.mkdir(parents=True)
    source = folder / "kernel.py"
    source.write_text("".join(f"def {name}(x):\n    return x\n" for name in _OPERATORS))
    cases = [_case(source, number) for number in range(rows // 2)]
    device = DeviceInfo(vendor="none", product="Made-up CPU", architecture="x86_64", is_cpu=True)
    noise = random.Random(0)
    with RunWriter(
        folder / "run",
        command=["kbench", "run"],
        environment=Environment("cpu", 0, device, "Linux", "3.11.7", "2.13.0"),
        method=Method("cold", "host_clock", "median", "read twice the cache", "one call", 1),
        cases=cases,
        ceilings=Ceilings(100.0, {"copy": 2e10}, launch_ns=3000.0),
        shard=None,
        work_tree=WorkTree(folder, noise.randbytes(20).hex(), False, "https://example.org/a/b"),
    ) as writer:
        for case in cases:
            for implementation in case.implementations:
                writer.add(case, implementation, _outcome(case, implementation.name, noise))
        writer.finish()
    return folder / "run"


def write_nights(run: Path, folder: Path, nights: int, rows: int) -> Path:
    """Copy the first rows of a run's index to each night, with noise and the `PLANTED` changes."""
    index = json.loads((run / "run.json").read_bytes())
    first_rows, noise = index["results"][:rows], random.Random(0)
    for night in range(nights):
        shares = (night > nights // 2, night / nights)
        slowdowns = {case: _REGRESSION**n for case, n in zip(sorted(PLANTED), shares, strict=True)}
        index["results"] = [_repeated(row, slowdowns, noise) for row in first_rows]
        index["commit"] = noise.randbytes(20).hex()
        index["started_at"] = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(night)).isoformat()
        (folder / str(night)).mkdir(parents=True)
        (folder / str(night) / "run.json").write_text(json.dumps(index))
    return folder


def _case(source: Path, number: int) -> Case:
    dtype, size = ("float16", "float32")[number % 2], 1024 * (1 + number // 2)
    fill = Fill("normal", {"offset": 0.0, "scale": 1.0}, seed=number)
    reference, candidate = (Implementation(name, source, name) for name in _OPERATORS)
    return Case(
        name=f"vec[dtype={dtype},n={size}]",
        op="scale",
        file=source.with_name("scale.yaml"),
        inputs=tuple(Input(name, (size,), DTYPES[dtype], fill) for name in "xy"),
        outputs=(Output("out", (size,), DTYPES[dtype]),),
        reference=reference,
        candidates=(candidate,),
        attrs={"alpha": 2.5},
        group="vec",
        point={"dtype": dtype, "n": size},
    )


def _outcome(case: Case, name: str, noise: random.Random) -> Outcome:
    size, operators = case.inputs[0].numel, _OPERATORS[name]
    reference_ns = 5000.0 + size
    gain = 1.0 if name == "reference" else 2 * noise.lognormvariate(0, 0.1)
    samples = tuple(reference_ns / gain * noise.gauss(1, 0.02) for _ in range(_SAMPLES))
    median, mean = statistics.median(samples), statistics.fmean(samples)
    speedup = Speedup(gain, (0.98 * gain, 1.02 * gain), reference_ns)
    return Outcome(
        "passed",
        timing=Timing(samples, median, mean, (0.99 * median, 1.01 * median), "stable", mean),
        speedup=None if name == "reference" else speedup,
        accuracy=Accuracy(1e-6 * noise.random(), 1e-6 * noise.random(), 1.0, noise.random()),
        bytes_per_call=12 * size,
        roofline=Roofline("memory", 12 * size / median / 20),
        labels={
            "tf32_matmul": "false",
            "tf32_cudnn": "true",
            "rule": "tolerance",
            "oracle_dtype": "float64",
            "sampling_s": f"{noise.random():.3f}",
            "profiling_s": "0.012",
            "visits": "8",
        },
        peak_bytes=4 * size * len(operators),
        launches=tuple(Launch(each, 1, round(median / len(operators))) for each in operators),
        idle_share=noise.random() / 10,
    )


def _repeated(row: dict[str, Any], slowdowns: dict[str, float], noise: random.Random) -> Any:
    factor = noise.lognormvariate(0, 0.015)
    own = {"samples_digest": f"sha256:{noise.randbytes(32).hex()}"}
    if "speedup" in row:
        factor *= slowdowns.get(row["case"], 1)
        row = row | _scaled(row, "speedup", "speedup_interval", 1 / factor)
    return row | own | _scaled(row, "median_ns", "interval_ns", factor)


def _scaled(row: dict[str, Any], value: str, interval: str, factor: float) -> dict[str, Any]:
    return {value: factor * row[value], interval: [factor * end for end in row[interval]]}
