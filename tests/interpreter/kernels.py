"""Steps for `apply`. Each is right, or with WRONG has a small fault of its own kind."""

import triton
import triton.language as tl
from triton.language import static_range
from triton.language.extra import libdevice
from triton.language.extra.cuda.libdevice import erfc
from triton.language.extra.hip import libdevice as amd
from triton.language.extra.libdevice import log1p
from triton.language.math import rsqrt


@triton.jit
def apply(source, target, factor, STEP: tl.constexpr, WRONG: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(target + at, STEP(tl.load(source + at), factor, WRONG))


@triton.jit
def arithmetic(x, factor, WRONG: tl.constexpr):
    if WRONG:
        return (x.to(tl.float32) * x + -x).to(x.dtype)
    else:
        return x * x + -x


@triton.jit
def comparison(x, factor, WRONG: tl.constexpr):
    return tl.where(x > -0.5 if WRONG else x < -0.5, x, tl.abs(x))


@triton.jit
def constant(x, factor, WRONG: tl.constexpr):
    return x + tl.full(x.shape, 0.31 if WRONG else 0.3, tl.bfloat16)


@triton.jit
def fused(x, factor, WRONG: tl.constexpr):
    return tl.clamp(tl.fma(x, x, -x if WRONG else x), 0.0, 2.0)


@triton.jit
def reduction(x, factor, WRONG: tl.constexpr):
    return x.sum(1, keep_dims=True) + (tl.min(x) if WRONG else tl.max(x)) + tl.zeros_like(x)


@triton.jit
def scan(x, factor, WRONG: tl.constexpr):
    return tl.cumsum(x, 0, reverse=not WRONG)


@triton.jit
def _larger(a, b):
    if a > b:
        return a
    else:
        return b


@triton.jit
def branching_scan(x, factor, WRONG: tl.constexpr):
    return tl.associative_scan(x, 0 if WRONG else 1, _larger)


@triton.jit
def dot(x, factor, WRONG: tl.constexpr):
    return tl.dot(x, x.T if WRONG else x)


@triton.jit
def float8_dot(x, factor, WRONG: tl.constexpr):
    twice = tl.join(x, x).reshape(16, 32)  # A GPU multiplies float8 32 at a time.
    return tl.dot(twice, twice.T) * (0.25 if WRONG else 0.5)


@triton.jit
def full_precision(x, factor, WRONG: tl.constexpr):
    return tl.dot(x, x, input_precision=None if WRONG else "ieee")


@triton.jit
def tf32(x, factor, WRONG: tl.constexpr):
    identity = (tl.arange(0, 16)[:, None] == tl.arange(0, 16)[None, :]).to(tl.float32)
    return tl.dot(x, identity, input_precision="tf32x3" if WRONG else "tf32")


@triton.jit
def to_bfloat16(x, factor, WRONG: tl.constexpr):
    return x.to(tl.bfloat16, fp_downcast_rounding="rtz" if WRONG else None)


@triton.jit
def ties(x, factor, WRONG: tl.constexpr):
    odd = tl.arange(0, 16)[None, :] * 2 + 257 + tl.zeros(x.shape, tl.int32)
    return (odd + 1 if WRONG else odd).to(tl.bfloat16)


@triton.jit
def to_e4m3(x, factor, WRONG: tl.constexpr):
    return (tl.clamp(x, -240, 240) if WRONG else x).to(tl.float8e4nv).to(tl.float32)


@triton.jit
def to_e5m2(x, factor, WRONG: tl.constexpr):
    return x.to(tl.float8e5, fp_downcast_rounding="rtz" if WRONG else None).to(tl.float32)


@triton.jit
def float_argument(x, factor, WRONG: tl.constexpr):
    return x * factor.to(tl.float16 if WRONG else tl.float32)


@triton.jit
def library(x, factor, WRONG: tl.constexpr):
    bent = libdevice.atan(x) if WRONG else libdevice.tanh(x)
    far = tl.extra.cuda.libdevice.pow(tl.abs(x), factor) + libdevice.isnan(x)
    return bent + far + erfc(x) + log1p(x * x) + amd.sinh(x) + rsqrt(1 + x * x)


@triton.jit
def logic(x, factor, WRONG: tl.constexpr):
    inside = (x > -1 or x < 1) if WRONG else (x > -1 and not x >= 1)
    return tl.where(inside, max(x, -0.5), 0)


@triton.jit
def loops(x, factor, WRONG: tl.constexpr):
    for index in range(-3, 0):
        x += (index // 2).to(tl.float32)  # It rounds toward zero.
    for constant in static_range(-3 if WRONG else -1, 0):
        x += constant // 2  # A constant rounds down.
    return x


@triton.jit
def assembly(x, factor, WRONG: tl.constexpr):
    if factor > 0:
        x = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)
    return x + 1 if WRONG else x


@triton.jit
def directed_rounding(x, factor, WRONG: tl.constexpr):
    return libdevice.add_rz(x, x)


@triton.jit
def _scalar(x):
    return x


@triton.jit
def mapped(x, factor, WRONG: tl.constexpr):
    return tl.map_elementwise(_scalar, x)


@triton.jit
def odd_range(x, factor, WRONG: tl.constexpr):
    return x + tl.sum(tl.arange(0, 12))


@triton.jit
def no_such_overload(x, factor, WRONG: tl.constexpr):
    return libdevice.tanh(x.to(tl.bfloat16))


@triton.jit
def changing_type(x, factor, WRONG: tl.constexpr):
    total = 0
    for _ in range(2):
        total += x
    return total / 2


@triton.jit
def false_assumption(x, factor, WRONG: tl.constexpr):
    tl.assume(factor < 0)
    return x


@triton.jit
def stray_gather(x, factor, WRONG: tl.constexpr):
    return tl.gather(x, tl.full(x.shape, 16, tl.int32), 0)


@triton.jit
def add_rows(source, target, ROWS: tl.constexpr):
    row, column = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    x = tl.load(source + row * 16 + column)
    tl.atomic_add(target + row * 0 + column, x, mask=row < ROWS)


@triton.jit
def add_first(source, target):
    first = tl.load(source + tl.arange(0, 1))
    tl.atomic_add(target + tl.arange(0, 256), tl.broadcast_to(first, [256]))


@triton.jit
def meet(counter, expected):
    tl.atomic_add(counter, 1)
    while tl.atomic_add(counter, 0) < expected:
        pass


@triton.jit
def scale(source, target, count, factor, BLOCK: tl.constexpr, FAULT: tl.constexpr = 0):
    tl.static_assert(FAULT != 3)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at, at < count) * factor
    if FAULT == 4:
        tl.atomic_add(target + at, x, at < count)
    else:
        tl.store(target + at, x * 1.01 if FAULT == 1 else x, at < count - (FAULT == 2))
