"""What the activities of one call add up to."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from kbench.model.launches import Launch, launch_count
from kbench.text import clipped
from kbench.tracing import Activity

_LONGEST_NAME = 400  # A C++ template's name can run to many kilobytes, and every row stores it.
_MOST_LAUNCHES = 100


def span_ns(activities: Sequence[Activity]) -> int:
    """From the first start to the last end, on any stream."""
    if not activities:
        return 0
    return max(each.end_ns for each in activities) - min(each.start_ns for each in activities)


def idle_ns(activities: Sequence[Activity]) -> int:
    """The part of the span in which no stream was at work."""
    idle, busy_until = 0, min((each.start_ns for each in activities), default=0)
    for each in sorted(activities, key=lambda each: each.start_ns):
        idle += max(each.start_ns - busy_until, 0)
        busy_until = max(busy_until, each.end_ns)
    return idle


def signature(activities: Sequence[Activity]) -> Hashable:
    """Calls that launch the same have equal signatures. Streams may run in any order."""
    return frozenset(Counter((each.name, each.grid, each.block) for each in activities).items())


def launches_of(activities: Sequence[Activity]) -> tuple[Launch, ...]:
    """Group the activities, in the order of their first starts."""
    durations: dict[Launch, list[int]] = {}
    for each in sorted(activities, key=lambda each: each.start_ns):
        kind = Launch(each.name, 0, 0, each.grid, each.block, each.registers, each.shared_bytes)
        durations.setdefault(kind, []).append(each.end_ns - each.start_ns)
    launches = [
        replace(
            kind,
            name=clipped(kind.name, _LONGEST_NAME),
            count=len(own),
            duration_ns=float(sum(own)),
        )
        for kind, own in durations.items()
    ]
    if len(launches) <= _MOST_LAUNCHES:
        return tuple(launches)
    # The cut goes by order and not by duration, so that two runs list the same launches.
    listed, rest = launches[: _MOST_LAUNCHES - 1], launches[_MOST_LAUNCHES - 1 :]
    return *listed, Launch("(others)", launch_count(rest), sum(each.duration_ns for each in rest))
