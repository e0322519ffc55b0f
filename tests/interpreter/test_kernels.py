"""What is emulated gives a GPU's verdict, and only what is missing is excused."""

import math

import numpy as np
import pytest
import torch
from scipy import special

from kbench_backends.languages.interpreter import libdevice
from tests.interpreter import kernels
from tests.interpreter.gate import SIDE, verdict

FACTOR = 1.2345
BF16 = {"dtype": "bfloat16"}
FP8 = {"dtype": "float8_e4m3fn", "out": "float32"}
EXACT = {"exact": True}


def launcher(step, wrong=False, factor=FACTOR):
    def launch(x, out):
        kernels.apply[(1,)](x, out, factor, getattr(kernels, step), wrong)

    return launch


def saturated(dtype):
    most = torch.finfo(dtype).max
    return lambda x: x.clamp(-most, most).to(dtype).float()


def library(x):
    unary = x.tanh() + x.erfc() + (x * x).log1p() + x.sinh() + (1 + x * x).rsqrt()
    return unary + x.abs() ** FACTOR


def even_neighbours(x):
    return torch.tensor([256 + 4 * ((i + 1) // 2) for i in range(SIDE)]).expand_as(x).to(x.dtype)


CLOSED = [
    ("arithmetic", lambda x: x * x - x, BF16 | EXACT),
    ("comparison", lambda x: torch.where(x < -0.5, x, x.abs()), BF16 | EXACT),
    ("constant", lambda x: x + torch.tensor(0.3, dtype=torch.bfloat16), BF16 | EXACT),
    ("fused", lambda x: (x * x + x).clamp(0, 2), BF16),
    ("reduction", lambda x: (x.sum(1, keepdim=True) + x.max()).expand_as(x), BF16),
    ("scan", lambda x: x.flip(0).cumsum(0).flip(0), BF16),
    ("branching_scan", lambda x: x.cummax(1).values, BF16 | EXACT),
    ("dot", lambda x: x @ x, BF16),
    ("to_bfloat16", lambda x: x.bfloat16(), {"out": "bfloat16"} | EXACT),
    ("ties", even_neighbours, BF16 | EXACT),
    ("to_e4m3", saturated(torch.float8_e4m3fn), {"scale": 400.0} | EXACT),
    ("to_e5m2", saturated(torch.float8_e5m2), {"scale": 5e4} | EXACT),
    ("float8_dot", lambda x: x.float() @ x.float().T, FP8),
    ("full_precision", lambda x: x @ x, {}),
    ("tf32", lambda x: torch.ldexp((x.frexp()[0] * 2048).trunc() / 2048, x.frexp()[1]), EXACT),
    ("float_argument", lambda x: x * FACTOR, EXACT),
    ("library", library, {}),
    ("logic", lambda x: torch.where(x.abs() < 1, x.clamp(min=-0.5), 0), EXACT),
    ("loops", lambda x: x - 3, {}),
]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(("step", "reference", "case"), CLOSED, ids=[row[0] for row in CLOSED])
def test_the_right_kernel_passes_and_the_wrong_one_is_refused(step, reference, case):
    right, wrong = (verdict(launcher(step, fault), reference, **case) for fault in (False, True))
    assert (right.status, right.reason) == ("checked", None)
    assert wrong.status == "incorrect_numerical"


@pytest.mark.parametrize(("rows", "status"), [(16, "checked"), (15, "incorrect_numerical")])
def test_bfloat16_atomics_on_one_address_all_count(rows, status):
    def launch(x):
        total = torch.zeros_like(x[0])
        kernels.add_rows[(1,)](x, total, rows)
        return total.repeat(SIDE, 1)

    assert verdict(launch, lambda x: sum(x).repeat(SIDE, 1), "bfloat16").status == status


def test_an_atomic_takes_a_broadcast_value():
    def launch(x, out):
        kernels.add_first[(1,)](x, out.zero_())

    assert verdict(launch, lambda x: x[0, 0].expand_as(x)).status == "checked"


@pytest.mark.parametrize(
    ("step", "missing"),
    [
        ("assembly", "inline assembly"),
        ("directed_rounding", "__nv_fadd_rz"),
        ("mapped", "tl.map_elementwise"),
    ],
)
def test_a_gap_is_skipped_by_name(step, missing):
    outcome = verdict(launcher(step), lambda x: x + 0)
    assert outcome.status == "skipped"
    assert missing in outcome.reason and "`kbench compile`" in outcome.reason


def test_a_gap_that_is_never_reached_excuses_nothing():
    found = [verdict(launcher("assembly", wrong, -1.0), lambda x: x + 0) for wrong in (False, True)]
    assert [outcome.status for outcome in found] == ["checked", "incorrect_numerical"]


def test_a_fallback_does_not_hide_a_gap():
    def launch(x, out):
        try:
            launcher("assembly")(x, out)
        except Exception:
            out.copy_(x)

    assert verdict(launch, lambda x: x + 0).status == "skipped"


@pytest.mark.parametrize(
    ("step", "status"),
    [
        ("odd_range", "compile_error"),
        ("no_such_overload", "compile_error"),
        ("changing_type", "compile_error"),
        ("false_assumption", "runtime_error"),
        ("stray_gather", "runtime_error"),
    ],
)
def test_an_ordinary_bug_stays_a_failure(step, status):
    assert verdict(launcher(step), lambda x: x + 0).status == status


@pytest.mark.parametrize(
    ("programs", "expected", "status"),
    [(2, 1, "checked"), (2, 2, "skipped"), (1, 2, "runtime_error")],
)
def test_waiting_is_excused_only_while_another_program_could_end_it(programs, expected, status):
    def launch(x):
        kernels.meet[(programs,)](torch.zeros(1, dtype=torch.int32), expected)
        return x + 0

    assert verdict(launch, lambda x: x + 0).status == status


@pytest.mark.parametrize(
    ("symbol", "arguments", "expected"),
    [
        ("__nv_erf", [0.5], math.erf(0.5)),
        ("__nv_erff", [0.5], math.erf(0.5)),
        ("__nv_erfcinvf", [0.3], special.erfcinv(0.3)),
        ("__nv_tgammaf", [-0.5], math.gamma(-0.5)),
        ("__nv_tgammaf", [-1.5], math.gamma(-1.5)),
        ("__nv_roundf", [-2.5], -3),
        ("__nv_rintf", [-2.5], -2),
        ("__nv_remainderf", [5.0, 3.0], math.remainder(5, 3)),
        ("__nv_fast_fdividef", [1.0, 4.0], 0.25),
        ("__nv_float2int_rd", [-0.5], -1),
        ("__nv_float2int_rn", [1e20], 2**31 - 1),
        ("__nv_isinfd", [math.inf], 1),
        ("__ocml_atan2_f32", [1.0, -1.0], math.atan2(1, -1)),
        ("__nv_popcll", [-1], 64),
        ("__nv_clzll", [5], 61),
        ("__nv_ffsll", [12], 3),
    ],
)
def test_library_functions(symbol, arguments, expected):
    (found,) = libdevice.call(symbol, [np.array([x]) for x in arguments], np.dtype(float))
    assert found == pytest.approx(expected, rel=1e-12)
