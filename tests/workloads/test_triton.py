"""A Triton kernel with a set-up, strides and a backward: interpreted, and compiled."""

import runpy

import pytest
import torch

import kbench as api
from tests.support import kbench, rows
from tests.workloads.op import check, verdicts, write

SOURCE = """
import triton
import triton.language as tl

@triton.jit
def scale(x, factors, out, pitch, N: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, N)
    values = tl.load(x + row * pitch + columns) * tl.load(factors + columns)
    tl.store(out + row * N + columns, values)

@triton.jit
def scale_in_place(grad, factors, N: tl.constexpr):
    at = grad + tl.program_id(0) * N + tl.arange(0, N)
    tl.store(at, tl.load(at) * tl.load(factors + tl.arange(0, N)))

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factors, skipped):
        ctx.factors, ctx.skipped = factors, skipped
        out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
        scale[(len(x),)](x, factors, out, x.stride(0), x.shape[1])
        return out

    @staticmethod
    def backward(ctx, grad):
        scale_in_place[(len(grad) - ctx.skipped,)](grad, ctx.factors, grad.shape[1])
        return grad, None, None

def make():
    return {"w": torch.rand(64) + 0.5}

def reference(x, w):
    return x / w

def invert(w):
    return {"factors": 1 / w}

def right(x, factors):
    return Scale.apply(x, factors, 0)

def last_row_lost(x, factors):
    return Scale.apply(x, factors, 1)
"""
CASE = """
generate: k.py:make
vars: {rows: 8}
pass: backward
grad: [x]
inputs:
  x: {shape: [rows, 64], strides: [192, 1], dtype: float32, dist: normal}
  w: {static: true}
"""


@pytest.fixture
def file(tmp_path):
    names = "right", "last_row_lost"
    entries = [f"{name}: {{source: k.py:{name}@triton, setup: k.py:invert}}" for name in names]
    return write(tmp_path, SOURCE, entries, CASE)


def test_it_is_checked_in_the_interpreter(file):
    assert verdicts(check(file)) == {"right": "checked", "last_row_lost": "incorrect_numerical"}


def test_so_it_is_from_python(file):
    module = runpy.run_path(str(file.with_name("k.py")))
    options = {"reference": module["reference"], "grad": "x", "language": "triton"}
    options |= {"args": (torch.randn(8, 64), torch.rand(64) + 0.5), "static": "w"}
    api.assert_correct(module["right"], setup=module["invert"], **options)
    with pytest.raises(AssertionError, match="grad_x: "):
        api.assert_correct(module["last_row_lost"], setup=module["invert"], **options)


def test_both_passes_are_compiled_at_any_size(file):
    options = "--impl", "right", "--set", "rows=8,1000000", "--target", "sm_90", "--json"
    found = rows(kbench("compile", file, *options))
    assert [[kernel["name"] for kernel in row["kernels"]] for row in found] == 2 * [
        ["scale", "scale_in_place"]
    ], found
