"""Formatting figures, and making users' text safe to print."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence


def visible(text: object) -> str:
    """Return one line, with control and direction characters escaped rather than obeyed."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _is_control(char) else char for char in text)


def visible_lines(text: str) -> list[str]:
    """Split a message into `visible` lines, dropping the colours that compilers add."""
    plain = re.sub(r"\x1b\[[0-9;]*[mK]", "", text).replace("\r\n", "\n").strip("\n")
    return [visible(line.expandtabs(4)).rstrip() for line in plain.split("\n")]


def _is_control(char: str) -> bool:
    return unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp")


def figure(value: float, digits: int = 3) -> str:
    """Format a value to this many significant digits, without an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(rounded))))}f}"


def duration(time_ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if time_ns >= 0.99995 * size:
            return f"{figure(time_ns / size, 4)} {unit}"
    return f"{time_ns:.0f} ns"


def size(nbytes: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= scale:
            return f"{nbytes / scale:,.{1 if nbytes < 10 * scale else 0}f} {unit}"
    return f"{nbytes} B"


def bandwidth(bytes_per_s: float) -> str:
    return f"{_rate(bytes_per_s / 1e9)} GB/s"


def throughput(flops_per_s: float) -> str:
    return f"{_rate(flops_per_s / 1e12)} TFLOP/s"


def _rate(value: float) -> str:
    return figure(value) if value >= 0.01 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"


def margin(value: float, interval: tuple[float, float]) -> str:
    """Format the distance to the farther end of an interval as a percentage of the value."""
    if value <= 0:
        return ""
    percent = 100 * max(value - interval[0], interval[1] - value) / value
    return f"±{percent:.1f}%" if percent < 9.95 else f"±{percent:.0f}%"


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Text with its control and invisible characters spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def at_most(lines: Sequence[str], limit: int) -> list[str]:
    """The first lines, followed by a count of those that were left out."""
    more = len(lines) - limit
    return [*lines[:limit], *([f"and {more} more"] if more > 0 else [])]


def tally(words: Iterable[str], order: Iterable[str] | None = None) -> str:
    """How often each word occurs, such as "2 failed, 5 passed"."""
    counts = Counter(words)
    return ", ".join(f"{counts[word]} {word}" for word in order or counts if counts[word])
