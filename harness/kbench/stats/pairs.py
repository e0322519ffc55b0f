"""Two sides sampled in turns, in the order A B B A, so that a steady drift cancels."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement
from statistics import median

from kbench.stats.intervals import centre

MAX_BLOCK = 5

Block = Callable[[int], list[float]]  # A block takes that many samples of one side.


class Interrupted(float):
    """A sample in which one of the call's threads waited for a core."""


def uninterrupted(samples: Iterable[float]) -> list[float]:
    return [sample for sample in samples if not isinstance(sample, Interrupted)]


def abba(sides: Sequence[Block], count: int) -> list[list[float]]:
    """Each side's samples, from a block of each in order and then one of each in reverse."""
    there = [take(count) for take in sides]
    back = [take(count) for take in reversed(sides)]
    return [first + last for first, last in zip(there, reversed(back), strict=True)]


def block_size(samples: int, spent: float, target: float, most: int = MAX_BLOCK) -> int:
    """How many samples fit into `target`, if `samples` of them took `spent`.

    Blocks are short, so that a burst of load meets both sides. They hold more than one sample only
    where changing sides would otherwise take most of the time.
    """
    return max(1, min(most, int(target * samples / spent))) if spent else 1


def block_ratio(
    base_ns: Sequence[float],
    head_ns: Sequence[float],
    statistic: str,
    floors_ns: tuple[float, float] = (1.0, 1.0),
) -> float:
    """The speedup in one A B B A. A timer can read zero, so each side's time has a floor."""
    base, head = centre(base_ns, statistic), centre(head_ns, statistic)
    return max(base, floors_ns[0]) / max(head, floors_ns[1])


def median_ratio(ratios: Sequence[float]) -> float:
    """Take the median of the logarithms, so that swapping the sides gives exactly the inverse."""
    return math.exp(median(map(math.log, ratios)))


def typical_ratio(ratios: Sequence[float]) -> float:
    """The median of the geometric means of all pairs (Hodges and Lehmann).

    It ignores stray ratios as a median does, but varies less. It also lands between the ratios of
    A B and those of B A, where going first makes a difference.
    """
    pairs = combinations_with_replacement(map(math.log, ratios), 2)
    return math.exp(median(map(sum, pairs)) / 2)


def unresolved_share(sides: Iterable[tuple[float, float]]) -> float:
    """The share of a ratio that a timer cannot resolve, from each side's time and resolution.

    The two shares add in full, because times that nearly agree can round to neighbouring steps.
    """
    return sum(step / max(time, step) for time, step in sides if step)
