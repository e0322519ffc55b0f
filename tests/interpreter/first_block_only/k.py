import triton
import triton.language as tl


@triton.jit
def kern(X, Y, n, B: tl.constexpr):
    i = tl.arange(0, B)
    tl.store(Y + i, tl.load(X + i, i < n).to(tl.float32) * 2, i < n)


def first_block_only(x, out):
    kern[(1,)](x, out, x.numel(), 128)  # wrong beyond 128 elements
