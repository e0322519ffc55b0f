"""How far the default rule lets an output be off, and what a refusal says."""

import math

import pytest
import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from benchmarks.gate.__main__ import problems_of
from benchmarks.gate.hardware import fast_tanh, tf32, without_tail
from benchmarks.gate.judges import verdicts
from benchmarks.gate.problem import normal
from kbench.engine.check import bands
from kbench.model.case import Tolerance
from tests.gate.rig import Gate

DTYPES = ["float64", "float32", "float16", "bfloat16"]


def changed(tensor, index, by):
    tensor = tensor.clone()
    tensor[index] += by
    return tensor


@pytest.mark.parametrize(("dtype", "steps"), list(zip(DTYPES, [256, 256, 2, 2], strict=True)))
def test_every_element_may_be_some_steps_off_and_not_many_more(dtype, steps):
    gate = Gate(lambda x: x * 3, x=normal(2000, dtype=dtype))
    slack = steps * torch.finfo(getattr(torch, dtype)).eps
    assert gate.passes(lambda x: (x.double() * 3 * (1 + 0.7 * slack)).to(x.dtype))
    assert not gate.passes(lambda x: (x.double() * 3 * (1 + 4 * slack)).to(x.dtype))


@pytest.mark.parametrize(("times", "passes"), [(3, True), (8, False)])
def test_a_kernel_may_be_a_few_times_as_far_off_as_the_reference(times, passes):
    def reference(x):
        return x + 1e5 - 1e5

    gate = Gate(reference, x=normal(2000))
    assert gate.passes(lambda x: x + times * (reference(x) - x)) == passes


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("scale", [1.0, 1e-3])
def test_a_large_element_excuses_no_other(dtype, scale):
    x = changed(torch.linspace(1, 2, 1000) * scale, 0, 3e4).to(getattr(torch, dtype))
    gate = Gate(lambda x: x * 1.5, x=x)
    assert gate.passes(lambda x: x + x / 2)
    assert not gate.passes(lambda x: changed(x * 1.5, 500, scale))


def test_a_large_element_raises_no_floor_under_tiny_ones():
    gate = Gate(lambda x: x * 2, x=changed(torch.linspace(1, 2, 1000) * 1e-9, 0, 1e6))
    assert not gate.passes(lambda x: (x * 2).where(x > 1, 0.0))


def test_an_unstable_element_excuses_a_few_others_and_no_more():
    x = torch.linspace(1, 2, 1000)
    x[0] = 1.5 + 2**-22  # Only the oracle sees that this one is past the step.
    gate = Gate(lambda x: x + ((x + 1000) - 1001.5 > 0), x=x)
    assert gate.passes(lambda x: x + (x > 1.5))
    assert not gate.passes(lambda x: changed(x + (x > 1.5), slice(900, 920), 0.1))


def test_a_narrow_input_excuses_only_its_own_part_of_a_wide_output():
    gate = Gate(lambda p, g: p - 1e-3 * g, p=normal(999), g=normal(999, dtype="bfloat16"))
    assert gate.passes(lambda p, g: p - 1e-3 * g.float())
    assert not gate.passes(lambda p, g: (p - 1e-3 * g).bfloat16().float())


def test_an_8_bit_output_must_be_rounded_to_the_nearest_value():
    fp8 = torch.float8_e4m3fn
    gate = Gate(lambda x: (x / 3).to(fp8), x=normal(4000, std=30.0, dtype="bfloat16"))
    assert gate.passes(lambda x: (x.float() * (1 / 3)).to(fp8))
    assert not gate.passes(lambda x: (x.float() * (1.1 / 3)).to(fp8))


def test_a_gpus_tanh_passes_in_16_bits_only():
    def fast(x):
        wide = x.float()
        return (wide * (1 + fast_tanh(wide / 2)) / 2).to(x.dtype)

    assert Gate(lambda x: F.silu(x), x=normal(9000, std=4.0, dtype="float16")).passes(fast)
    assert not Gate(lambda x: F.silu(x), x=normal(9000, std=4.0)).passes(fast)


def test_a_shake_keeps_probabilities_in_their_range():
    p = torch.linspace(0, 1, 500).bfloat16()
    outcome = Gate(lambda p: F.binary_cross_entropy(p, p, reduction="none"), p=p)
    assert outcome(outcome.reference).labels["rule"] == "bands-1"


@pytest.mark.parametrize(
    ("right", "given", "passes"),
    [
        (1e6, math.inf, True),
        (1e6, -math.inf, False),
        (1.0, math.inf, False),
        (-math.inf, math.inf, False),
        (-math.inf, 0.0, False),
        (-math.inf, -math.inf, True),
        (math.nan, math.nan, True),
        (math.nan, 0.0, False),
    ],
)
def test_a_value_that_is_not_finite_must_be_what_the_answer_rounds_to(right, given, passes):
    gate = Gate(lambda x: x.half(), x=torch.tensor([1, 2, right]))
    outcome = gate(lambda x: torch.tensor([1, 2, given], dtype=torch.float16))
    assert (outcome.status == "checked") == passes
    assert "within inf" not in (outcome.reason or "")


@pytest.mark.parametrize(("error", "passes"), [(0.0029, True), (0.0031, False)])
def test_a_tolerance_is_atol_and_rtol_of_the_oracle_and_nothing_else(error, passes):
    x = torch.tensor([1.0, -1.0] * 50, dtype=torch.float32)
    gate = Gate(lambda x: x * 2, tolerance=Tolerance(1e-3, 1e-3), x=x)
    assert gate.passes(lambda x: changed(x * 2, 7, error)) == passes


@pytest.mark.parametrize("precision", ["tf32", "float16", "bfloat16"])
def test_a_precision_admits_its_arithmetic_and_no_fault(precision):
    def narrow(x):
        return tf32(x) if precision == "tf32" else x.to(getattr(torch, precision)).float()

    def kernel(a, b):
        return narrow((narrow(a) @ narrow(b)).softmax(-1)) @ narrow(b)

    def reference(a, b):
        return (a @ b).softmax(-1) @ b

    inputs = {"a": normal(64, 64), "b": normal(64, 64)}
    assert not Gate(reference, **inputs).passes(kernel)
    assert Gate(reference, precision=precision, **inputs).passes(kernel)
    assert not Gate(reference, precision=precision, **inputs).passes(lambda a, b: kernel(a / 2, b))


def test_the_verdict_is_the_same_in_small_chunks_and_nothing_is_sorted(monkeypatch):
    called = set()

    class Listening(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            called.add(func.__name__)
            return func(*args, **(kwargs or {}))

    gate = Gate(lambda x: x.softmax(-1), x=normal(8, 500, std=4.0, dtype="bfloat16"))
    whole = gate(lambda x: x.softmax(-1).clamp(min=1e-6))
    monkeypatch.setattr(bands, "CPU_CHUNK", 333)
    with Listening():
        assert gate(lambda x: x.softmax(-1).clamp(min=1e-6)).reason == whole.reason
    assert "bincount" in called
    assert not called & {"sort", "argsort", "median", "quantile", "kthvalue", "topk", "unique"}


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x: without_tail(x * 2, 32), "only the last 6 of 70 along axis 1 are wrong"),
        (lambda x: without_tail(x * 2, 16, 0), "only the last 2 of 50 along axis 0 are wrong"),
        (lambda x: without_tail(x.view(-1) * 2, 128).view_as(x), "probably a tail"),
        (lambda x: x * 2.5, "about 1.25 times the answer"),
        (lambda x: changed(x * 2, (40, 60), 1), "out: 1 of 3,500 elements differ"),
        (lambda x: x * 2 + 1, "out: 3,500 of 3,500 elements differ"),
    ],
)
def test_a_refusal_begins_with_the_cause_if_there_is_one(kernel, cause):
    reason = Gate(lambda x: x * 2, x=normal(50, 70))(kernel).reason
    assert cause in reason.splitlines()[0]
    assert "the worst, at [" in reason
    assert "× the allowance" in reason


def test_a_rounding_step_in_an_integer_output_is_named_and_a_fault_is_not():
    gate = Gate(lambda x: (x * 21.3).round().to(torch.int8), x=normal(4000, dtype="bfloat16"))
    reason = gate(lambda x: (x.float() * 21.3).round().to(torch.int8)).reason
    assert all(word in reason for word in ("a rounding step", "`check`", "`tolerance`"))
    assert "rounding step" not in gate(lambda x: (x * 20).round().to(torch.int8)).reason


def test_ties_are_not_blamed_for_a_wrong_order():
    gate = Gate(lambda x: x.argsort(-1), x=normal(8, 100))
    assert "ties" not in gate(lambda x: x.argsort(-1, descending=True)).reason


@pytest.mark.parametrize("problem", problems_of("fitted"), ids=lambda problem: problem.name)
def test_the_benchmarks_kernels_get_their_verdicts_in_float16(problem, monkeypatch):
    monkeypatch.setattr("kbench.engine.check.explanation._LATE_WRITE_WAIT_S", 0)
    found = list(verdicts(problem, "float16", seed=0))
    assert [each for each in found if each.refused["kbench"] == each.honest] == []
    assert {each.honest for each in found} == {True, False}
