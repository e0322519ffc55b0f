"""Which configuration to try next. Nothing here runs one."""

import math
import random
from collections.abc import Collection, Iterator, Mapping
from typing import Any

_Point = tuple[int, ...]  # A point has an index into each tunable's values.


class Search:
    """Climbs from the best so far, one tunable at a time, and jumps at random at a local optimum.

    Given long enough it visits every point once, and it never lists the space to do so.
    """

    def __init__(self, space: Mapping[str, tuple[Any, ...]], default: Mapping[str, Any]) -> None:
        self._space = dict(space)
        self._random = random.Random(0)
        self._tried: set[_Point] = set()
        self._best = self._last = self._nearest(default)
        self._best_score = -math.inf

    @property
    def size(self) -> int:
        return math.prod(map(len, self._space.values()))

    @property
    def tried(self) -> int:
        return len(self._tried)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while self.tried < self.size:
            self._last = next(point for point in self._proposals() if point not in self._tried)
            self._tried.add(self._last)
            pairs = zip(self._space.items(), self._last, strict=True)
            yield {name: values[index] for (name, values), index in pairs}

    def score(self, value: float) -> None:
        """Score the configuration last given. Higher is better, and a failed one gets no score."""
        if value > self._best_score:
            self._best, self._best_score = self._last, value

    def narrow(self, names: Collection[str]) -> None:
        """Forget the tunables that the function turned out not to take."""
        kept = [axis for axis, name in enumerate(self._space) if name in names]

        def project(point: _Point) -> _Point:
            return tuple(point[axis] for axis in kept)

        self._space = {name: values for name, values in self._space.items() if name in names}
        self._tried = set(map(project, self._tried))
        self._best, self._last = project(self._best), project(self._last)

    def _nearest(self, default: Mapping[str, Any]) -> _Point:
        return tuple(
            values.index(default[name]) if default.get(name, self) in values else len(values) // 2
            for name, values in self._space.items()
        )

    def _proposals(self) -> Iterator[_Point]:
        best, sizes = self._best, [len(values) for values in self._space.values()]
        yield best
        moves = [(axis, index) for axis, size in enumerate(sizes) for index in range(size)]
        for axis, index in sorted(moves, key=lambda move: abs(move[1] - best[move[0]])):
            yield (*best[:axis], index, *best[axis + 1 :])
        while True:
            yield tuple(self._random.randrange(size) for size in sizes)
