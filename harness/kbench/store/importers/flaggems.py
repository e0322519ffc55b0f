"""A FlagGems benchmark log. It is read word by word, since pasting loses line breaks."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from kbench.errors import InputError
from kbench.model.protocols import Method
from kbench.model.rows import Row
from kbench.spec.nodes import quote
from kbench.store.importers.result import (
    UNKNOWN,
    UNKNOWN_DEVICE,
    Imported,
    Origin,
    ToolResult,
    from_results,
)

_TITLE = re.compile(r"Operator:?\s+(\S+)\s+Performance\s+Test\s*\(([^()]*)\)", re.IGNORECASE)
_HEADING = re.compile(
    r"[\s>]*Size\s+Torch\s+Latency\s*\(ms\)\s+Gems\s+Latency\s*\(ms\)(\s+Gems\s+Speedup)?[-\s]*",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_LIKE_A_ROW = re.compile(r"(?<!\S)[0-9]+\s+[0-9]+\.[0-9]+\s+[0-9]+\.[0-9]+(?!\S)")
_DEVICE = re.compile(r"Tested[ \t]+on:?[ \t]+(.{1,100}?)\s*(?:$|(?=Operator\b))", re.I | re.M)
_ROUNDING = 0.02  # The speedup is printed to three digits.
_LONGEST_MS = 1e9


def recognises(text: str) -> bool:
    return _TITLE.search(text) is not None


def read(text: str, origin: Origin) -> Imported:
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)  # pytest colours its output.
    text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    titles = list(_TITLE.finditer(text))
    ends = [*(title.start() for title in titles[1:]), len(text)]
    results: dict[tuple[str, str, str], ToolResult] = {}
    try:
        for title, end in zip(titles, ends, strict=True):
            for result in _table(title, text[title.end() : end]):
                if results.setdefault(result.row.key, result) is not result:
                    raise ValueError(f"{result.row.case} is there twice; import each run by itself")
        if len(modes := {_settings(title).get("mode", UNKNOWN) for title in titles}) > 1:
            raise ValueError("it mixes timing modes; import each mode's tables by themselves")
    except ValueError as error:
        raise InputError(f"{origin.file} cannot be read as a FlagGems log: {error}") from None
    mode = modes.pop()
    description = f"mode {mode}; the log gives no interval, sample count or check of the results"
    method = Method(f"flaggems_{mode}", UNKNOWN, "median", "", description, version=0)
    named = {match[1] for match in _DEVICE.finditer(text)}
    if len(named) > 1:
        raise InputError(f"{origin.file} names several devices; import each one's tables alone")
    device = replace(UNKNOWN_DEVICE, product=named.pop() if named else UNKNOWN)
    return from_results("FlagGems", list(results.values()), method, device, origin)


def _settings(title: re.Match[str]) -> dict[str, str]:
    settings = dict(re.findall(r"(\w+)\s*=\s*([\w.]+)", title[2]))
    return (
        {"dtype": title[2].strip(), **settings} if re.fullmatch(r"[\w.]+", title[2]) else settings
    )


def _table(title: re.Match[str], body: str) -> Iterator[ToolResult]:
    op, dtype = title[1], _settings(title).get("dtype", UNKNOWN).removeprefix("torch.")
    try:
        if not (heading := _HEADING.match(body)):
            raise ValueError("expected the columns Size, Torch Latency (ms) and Gems Latency (ms)")
        width, words = 4 if heading[1] else 3, _figures(body[heading.end() :])
        for start in range(0, len(words), width):
            yield from _pair(op, dtype, words[start : start + width], width)
    except ValueError as error:
        raise ValueError(f"in the table of {quote(op)} for {dtype}: {error}") from None


def _figures(body: str) -> list[str]:
    """The numbers up to the first word. No row may lie beyond it, or it would be lost unseen."""
    words = body.split()
    count = next((n for n, word in enumerate(words) if not _NUMBER.fullmatch(word)), len(words))
    rest = words[count:]
    if rest and (rest[0][0].isdigit() or _LIKE_A_ROW.search(" ".join(rest))):
        raise ValueError(f"expected a number, not {quote(rest[0])}")
    if not count:
        raise ValueError("it has no rows")
    return words[:count]


def _pair(op: str, dtype: str, words: list[str], width: int) -> Iterator[ToolResult]:
    quoted = quote(" ".join(words))
    if len(words) < width or not words[0].isdigit() or len(words[0]) > 15:
        raise ValueError(f"the row {quoted} is not a size and {width - 1} figures")
    size, torch_ms, gems_ms = int(words[0]), float(words[1]), float(words[2])
    if not all(0 < time_ms < _LONGEST_MS for time_ms in (torch_ms, gems_ms)):
        raise ValueError(f"the row {quoted} has an impossible latency")
    speedup = float(words[3]) if width == 4 else None
    if speedup is not None and not _agrees(words[3], torch_ms / gems_ms):
        raise ValueError(f"in the row {quoted} the speedup is not the ratio of the latencies")
    for name, time_ms, ratio in (("torch", torch_ms, None), ("gems", gems_ms, speedup)):
        time_ns = round(time_ms * 1e6, 3)
        row = Row(
            case=f"{op}[dtype={dtype},size={size}]",
            implementation=name,
            status="passed",
            median_ns=time_ns,
            speedup=ratio,
            op=op,
            group=op,
            point={"dtype": dtype, "size": size},
            labels={"baseline": "torch"} if speedup else {},
        )
        metrics = {"latency_ms": time_ms} | ({"speedup": ratio} if ratio else {})
        yield ToolResult(row, f"{op}, dtype {dtype}", {"size": size}, {"median": time_ns}, metrics)


def _agrees(printed: str, ratio: float) -> bool:
    decimals = len(printed.partition(".")[2])
    last_digit = 0.5 * 10.0**-decimals if decimals > 1 else 0
    return abs(float(printed) - ratio) <= max(_ROUNDING * ratio, last_digit)
