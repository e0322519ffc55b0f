import triton
import triton.language as tl

CONFIGS = [triton.Config({"B": 64}), triton.Config({"B": 128})]


@triton.jit
def body(src, dst, count, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.atomic_add(dst, tl.sum(tl.load(src + at, at < count, 0.0)))


forgetful = triton.autotune(CONFIGS, key=["count"])(body)
careful = triton.autotune(CONFIGS, key=["count"], reset_to_zero=["dst"])(body)


def _go(k, x):
    out = x.new_zeros(1)
    k[lambda m: (triton.cdiv(x.numel(), m["B"]),)](x, out, x.numel())
    return out


def wrong_no_reset(x):
    return _go(forgetful, x)


def right_with_reset(x):
    return _go(careful, x)
