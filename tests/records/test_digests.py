"""Each digest follows all that changes the thing it names, and nothing else."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from kbench.model.case import Case, Fill, Implementation, Input, Output, Tolerance
from kbench.model.dtypes import DTYPES
from kbench.model.outcome import SourceFile
from kbench.store.conditions import environment_manifest, protocol_manifest
from kbench.store.digests import digest_of, manifest_digest
from kbench.store.git import WorkTree
from kbench.store.implementation import describe_code
from kbench.store.workload import describe_work
from tests.records.samples import COLD, COMMIT, F32, GPU

NORMAL = Fill("normal", {"offset": 0.0, "scale": 1.0}, seed=1)
X, W = Input("x", (8,), F32, NORMAL), Input("w", (1,), F32, NORMAL)
OUT, TOTAL = Output("out", (8,), F32), Output("total", (1,), F32)
CASE = Case(
    name="vec",
    op="scale",
    file=Path("/project/scale.yaml"),
    inputs=(X, W),
    outputs=(OUT, TOTAL),
    reference=Implementation("reference", Path("/project/kernel.py"), "reference"),
    attrs={"alpha": 2, "window": {"left": 1, "right": 2}},
)


def alike(digest, changes):
    """The groups of changes that share a digest, where making no change is one of them."""
    groups = defaultdict(list)
    for change in ({}, *changes):
        groups[digest(**change)].append(change)
    return [group for group in groups.values() if len(group) > 1]


def work(**changes):
    return describe_work(replace(CASE, **changes)).workload.digest


def with_w(**changes):
    return {"inputs": (X, replace(W, **changes))}


def with_total(**changes):
    return {"outputs": (OUT, replace(TOTAL, **changes))}


def test_other_tensors_are_another_workload():
    fills = [
        *(replace(NORMAL, seed=seed) for seed in (2, 2**60, 2**60 + 1)),
        replace(NORMAL, parameters={"offset": 0.0, "scale": 2.0}),
        *(Fill("constant", {"value": value}) for value in (0.0, -0.0, math.inf, -math.inf)),
        *(Fill("values", values=(value,)) for value in (1, 2)),
    ]
    changes = [
        *(with_w(fill=fill) for fill in fills),
        *(with_w(shape=shape) for shape in ((), (2,), (1, 1))),
        with_w(dtype=DTYPES["float16"]),
        with_total(dtype=DTYPES["float16"]),
        {"outputs": (OUT,)},
        {"mutates": ("x",)},
        {"mutates": ("w",)},
        {"op": "shift"},
    ]
    assert not alike(work, changes)


def test_other_attrs_are_another_workload():
    values = [1, True, "1", 1.5, 0.0, -0.0, 2**60, 2**60 + 1, math.inf, None, [1, 2], [2, 1]]
    values += ["long" * 600 + end for end in "ab"]
    assert not alike(work, [{"attrs": {"alpha": value}} for value in values])


def test_another_standard_of_correctness_is_another_workload():
    tolerances = [Tolerance(0.1, 0.1), Tolerance(0.1, 0.2), Tolerance(0.2, 0.1)]
    changes = [
        {"exact": True},
        *({"tolerance": tolerance} for tolerance in tolerances),
        *(with_total(tolerance=tolerance) for tolerance in tolerances),
    ]
    assert not alike(work, changes)


@pytest.mark.parametrize(
    "change",
    [
        {"name": "renamed", "file": Path("/elsewhere/other.yaml"), "primary": True},
        {"inputs": (W, X), "outputs": (TOTAL, OUT)},
        {"attrs": {"window": {"right": 2, "left": 1}, "alpha": 2}},
        {"attrs": {"alpha": 2.0, "window": {"left": 1.0, "right": 2}}},
        with_total(shape=None),
    ],
    ids=["names", "order of tensors", "order of keys", "whole floats", "an output's shape"],
)
def test_the_same_work_spelt_otherwise_is_the_same_workload(change):
    assert work(**change) == work()


def test_a_protocol_follows_the_method_but_not_its_description():
    def protocol(**changes):
        return manifest_digest(protocol_manifest(replace(COLD, **changes)))

    others = {
        "protocol": "hot",
        "timer": "host_clock",
        "statistic": "mean",
        "eviction": "write twice the cache",
        "version": 2,
        "warmup_calls": 3,
        "samples": 100,
    }
    assert not alike(protocol, [{name: value} for name, value in others.items()])
    assert protocol(description="in other words") == protocol()


def test_an_environment_follows_hardware_and_software_but_not_which_card_it_is():
    def environment(**changes):
        return manifest_digest(environment_manifest(replace(GPU, **changes)))

    devices = {
        "vendor": "AMD",
        "product": "Imaginary X2",
        "architecture": "sm_100",
        "memory_bytes": 40 << 30,
        "driver": "590.0",
        "toolkit": "13.1",
        "libraries": {**GPU.device.libraries, "triton": "4.0.0"},
        "settings": {"tf32": "on"},
    }
    changes = [
        *({"device": replace(GPU.device, **{name: value})} for name, value in devices.items()),
        {"operating_system": "Darwin"},
        {"python": "3.12.0"},
        {"torch": "3.0.0"},
        {"image_digest": digest_of(b"image")},
    ]
    assert not alike(environment, changes)
    assert environment(index=1, device=replace(GPU.device, uuid="GPU-4567")) == environment()


def test_an_implementation_follows_its_code_but_not_its_checkout(tmp_path):
    def code(root=tmp_path, commit=COMMIT, own=b"a", helper=b"b", tunables=None, **changes):
        files = {root / "kernel.py": own, root / "lib/helper.cu": helper}
        described = describe_code(
            CASE,
            replace(CASE.reference, path=root / "kernel.py", **changes),
            sources=[SourceFile(path, digest_of(data), len(data)) for path, data in files.items()],
            tunables=tunables or {"BLOCK": 64, "warps": 4},
            operation_digest=digest_of(b"operation"),
            architecture="sm_90",
            work_tree=WorkTree(root, commit),
        )
        return described.manifest.digest

    changes = [
        {"own": b"c"},
        {"helper": b"c"},
        {"tunables": {"BLOCK": 128, "warps": 4}},
        {"function": "other"},
        {"language": "triton"},
    ]
    assert not alike(code, changes)
    (clone := tmp_path / "clone").mkdir()
    assert code(clone, "f" * 40, tunables={"warps": 4, "BLOCK": 64}, name="renamed") == code()
