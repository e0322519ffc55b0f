"""A chart as values and scales, which chart.html.j2 draws.

A report has hundreds of small charts, each with hover text and in the reader's colour scheme.
A plotting library takes a tenth of a second for each, and gives neither.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kbench.report.layout import is_number

_WIDE_RANGE = 30  # A scale is logarithmic above this ratio of largest to smallest.
_MOST_TICKS = 6

Label = Callable[[float], str]


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    log: bool = False

    def at(self, value: float, start: float, end: float) -> str:
        """Where a value lies between two coordinates. One beyond the scale lies at its end."""
        scale = math.log if self.log else float
        low, high = scale(self.low), scale(self.high)
        part = (scale(min(max(value, self.low), self.high)) - low) / (high - low)
        return f"{start + part * (end - start):.1f}"


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    text: str = ""
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Line:
    name: str
    dots: tuple[Dot, ...]
    colour: int = 0
    joined: bool = True


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: tuple[Line, ...]
    guides: tuple[Line, ...] = ()  # Guides are dashed, and named at their last dot.


def drawable(value: float | None) -> bool:
    return value is not None and 0 < value < math.inf


def value_axis(title: str, values: Iterable[float], label: Label, log: bool = False) -> Axis:
    """Make an axis that starts at zero, or a logarithmic one where the values lie far apart."""
    shown = list(filter(drawable, values))
    low, high = min(shown), max(shown)
    if log or high > _WIDE_RANGE * low:
        return _log_axis(title, low / 1.3, high * 1.3, label)
    return linear_axis(title, 0, high * 1.08, label)


def linear_axis(title: str, low: float, high: float, label: Label) -> Axis:
    rough = (high - low) / (_MOST_TICKS - 1)
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= rough * 0.999)
    ticks = (n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return Axis(title, low, high, tuple((tick, label(tick) if tick else "0") for tick in ticks))


def _log_axis(title: str, low: float, high: float, label: Label) -> Axis:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for sizes in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [tick for d in decades for size in sizes if low <= (tick := size * 10.0**d) <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return Axis(title, low, high, tuple((tick, label(tick)) for tick in thinned(ticks)), log=True)


def swept_axis(title: str, values: Sequence[Any]) -> tuple[Axis, dict[str, float]]:
    """The axis of a swept variable, and where on it each value lies, by its text."""
    distinct = list({str(value): value for value in values}.values())
    numbers = sorted(map(float, distinct)) if all(map(is_number, distinct)) else []
    if not numbers or not 0 < numbers[-1] - numbers[0] < math.inf:
        places = {str(value): float(index) for index, value in enumerate(distinct)}
        ticks = tuple((place, name) for name, place in places.items())
        return Axis(title, -0.5, len(places) - 0.5, tuple(thinned(ticks))), places
    low, high = numbers[0], numbers[-1]
    places = {str(value): float(value) for value in distinct}
    ticks = tuple(sorted((place, name) for name, place in places.items()))
    middle = numbers[(len(numbers) - 1) // 2]
    if low > 0 and middle - low < (high - low) / 4:  # Powers bunch at the low end.
        margin = (high / low) ** 0.05
        return Axis(title, low / margin, high * margin, _spaced(ticks, math.log), True), places
    margin = (high - low) * 0.05
    return Axis(title, low - margin, high + margin, _spaced(ticks, float)), places


def thinned(ticks: Sequence[Any], most: int = _MOST_TICKS) -> Sequence[Any]:
    return ticks[:: max(1, math.ceil(len(ticks) / most))]


def _spaced(
    ticks: Sequence[tuple[float, str]], scale: Callable[[float], float]
) -> tuple[tuple[float, str], ...]:
    """Keep the ticks whose labels have room."""
    room = (scale(ticks[-1][0]) - scale(ticks[0][0])) / _MOST_TICKS
    kept = [ticks[0]]
    for tick in ticks[1:]:
        if scale(tick[0]) - scale(kept[-1][0]) >= 0.99 * room:
            kept.append(tick)
    return tuple(kept)


def scaled(units: Sequence[tuple[str, float]]) -> Label:
    """Labels in the largest unit that fits. `units` runs from large to small."""

    def label(value: float) -> str:
        unit, size = next((unit for unit in units if value >= 0.9999 * unit[1]), units[-1])
        return f"{value / size:.4g}{unit}"

    return label


TIME = scaled(((" s", 1e9), (" ms", 1e6), (" µs", 1e3), (" ns", 1)))
RATIO = scaled((("×", 1),))
BYTES = scaled(((" GB", 1e9), (" MB", 1e6), (" kB", 1e3), (" B", 1)))
PLAIN = scaled((("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1)))
