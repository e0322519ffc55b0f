"""A float32 product of 64 × 128 by 128 × 64, in one block."""

import triton
import triton.language as tl


@triton.jit
def _product(a, b, out, PRECISION: tl.constexpr):
    outer, inner = tl.arange(0, 64), tl.arange(0, 128)
    left = tl.load(a + outer[:, None] * 128 + inner)
    right = tl.load(b + inner[:, None] * 64 + outer)
    tl.store(out + outer[:, None] * 64 + outer, tl.dot(left, right, input_precision=PRECISION))


def default(a, b, out):
    _product[(1,)](a, b, out, None, num_stages=1)


def ieee(a, b, out):
    _product[(1,)](a, b, out, "ieee", num_stages=1)
