"""kbench's gate in a test suite: `pytest examples/test_softmax.py`."""

import pytest
import torch

import kbench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def reference(x):
    return x.softmax(-1)


def by_logsumexp(x):
    wide = x.float()
    return (wide - wide.logsumexp(-1, keepdim=True)).exp().to(x.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("columns", [7, 1000])
def test_the_output_and_the_gradient(dtype, columns):
    x = torch.randn(33, columns, dtype=dtype, device=DEVICE)
    kbench.assert_correct(by_logsumexp, reference=reference, args=(x,), grad=["x"])


def test_a_slice_of_a_wider_tensor():
    x = torch.randn(33, 3, 200, device=DEVICE)[:, 1]
    kbench.assert_correct(by_logsumexp, reference=reference, args=(x,))
