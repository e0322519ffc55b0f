"""A case's power to refuse."""

import pytest

from benchmarks.gate.problem import normal
from kbench.model.case import Tolerance
from tests.gate.rig import Gate


def test_an_ordinary_case_has_no_warning_and_no_remark():
    outcome = Gate(lambda x: x.softmax(-1), x=normal(8, 100))(lambda x: x.softmax(-1))
    assert (outcome.warnings, outcome.reason) == ((), None)


def test_a_step_that_the_dtype_hides_is_checked_on_smaller_values():
    p, g = normal(999, mean=4.0, std=0.5, dtype="bfloat16"), normal(999, dtype="bfloat16")
    gate = Gate(lambda p, g: p - 5e-3 * g, p=p, g=g)
    assert gate(lambda p, g: p.add(g, alpha=-5e-3)).warnings == ()
    assert "wrong with new ones for p" in gate(lambda p, g: p.clone()).reason


def test_values_about_zero_do_not_hide_a_lost_mean():
    gate = Gate(lambda x: x - x.mean(-1, True), x=normal(1, 30_000, dtype="bfloat16"))
    assert gate.passes(lambda x: x.sub(x.float().mean()).bfloat16())
    assert not gate.passes(lambda x: x.clone())


@pytest.mark.parametrize(
    ("reference", "remark"),
    [
        (lambda x: x * 1.005, "a copy of x would pass for out: choose inputs or attrs"),
        (lambda x: 100 + x.sign() / 2, "its own mean would pass for out: draw inputs"),
    ],
)
def test_an_impostor_that_no_scale_shakes_off_is_named(reference, remark):
    outcome = Gate(reference, x=normal(999, dtype="bfloat16"))(reference)
    assert (outcome.status, outcome.warnings) == ("checked", ("weak_case",))
    assert remark in outcome.reason


def test_where_zeros_pass_only_the_reference_has_a_result():
    def reference(x):
        return x.sign() + 1e9 - 1e9

    gate = Gate(reference, x=normal(999))
    assert gate(reference).warnings == ("weak_case",)
    outcome = gate(lambda x: x.sign())
    assert outcome.status == "invalid_reference"
    assert "zeros would pass for every output: scale the inputs" in outcome.reason


def test_a_check_that_passes_zeros_proves_nothing():
    outcome = Gate(lambda x: x * 2, check=lambda out: None, x=normal(99))(lambda x: x + x)
    assert outcome.status == "invalid_reference"
    assert "make the `check` stricter" in outcome.reason


def test_a_tolerance_that_passes_zeros_stands_with_a_warning():
    outcome = Gate(lambda x: x * 2, tolerance=Tolerance(100), x=normal(99))(lambda x: x)
    assert (outcome.status, outcome.warnings) == ("checked", ("weak_case",))
    assert "zeros would pass for every output: tighten the `tolerance`" in outcome.reason


@pytest.mark.parametrize(
    "reference", [lambda x: x * 0, lambda x: x * 0 + 1e-6, lambda x: x.softmax(-1).sum(-1) - 1]
)
def test_an_answer_that_is_constant_or_zero_is_only_a_warning(reference):
    outcome = Gate(reference, x=normal(99, 99))(lambda x: reference(x))
    assert (outcome.status, outcome.warnings) == ("checked", ("weak_case",))
