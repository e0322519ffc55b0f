"""`--set` for one problem: the points that it makes of the sizes that the problem has."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kbench.spec.nodes import Invalid, Node
from kbench.spec.overrides import Setting
from kbench.spec.sweep import MAX_CASES


class Point(NamedTuple):
    values: dict[str, Any]  # A value is text where it came from the command line.
    swept: tuple[str, ...]

    @property
    def words(self) -> tuple[str, ...]:
        """The words after `--set` that give this point again."""
        values = self.values.items()
        return tuple(f"{name}={value}{',' * (name in self.swept)}" for name, value in values)


def points_of(holds_list: Mapping[str, bool], settings: Mapping[str, Setting]) -> Iterator[Point]:
    """`holds_list` has the problem's sizes, and says of each whether one value is a list."""
    given = {n: settings[n].choices(is_list) for n, is_list in holds_list.items() if n in settings}
    axes = [values for values, _ in given.values()]
    if math.prod(map(len, axes)) > MAX_CASES:
        raise Invalid(Node(None, "--set"), f"this takes the cases past the limit of {MAX_CASES:,}")
    swept = tuple(name for name, (_, is_swept) in given.items() if is_swept)
    for values in itertools.product(*axes):
        yield Point(dict(zip(given, values, strict=True)), swept)
