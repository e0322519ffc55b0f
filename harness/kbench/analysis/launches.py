"""How the launches of two calls differ."""

import re
from collections import Counter
from collections.abc import Sequence

from kbench.model.launches import Launch, launch_count
from kbench.text import at_most

_LISTED = 4
_NOISE = re.compile(r"^void |\(anonymous namespace\)::|at::native::")
_ARGUMENTS = re.compile(r"(?<=\w)[<(].*")


def plain_name(name: str) -> str:
    """A C++ kernel's name without the parts that most of torch's have in common."""
    return _NOISE.sub("", name)


def dimensions(sizes: Sequence[int] | None) -> str:
    return re.sub("(×1)+$", "", "×".join(map(str, sizes or ())))


def changed_launches(
    base: Sequence[Launch] | None, head: Sequence[Launch] | None
) -> tuple[str, ...]:
    """Durations are left to the verdict. A side with no record is no change."""
    if base is None or head is None:
        return ()
    before, after = _counts(base), _counts(head)
    if before == after:
        shapes = (
            f"{_stem(name)}: {change}" for name in after for change in _reshaped(name, base, head)
        )
        return tuple(at_most(list(shapes), _LISTED))
    gone, new = (_by_stem(counts) for counts in (before - after, after - before))
    parts = [f"-{_times(*each)}" for each in (gone - new).items()]
    parts += [f"+{_times(*each)}" for each in (new - gone).items()]
    parts += [f"another variant of {name}" for name in gone & new]
    totals = launch_count(base), launch_count(head)
    heading = "launches changed" if totals[0] == totals[1] else "launches {} -> {}".format(*totals)
    return (f"{heading} ({', '.join(at_most(parts, 2 * _LISTED))})",)


def _stem(name: str) -> str:
    return _ARGUMENTS.sub("", plain_name(name))


def _counts(launches: Sequence[Launch]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for launch in launches:
        counts[launch.name] += launch.count
    return counts


def _by_stem(counts: Counter[str]) -> Counter[str]:
    return Counter(map(_stem, counts.elements()))


def _times(name: str, count: int) -> str:
    return name if count == 1 else f"{name} ×{count}"


def _reshaped(name: str, base: Sequence[Launch], head: Sequence[Launch]) -> list[str]:
    changes = []
    for figure in ("grid", "block"):
        old, new = (
            " and ".join(sorted({dimensions(getattr(e, figure)) for e in side if e.name == name}))
            for side in (base, head)
        )
        if old and new and old != new:
            changes.append(f"{figure} {old} -> {new}")
    return changes
