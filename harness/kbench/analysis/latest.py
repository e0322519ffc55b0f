"""Which of many stored results are the latest word, and which were superseded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kbench.analysis.history import Night, into_nights
from kbench.model.comparison import Comparison, worst_first
from kbench.model.rows import Run


@dataclass(frozen=True)
class Latest:
    runs: tuple[Run, ...]  # No later run has measured their rows again. The newest is first.
    earlier_runs: tuple[Run, ...]  # The newest of these is first too.
    repeats: tuple[tuple[Night, Night], ...]  # Each latest night follows the one that it repeats.
    comparisons: tuple[Comparison, ...]
    earlier_comparisons: tuple[Comparison, ...]


def latest_of(runs: Sequence[Run], comparisons: Sequence[Comparison] = ()) -> Latest:
    """Beside repeated runs, a comparison is among the latest if its head is their commit."""
    nights = into_nights(runs)
    current: list[Night] = []
    earlier: list[Night] = []
    before: dict[int, Night] = {}
    later: dict[object, dict[object, Night]] = defaultdict(dict)  # The nearest night, by machine.
    for night in reversed(nights):
        keys = [(part.imported_from, row.key) for part in night.parts for row in part.results]
        again = {id(other): other for key in keys for other in later[key].values()}.values()
        # Other hardware at the same commit is part of the same night's work.
        repeated = any(n.machine == night.machine or n.commit != night.commit for n in again)
        (earlier if repeated else current).append(night)
        for other in (other for other in again if other.machine == night.machine):
            before.setdefault(id(other), night)
        for key in keys:
            later[key][night.machine] = night
    dated = {id(part) for night in nights for part in night.parts}
    commits = {None, *(night.commit for night in current)}
    joined = _joined(comparisons)
    old = [bool(earlier) and each.head.commit not in commits for each in joined]
    return Latest(
        runs=(*_parts(current), *(run for run in runs if id(run) not in dated)),
        earlier_runs=_parts(earlier),
        repeats=tuple((before[id(night)], night) for night in current if id(night) in before),
        comparisons=tuple(each for each, is_old in zip(joined, old, strict=True) if not is_old),
        earlier_comparisons=tuple(c for c, is_old in zip(joined, old, strict=True) if is_old)[::-1],
    )


def _parts(nights: Sequence[Night]) -> tuple[Run, ...]:
    return tuple(part for night in nights for part in night.parts)


def _joined(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Join the shards of each comparison: neighbours with the same sides and no row in common."""

    def heading(comparison: Comparison) -> Comparison:
        return replace(comparison, results=(), notes=(), left_out=())

    joined: list[Comparison] = []
    for each in comparisons:
        keys = {row.key for row in each.results}
        alike = joined and heading(joined[-1]) == heading(each)
        if alike and keys.isdisjoint(row.key for row in joined[-1].results):
            first = joined.pop()
            each = replace(
                first,
                results=worst_first([*first.results, *each.results]),
                notes=tuple(dict.fromkeys(first.notes + each.notes)),
                left_out=tuple(dict.fromkeys(first.left_out + each.left_out)),
            )
        joined.append(each)
    return joined
