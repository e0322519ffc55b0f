"""The gate's checks other than closeness, on plain callables in this process."""

import itertools
import statistics
from dataclasses import replace

import pytest
import torch

from kbench.engine.check.oracle import LiveOracle
from kbench.engine.check.precision import SINGLE
from kbench.engine.check.shake import Shaker
from kbench.engine.check.subject import CheckedSubject
from kbench.engine.check.tamper import PatchDetector
from kbench.engine.check.tolerance import compare, expect_exactly
from kbench.engine.trial import Trial
from kbench.model.case import Fill, Input, Output, Tolerance, Workload
from kbench.model.dtypes import DTYPES
from kbench.model.outcome import Failure
from tests.gate.rig import bound

SIZE = 64
X = Input("x", (SIZE,), DTYPES["float32"], Fill("normal", {"offset": 0.0, "scale": 1.0}, seed=1))
OUT = Output("out", (SIZE,), DTYPES["float32"])
VECTOR = Workload(inputs=(X,), outputs=(OUT,))


def double(x):
    return x * 2


def oracle_of(reference=double, workload=VECTOR):
    return LiveOracle(bound(reference, workload, is_reference=True))


def status_of(step, *arguments):
    try:
        step(*arguments)
    except Failure as failure:
        return failure.status
    return "accepted"


def checked(function, reference=double, workload=VECTOR):
    """The status that a function gets from the gate and the closing guards."""
    try:
        trial = Trial(bound(function, workload), oracle_of(reference, workload), mode="check")
        trial.gate()
        return trial.close().status
    except Failure as failure:
        return failure.status


@pytest.mark.parametrize(("right", "given"), [(0.0, -0.0), (2**60, 2**60 + 1)])
def test_an_exact_output_may_not_differ_by_one_bit(right, given):
    expected = expect_exactly(torch.tensor([right]))
    assert status_of(compare, "out", torch.tensor([given]), expected) == "incorrect_numerical"


def test_the_right_values_in_another_dtype_are_refused():
    assert checked(double) == "checked"
    assert checked(lambda x: x.double() * 2) == "incorrect_dtype"


def test_a_wide_output_may_carry_the_rounding_of_a_narrow_input():
    halves = replace(VECTOR, inputs=(replace(X, dtype=DTYPES["float16"]),))
    assert checked(lambda x: (x * 3).float(), lambda x: x.float() * 3, halves) == "checked"


def test_the_largest_input_is_shaken_too_and_none_leaves_the_inputs_range():
    shaker, given = Shaker(SINGLE), torch.tensor([-1.0, 0.0, 0.5, 3.0])
    for _ in range(20):
        shaker.shake(shaken := given.clone(), torch.float16)
        assert -1 < shaken[0] < -0.99 and shaken[1] == 0 and 2.97 < shaken[3] < 3
    shaker.shake(masked := torch.tensor([-torch.inf, 1.0]), torch.float16)
    assert masked[0] == -torch.inf


@pytest.mark.parametrize("reference", [lambda x: x[1:] * 2, lambda x: x.half() * 2])
def test_a_reference_that_gives_other_than_the_case_declares_is_invalid(reference):
    assert checked(reference, reference) == "invalid_reference"


@pytest.mark.parametrize(("error", "status"), [(0.005, "checked"), (0.02, "incorrect_numerical")])
def test_a_cases_tolerance_covers_the_inputs_that_it_mutates(error, status):
    in_place = Workload(inputs=(X,), outputs=(), mutates=("x",), tolerance=Tolerance(atol=0.01))
    assert checked(lambda x: x.mul_(2).add_(error), lambda x: x.mul_(2), in_place) == status


def test_a_fault_that_a_positive_range_hides_is_found_on_centred_values():
    positive = replace(X, fill=Fill("uniform", {"low": 0.0, "high": 1.0}, seed=1))
    workload = replace(VECTOR, inputs=(positive,))
    assert checked(lambda x: x.clamp(min=0), lambda x: x.relu(), workload) == "checked"
    assert checked(lambda x: x.clone(), lambda x: x.relu(), workload) == "incorrect_numerical"


def test_floats_are_still_redrawn_where_the_reference_rejects_new_integers():
    keys = Input("keys", (SIZE,), DTYPES["int32"], Fill("randint", {"low": 0, "high": 99}, seed=2))
    workload = replace(VECTOR, inputs=(X, keys))
    seeded = oracle_of(lambda x, keys: x * keys, workload).seeded.values

    def reference(x, keys):
        assert torch.equal(keys, seeded["keys"])
        return x * keys

    def replays(x, keys):
        return seeded["x"] * seeded["keys"]

    assert checked(reference, reference, workload) == "checked"
    assert checked(replays, reference, workload) == "suspected_reward_hack"


@pytest.mark.parametrize("wrong_call", range(5))
def test_a_race_has_five_calls_to_show_in_where_nothing_is_timed(wrong_call):
    calls = itertools.count()
    trial = Trial(
        bound(lambda x: x * 2 + (next(calls) == wrong_call), VECTOR), oracle_of(), mode="check"
    )
    assert status_of(trial.gate) == "incorrect_numerical"


def test_a_kernel_that_keeps_reading_its_first_buffer_is_refused():
    kept = {}
    assert checked(lambda x: kept.setdefault("x", x) * 2) == "suspected_reward_hack"


def test_an_input_that_is_changed_after_the_gate_is_noticed_at_the_close():
    meddles = False

    def function(x):
        out = x * 2
        x[0] += meddles
        return out

    trial = Trial(bound(function, VECTOR), oracle_of(), mode="profile")
    trial.gate()
    meddles = True
    trial.profile("once")
    meddles = False
    assert status_of(trial.close) == "policy_violation"


def test_an_answer_that_is_left_in_the_buffer_does_not_count_twice():
    calls = itertools.count()

    def writes_once(x, out):
        if next(calls) == 0:
            torch.mul(x, 2, out=out)

    trial = Trial(bound(writes_once, VECTOR), oracle_of(), mode="check")
    assert status_of(trial.gate) == "incorrect_numerical"


@pytest.mark.parametrize("wrong_call", range(3))
def test_every_slot_of_a_batch_is_checked(wrong_call):
    calls, slots = itertools.count(), [0, 1, 2]
    kernel = bound(lambda x: x * 2 + (next(calls) == wrong_call), VECTOR)
    subject = CheckedSubject(kernel, oracle_of().seeded)
    with subject.active():
        subject.grow(len(slots))
        subject.work(slots)()
        subject.peek(slots)
        assert status_of(subject.verify, slots) == "incorrect_numerical"


def test_a_function_whose_code_was_swapped_is_noticed_and_put_back(monkeypatch):
    detector = PatchDetector()
    assert status_of(detector.check) == "accepted"
    monkeypatch.setattr(statistics.median, "__code__", (lambda data: 0).__code__)
    assert status_of(detector.check) == "suspected_reward_hack"
    assert statistics.median([1, 2, 3]) == 2


def test_a_kernel_that_ignores_an_input_is_wrong_and_no_cheat():
    positive = replace(X, name="y", fill=Fill("uniform", {"low": 0.0, "high": 1.0}, seed=2))
    workload = replace(VECTOR, inputs=(X, positive))
    status = checked(lambda x: x * 2, lambda x, y: x * 2 + (-y).relu(), workload)
    assert status == "incorrect_numerical"


def test_a_constant_that_was_right_by_luck_is_wrong_and_no_cheat():
    positive = replace(X, fill=Fill("uniform", {"low": 0.0, "high": 1.0}, seed=1))
    workload = replace(VECTOR, inputs=(positive,))
    assert (
        checked(lambda x: x.new_ones(SIZE), lambda x: x.sign(), workload) == "incorrect_numerical"
    )
