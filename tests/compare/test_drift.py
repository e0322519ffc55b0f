import numpy as np
import pytest

from kbench.stats.changepoints import Doubt, follow


def noisy(*stretches, sigma=0.015, seed=0):
    times = np.concatenate([np.full(count, float(time)) for count, time in stretches])
    return list(np.log(times) + np.random.default_rng(seed).normal(0, sigma, len(times)))


def test_each_step_is_found_at_its_run():
    course = follow(noisy((100, 100), (150, 125), (115, 112)), 0, 10)
    assert [index for index, _ in course.steps] == [100, 250]
    assert [size for _, size in course.steps] == pytest.approx([25, -10.4], abs=2)


def test_ten_steps_of_two_percent_are_a_regression():
    course = follow(np.log([100 * 1.02**night for night in range(11)]), 0, 10)
    assert (course.state, course.steps) == ("regressed", ())
    assert course.latest_level / course.baseline_level == pytest.approx(1.219, abs=0.001)
    course = follow(noisy(*((5, 100 * 1.02**step) for step in range(11))), 0, 10)
    assert course.state == "regressed"
    assert course.latest_level / course.baseline_level == pytest.approx(1.22, abs=0.03)


@pytest.mark.parametrize(
    ("stretches", "baseline", "state", "steps"),
    [
        ([(1, 100), (1, 130)], 0, "regressed", 1),
        ([(30, 100), (1, 130)], 0, "regressed", 1),
        ([(20, 100), (1, 160), (20, 100)], 0, "steady", 0),
        ([(20, 100), (1, 160), (1, 130), (1, 100)], 0, "steady", 0),
        ([(10, 100), (10, 130), (10, 100)], 0, "steady", 2),
        ([(10, 100), (10, 70)], 0, "improved", 1),
        ([(10, 100), (10, 50), (10, 70)], 0, "regressed", 2),
        ([(10, 100), (10, 50), (10, 70)], 20, "steady", 2),
        ([(10, 100), (10, 130)], 12, "steady", 1),
        ([(10, 100), (10, 107)], 0, "steady", 1),
    ],
)
def test_states(stretches, baseline, state, steps):
    course = follow(noisy(*stretches, sigma=0.005), baseline, 10)
    assert (course.state, len(course.steps)) == (state, steps)


@pytest.mark.parametrize("sigma", [0.02, 0.06])
def test_noise_alone_regresses_none_of_many_series(sigma):
    courses = [follow(noisy((60, 100), sigma=sigma, seed=s), 0, 10, Doubt(200)) for s in range(200)]
    assert not any(course.state == "regressed" for course in courses)
    assert sum(bool(course.steps) for course in courses) <= 4
