"""Figures beside their targets, as a Markdown table."""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    what: str
    value: float  # NaN stands for a figure that could not be measured.
    unit: str  # follows the number directly: "×", " s"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        low_enough = self.at_most is None or self.value <= self.at_most
        return low_enough and (self.at_least is None or self.value >= self.at_least)

    @property
    def target(self) -> str:
        limits = {"≤": self.at_most, "≥": self.at_least}
        return " ".join(f"{sign} {n:g}{self.unit}" for sign, n in limits.items() if n is not None)


def show(figures: Iterable[Figure]) -> None:
    """Prints each as it is measured, then exits 1 if any missed its target."""
    print("| What | Measured | Target |\n|---|---|---|")
    missed = False
    for figure in figures:
        missed |= not figure.met
        value = "not measured" if math.isnan(figure.value) else f"{figure.value:.3g}{figure.unit}"
        value += "" if figure.met else ", **missed**"
        print(f"| {figure.what} | {value} | {figure.target} |", flush=True)
    sys.exit(int(missed))
