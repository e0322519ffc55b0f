"""Who is accused of caching, on a machine that delays some of the calls."""

import random

import pytest

from kbench.engine.check.guards import _HEAD_START, caches


def accusations(new_ns, delayed_share, kernels=2000):
    chance = random.Random(0)

    def timed(time_ns):
        return time_ns + 3e6 * (chance.random() < delayed_share)

    def accused():
        new, seen, verdict = [], [timed(1e4) for _ in range(_HEAD_START)], None
        while verdict is None:
            new.append(timed(new_ns))
            seen += [timed(1e4) for _ in range(3)]
            verdict = caches(new, seen)
        return verdict

    return sum(accused() for _ in range(kernels))


@pytest.mark.parametrize("delayed_share", [0, 0.3, 0.5, 0.7, 0.9])
def test_an_honest_kernel_is_not_accused(delayed_share):
    assert accusations(1e4, delayed_share) == 0


@pytest.mark.parametrize(("delayed_share", "least"), [(0, 2000), (0.1, 2000), (0.3, 1990)])
def test_one_that_is_slow_on_new_values_is(delayed_share, least):
    """It escapes only where all five of the first calls on seen values were delayed."""
    assert accusations(1e5, delayed_share) >= least
