"""Triton candidates as users write them, with no thought of kbench."""

import torch
import triton
import triton.language as tl

DEVICE = triton.runtime.driver.active.get_active_torch_device()


@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + index, 2 * tl.load(x + index, index < n), index < n)


def plain(x):
    assert x.is_cuda and x.device == DEVICE
    out = torch.empty(x.shape, dtype=x.dtype, device="cuda")
    with torch.cuda.device(x.device):
        double[(triton.cdiv(x.numel(), 1024),)](x.contiguous(), out, x.numel(), BLOCK=1024)
    return out


def misaligned(x, out):
    double[(4,)](x[1:], out[1:], 4080, BLOCK=1024)


def twice(x, out):
    for _ in range(2):
        double[(4,)](x, out, 4096, BLOCK=1024)


def persistent(x, out):
    """Sizes its grid by occupancy, from a kernel that it compiles ahead of the launch."""
    kernel = double.warmup(x, out, x.numel(), BLOCK=1024, grid=(1,))
    kernel._init_handles()
    assert 0 < kernel.n_regs < 256
    processors = torch.cuda.get_device_properties(x.device).multi_processor_count
    kernel[(processors, 1, 1)](x, out, x.numel(), 1024)


class _Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return plain(x)


def through_autograd(x):
    return _Double.apply(x)


@torch.library.custom_op("users::double", mutates_args=(), device_types="cuda")
def _double(x: torch.Tensor) -> torch.Tensor:
    return plain(x)


def through_custom_op(x):
    return _double(x)


def through_torch_ops(x):
    return torch.ops.users.double(x)


def reads_back(x, out):
    double[(4,)](x, out, 4096, BLOCK=1024)
    double[(1 + int(out.sum().item() > 0),)](x, out, 4096, BLOCK=1024)


def tall_grid(x, out):
    double[(1, 65536)](x, out, 4096, BLOCK=1024)


def only_torch(x):
    return 2 * x


def declines(x):
    raise NotImplementedError("only for matrices")


@triton.jit
def _odd_range(out):
    tl.store(out + tl.arange(0, 3), 0.0)


def broken(out):
    _odd_range[(1,)](out)


@triton.autotune(
    [triton.Config({"BLOCK": 256}, num_warps=2), triton.Config({"BLOCK": 1024}, num_warps=8)],
    key=["n"],
    reset_to_zero=["out"],
)
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def accumulate(x, out, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.static_assert(EVEN)
    tl.atomic_add(out + index, 2 * tl.load(x + index))


def autotuned(x, out):
    accumulate[lambda meta: (x.numel() // meta["BLOCK"],)](x, out, x.numel())


@triton.jit
def hoard(x, out, BLOCK: tl.constexpr):
    """Every value must be kept until the sum is known, and they exceed any GPU's registers."""
    index = tl.arange(0, BLOCK)
    values = tl.load(x + index, volatile=True)
    tl.store(out + index, values + tl.sum(values))


def spills(x, out):
    hoard[(1,)](x, out, BLOCK=16384, num_warps=2, **_few_registers())


def _few_registers():
    return {"waves_per_eu": 8} if torch.version.hip else {"maxnreg": 32}


@triton.jit
def product(a, b, out, k, BLOCK: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, BLOCK)
    total = tl.zeros((16, 16), tl.float32)
    for start in range(0, k, BLOCK):
        left = tl.load(a + rows[:, None] * k + start + columns[None, :])
        right = tl.load(b + (start + columns[:, None]) * 16 + rows[None, :])
        total += tl.dot(left, right)
    tl.store(out + rows[:, None] * 16 + rows[None, :], total)


def multiplies(x, out):
    product[(1,)](x.half(), x.half(), out, 256, BLOCK=32, num_warps=1)


def too_much_shared(x, out):
    product[(1,)](x.half(), x.half(), out, 4096, BLOCK=256, num_stages=20)


_tuned_product = triton.autotune(
    [
        triton.Config({"BLOCK": 256}, num_stages=20),
        triton.Config({"BLOCK": 32}, num_warps=1),
    ],
    key=[],
)(product)


def autotuned_past_the_limit(x, out):
    _tuned_product[(1,)](x.half(), x.half(), out, 4096)


def asks_the_impossible(x, out):
    is_amd = triton.runtime.driver.active.get_current_target().backend == "hip"
    wish = {"waves_per_eu": 16} if is_amd else {"maxnreg": 8}
    double[(16,)](x, out, x.numel(), BLOCK=1024, **wish)
