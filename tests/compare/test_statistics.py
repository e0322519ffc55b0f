"""The sequential test, on simulated rounds whose true ratio is known."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from kbench.stats.pairs import block_ratio, typical_ratio
from kbench.stats.sequential import Estimate, SequentialTest, critical_t, judge, looks, over_rounds


def decide(rule, draw):
    rounds = []
    while not (decision := rule.decide(rounds)):
        rounds.append(float(draw()))
    return *decision, len(rounds)


@pytest.mark.parametrize(
    ("speedup", "interval", "verdict"),
    [
        (1.05, (1.01, 1.09), "faster"),
        (0.95, (0.91, 0.99), "slower"),
        (1.02, (1.015, 1.025), "same"),
        (1.02, (1.005, 1.035), "inconclusive"),
        (0.90, (0.80, 1.01), "inconclusive"),
        (1.00, (0.96, 1.02), "inconclusive"),
    ],
)
def test_a_change_needs_both_the_interval_and_the_threshold(speedup, interval, verdict):
    assert judge(Estimate(speedup, interval), 3) == verdict


def test_few_rounds_give_the_ordinary_t_interval():
    logs = [0.01, 0.03, -0.01, 0.02, 0.04, 0.0]
    expected = stats.ttest_1samp(logs, 0).confidence_interval(0.99)
    assert np.log(over_rounds(logs, 0.01).interval) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("rows", [1, 8])
@pytest.mark.parametrize("tails", [3, 100])
def test_neither_looks_nor_rows_inflate_false_alarms(rows, tails):
    # With no threshold every row takes every look, and only the interval stands in the way.
    random, rule, trials = np.random.default_rng(rows), SequentialTest(0, rows), 1600 // rows
    alarms = sum(
        any(
            decide(rule, lambda: 0.05 * random.standard_t(tails))[0] != "inconclusive"
            for _ in range(rows)
        )
        for _ in range(trials)
    )
    assert 0 < alarms / trials <= 0.05


def test_five_percent_is_found_among_rounds_that_meet_bursts():
    random = np.random.default_rng(0)

    def draw():
        return -math.log(1.05) + random.normal(0, 0.2 if random.random() < 0.1 else 0.015)

    verdicts = Counter(decide(SequentialTest(3, 2), draw)[0] for _ in range(300))
    assert verdicts["slower"] >= 285
    assert not verdicts["faster"]


def test_quiet_rounds_stop_at_the_first_look_and_noisy_ones_at_the_budget():
    random = np.random.default_rng(0)
    assert decide(SequentialTest(3), lambda: random.normal(0, 0.002))[::2] == ("same", 4)
    assert decide(SequentialTest(3, max_rounds=12), lambda: random.normal(0, 1))[::2] == (
        "inconclusive",
        12,
    )
    assert looks(40) == (4, 6, 9, 14, 21, 32, 40)


def test_a_coarse_timer_cannot_make_ties_look_certain():
    one_tick = math.log(block_ratio([2000] * 4, [2500] * 4, "median"))
    assert SequentialTest(3, max_rounds=6).decide([one_tick] * 6)[0] == "slower"
    assert SequentialTest(3, max_rounds=6).decide([one_tick] * 6, 500 / 2000)[0] == "inconclusive"
    assert block_ratio([0, 0], [0, 0], "median") == 1


@pytest.mark.parametrize("freedom", [1, 2, 5, 11, 29, 39])
@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-4, 1e-9])
def test_the_critical_value_is_scipys(freedom, alpha):
    assert critical_t(freedom, alpha) == pytest.approx(stats.t.isf(alpha / 2, freedom), rel=1e-7)


def test_a_rounds_ratio_ignores_strays_and_the_cost_of_going_first():
    ratios = [1.1 * 1.04] * 6 + [1.1 / 1.04] * 6
    assert typical_ratio(ratios) == pytest.approx(1.1)
    assert typical_ratio([*ratios, 50]) == pytest.approx(1.1)


@pytest.mark.parametrize("noise", [0.005, 0.02])
def test_a_change_of_just_the_threshold_is_seldom_called_same(noise):
    chance = np.random.default_rng(0)
    verdicts = Counter(
        decide(SequentialTest(3), lambda: chance.normal(math.log(1.03), noise))[0]
        for _ in range(400)
    )
    assert verdicts["same"] <= 20
