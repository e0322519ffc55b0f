"""References as people write them."""

import copy
import math

import pytest
import torch
from torch.nn import functional as F

from benchmarks.gate.problem import normal
from kbench.model.case import Tolerance
from tests.gate.rig import Gate

X = normal(32, 64)
HALF_X = normal(32, 64, dtype="bfloat16")


def is_dropout(x, out):
    kept = out != 0
    torch.testing.assert_close(out[kept], 2 * x[kept])
    return 0.4 < kept.float().mean() < 0.6


def test_the_oracle_stays_wide_through_the_references_own_casts():
    gate = Gate(lambda x: x.float() / 3 + x.to(torch.float32) / 7, tolerance=Tolerance(1), x=X)
    wide = gate.values["x"].double()
    assert torch.equal(gate.oracle().seeded.expected["out"].values, wide / 3 + wide / 7)


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: F.dropout(x, 0.02),
        lambda x: x + 1e-2 * torch.randn_like(x),
        lambda x: torch.multinomial(x.softmax(-1), 1),
    ],
)
def test_a_random_reference_is_invalid_and_is_told_of_check(reference):
    outcome = Gate(reference, x=X)(reference)
    assert outcome.status == "invalid_reference"
    assert "random" in outcome.reason
    assert "`check`" in outcome.reason


def test_a_reference_whose_sums_go_in_another_order_each_time_is_not_random():
    def atomics(x):
        return x[:, torch.randperm(64)].cumsum(-1)[:, -1] + sum(x[:, torch.randperm(64)].T)

    assert Gate(atomics, x=X).passes(lambda x: 2 * x.sum(-1))


@pytest.mark.parametrize("x", [X, HALF_X])
@pytest.mark.parametrize(
    "drawing",
    [
        lambda x: x + torch.randn_like(x),
        lambda x: x * (torch.rand(x.shape) > 0.5),
        lambda x: x + torch.empty_like(x).uniform_(),
        lambda x: (
            x + torch.randn(x.shape, dtype=x.dtype, generator=torch.Generator().manual_seed(1))
        ),
        lambda x: F.dropout(x, 0.25),
        lambda x: torch.nn.Linear(64, 64, dtype=x.dtype).requires_grad_(False)(x),
    ],
)
def test_the_oracle_sees_the_draws_of_a_reference_that_seeds_itself(drawing, x):
    def seeded(seed):
        return lambda x: (torch.manual_seed(seed), drawing(x))[1]

    gate = Gate(seeded(0), x=x)
    outcome = gate(seeded(0))
    assert (outcome.status, outcome.warnings) == ("checked", ())
    assert outcome.accuracy.max_absolute_error < 0.05
    assert not gate.passes(lambda x: seeded(0)(x) * 1.2)


@pytest.mark.parametrize("x", [X, HALF_X, normal(32, 64, dtype="float16")])
@pytest.mark.parametrize(
    "written",
    [
        lambda x, info: x.where(x > 0, info.min),
        lambda x, info: x * 1e-3 / ((x * 1e-3).square() + info.eps).sqrt(),
        lambda x, info: x.relu().clamp(min=info.tiny).log(),
    ],
)
def test_finfo_describes_the_cases_dtype_in_the_oracle_too(written, x):
    gate = Gate(lambda x: written(x, torch.finfo(x.dtype)), x=x)
    assert gate.passes(lambda x: written(x.double(), torch.finfo(x.dtype)).to(x.dtype))
    assert not gate.passes(lambda x: written(x.double(), torch.finfo(torch.float64)).to(x.dtype))
    assert isinstance(torch.finfo, type)


def test_an_extreme_that_the_oracle_cannot_see_coming_is_still_finite():
    gate = Gate(lambda x: (x / (x > 0)).nan_to_num(), x=X)
    assert gate.passes(lambda x: x.where(x > 0, torch.finfo(x.dtype).min))
    assert not gate.passes(lambda x: x.relu())
    assert not gate.passes(lambda x: x.where(x > 0, -math.inf))


@pytest.mark.parametrize(
    "rounded",
    [
        lambda x: x.to(torch.bfloat16).to(x.dtype),
        lambda x: x.half().reshape(-1).float().view_as(x),
        lambda x: x.to(torch.float8_e4m3fn).to(x.dtype),
        lambda x: (x * 32).round() / 32,
    ],
)
def test_rounding_on_purpose_is_not_skipped_unnoticed(rounded):
    gate = Gate(lambda x, w: rounded(x) @ w, x=X, w=normal(64, 16))
    assert gate.passes(lambda x, w: (rounded(x).double() @ w.double()).float())
    skipped = gate(lambda x, w: x @ w)
    assert skipped.status == "incorrect_numerical" or "skipping the rounding" in skipped.reason
    assert not Gate(rounded, x=X).passes(lambda x: x.clone())


def test_a_reference_that_computes_in_a_narrow_type_admits_a_wider_kernel():
    gate = Gate(lambda x, w: (x.bfloat16() @ w.bfloat16()).float(), x=X, w=normal(64, 16))
    assert gate.passes(lambda x, w: x @ w)


def test_weights_and_workspaces_that_a_reference_closes_over_are_widened_and_left_alone():
    weight = torch.linspace(-1, 1, 64 * 64).view(64, 64).bfloat16()
    workspace = torch.empty(32, 64, dtype=torch.bfloat16)

    def reference(x):
        torch.matmul(x.to(weight.dtype), weight, out=workspace)
        workspace.tanh_()
        return workspace

    gate = Gate(reference, x=HALF_X)
    outcome = gate(lambda x: (x.double() @ weight.double()).tanh().bfloat16())
    assert (outcome.status, outcome.warnings) == ("checked", ())
    assert outcome.labels["oracle_dtype"] == "float64"
    assert weight.dtype == workspace.dtype == torch.bfloat16


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: torch.from_numpy(x.numpy().astype("float32") * 3),
        lambda x: (x.view(torch.int32) & 0x7FFFFFFF).view(torch.float32) * 3,
    ],
)
def test_an_oracle_that_is_not_in_float64_is_a_warning(reference):
    gate = Gate(reference, x=X)
    assert gate(reference).warnings == ("narrow_oracle",)
    assert not gate.passes(lambda x: reference(x) * 1.01)


def test_a_reference_that_refuses_shaken_inputs_is_judged_by_the_cap_alone():
    def reference(x):
        assert torch.equal(x, x.T)
        return x * 3

    gate = Gate(reference, x=torch.eye(9) + 1)
    assert gate(reference).labels["rule"] == "cap-1"
    assert not gate.passes(lambda x: x * 3.01)


def test_a_check_judges_in_place_of_the_tolerance():
    gate = Gate(lambda x: F.dropout(x, 0.5), check=is_dropout, x=X)
    outcome = gate(lambda x: 2 * x * (torch.rand_like(x) < 0.5))
    assert (outcome.status, outcome.warnings) == ("checked", ())
    assert outcome.labels["rule"] == "check valid"
    assert "valid returned False" in gate(lambda x: 2 * x).reason
    assert "Tensor-likes are not close" in gate(lambda x: x * (torch.rand_like(x) < 0.5)).reason
    assert gate(lambda x: F.dropout(x, 0.5).double()).status == "incorrect_dtype"


def test_a_check_sees_every_call_and_cannot_spoil_the_next():
    def valid(x, out, expected):
        assert expected["out"].dtype == torch.float64
        return out.sub_(expected["out"]).abs().max() < 1e-3 and x.zero_() is x

    calls = iter(range(99))
    gate = Gate(lambda x: x * 2, check=valid, x=X)
    assert gate.passes(lambda x: x + x)
    assert "wrong on check 3" in gate(lambda x: x + x + (next(calls) == 2)).reason


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda out: False, "refuses the reference's own outputs"),
        (lambda out: out.nonsense, "AttributeError"),
        (lambda out: out > 0, "ambiguous"),
        (lambda result: True, "requires result, which nothing fills"),
        (lambda x: True, "takes no output"),
    ],
)
def test_a_broken_check_is_the_cases_fault(check, message):
    outcome = Gate(lambda x: x * 2, check=check, x=X)(lambda x: x + x)
    assert outcome.status == "invalid_reference"
    assert message in outcome.reason


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "build",
    [
        lambda: torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(),
        lambda: torch.nn.Sequential(torch.nn.Conv1d(16, 8, 3), torch.nn.BatchNorm1d(8)),
        lambda: torch.nn.Sequential(torch.nn.Dropout(), torch.nn.SiLU()).eval(),
    ],
)
def test_the_exact_answer_of_a_module_passes(build, dtype):
    module = build().to(getattr(torch, dtype)).requires_grad_(False)
    exact = copy.deepcopy(module).double()
    outcome = Gate(lambda x: module(x), x=normal(2, 16, 32, dtype=dtype))(
        lambda x: exact(x.double()).to(x.dtype)
    )
    assert (outcome.status, outcome.warnings) == ("checked", ())


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: x[:0] * 2,
        lambda x: x * torch.logspace(-44, 0, 64),
        lambda x: x * math.nan,
        lambda x: (x.double() * 200).exp(),
        lambda x: x[x > 0],
        lambda x: torch.fft.irfft(torch.fft.rfft(x) * 2),
    ],
)
def test_odd_outputs_are_judged_like_any_other(reference):
    assert Gate(reference, x=X).passes(lambda x: reference(x))
