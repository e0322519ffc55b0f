"""A row's raw samples as a histogram that fits in a table cell."""

from dataclasses import dataclass

from kbench.model.rows import Row
from kbench.store.reader import samples_ns
from kbench.text import count, duration

_BINS = 24


@dataclass(frozen=True)
class Distribution:
    heights: tuple[float, ...]  # The tallest bar is 1. The last holds all that is past the scale.
    centre: float  # The reported time lies this many bars from the left.
    text: str


def distribution(row: Row) -> Distribution | None:
    if not (ordered := sorted(samples_ns(row))) or row.time_ns is None:
        return None
    low, high, p90 = ordered[0], ordered[-1], ordered[int(0.9 * (len(ordered) - 1))]
    # One stall must not squeeze all the other samples into the first bar.
    end = min(high, 2 * p90 - low)

    def position(time_ns: float) -> float:
        if time_ns > end:
            return _BINS + 0.5
        return (_BINS - 1e-6) * ((time_ns - low) / (end - low) if end > low else 0.5)

    counts = [0] * (_BINS + 1)
    for sample in ordered:
        counts[int(position(sample))] += 1
    text = f"{count(len(ordered), 'sample')} from {duration(low)} to {duration(high)}"
    text += f", {counts[-1]} of them over {duration(end)}" if counts[-1] else ""
    heights = tuple(number / max(counts) for number in counts)
    return Distribution(
        heights, max(0, position(row.time_ns)), f"{text}; stopped: {row.stop_reason}"
    )
