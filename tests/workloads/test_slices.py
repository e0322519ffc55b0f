"""The oracle of a large case. Here a slice is made small, so that small cases count as large."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

import kbench
from kbench.model import memory
from kbench.spec.load import load_cases
from kbench_backends.cpu import CpuDevice
from tests.workloads.op import write

ROWS = 256


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(memory, "SLICE_BYTES", 32 * ROWS * 8)


def watched(function):
    """The function, and the most rows that it has been given in float64."""
    rows = [0]

    def reference(x, other):
        rows[0] = max(rows[0], len(x) * (x.dtype == torch.float64))
        return function(x, other)

    return reference, rows


def labels(ignored=()):
    target = torch.randint(ROWS, (ROWS,))
    target[list(ignored)] = -100
    return target


OPS = {
    "a mean and its gradient": (functional.cross_entropy, labels, True),
    "a weight with as many elements as rows": (
        lambda x, w: functional.rms_norm(x, w.shape, w),
        lambda: torch.rand(ROWS) + 0.5,
        True,
    ),
    "a square product": (lambda x, w: x @ w, lambda: torch.randn(ROWS, ROWS), True),
    "a mean that ignores a row": (functional.cross_entropy, lambda: labels([101]), False),
    "rows that affect each other": (lambda x, w: x.softmax(0) * w, lambda: torch.rand(ROWS), False),
}


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_goes_in_slices_where_it_can_and_judges_the_same(small_slices, name, dtype):
    function, make, in_slices = OPS[name]
    other = make()
    args = (
        torch.randn(ROWS, ROWS).to(dtype),
        other.to(dtype) if other.is_floating_point() else other,
    )
    grad = ["x", "other"] if other.is_floating_point() else ["x"]
    reference, rows = watched(function)
    kbench.assert_correct(function, args, reference=reference, grad=grad)
    assert (0 < rows[0] <= 32) if in_slices else rows[0] == ROWS

    def last_row_has_no_gradient(x, other):
        return function(torch.cat([x[:-1], x[-1:].detach()]), other)

    with pytest.raises(AssertionError, match="grad_x: "):
        kbench.assert_correct(last_row_has_no_gradient, args, reference=reference, grad=grad)


def test_one_that_cannot_is_narrowed_or_skipped_by_the_memory_that_is_free(
    small_slices, monkeypatch
):
    monkeypatch.setattr(memory, "_CHECK_BYTES_PER_ELEMENT", 0)
    monkeypatch.setattr(memory, "_DRAW_BYTES_PER_ELEMENT", 0)
    x = torch.randn(ROWS, ROWS).bfloat16()

    def row(tensors):
        monkeypatch.setattr(CpuDevice, "free_bytes", lambda self: tensors * x.nbytes)
        return kbench.bench(
            lambda x: x.softmax(0), (x,), reference=lambda x: x.softmax(0), budget=0.01
        ).results[1]

    assert row(30).labels["oracle_dtype"] == "float64"
    assert "narrow_oracle" in row(18).warnings
    assert "cannot go in slices" in row(5).reason


@pytest.mark.parametrize(("mode", "gigabytes"), [("forward", 30), ("full", 60)])
def test_a_language_models_logits_fit_one_card(tmp_path, mode, gigabytes):
    case = """
    inputs:
      x: {shape: [16384, 128256], dtype: bfloat16, dist: normal}
      target: {shape: [16384], dtype: int64, dist: randint, max: 128255}
    outputs:
      loss: {shape: [], dtype: bfloat16}
    """
    case += "  grad: {dtype: bfloat16}" * (mode == "full")
    (loaded,) = load_cases([write(tmp_path, "def reference(x, target): ...", case=case)])
    assert memory.needed_bytes(replace(loaded, pass_=mode)) < gigabytes * 1e9
