"""The tables that FlagGems' benchmarks print. Line breaks mean nothing: pasting loses them."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from kbench.spec.nodes import quote
from kbench.store.importers import flaggems_records
from kbench.store.importers.flaggems import (
    LONGEST_MS,
    TOOL,
    Line,
    Table,
    plain_arguments,
    results_of,
)
from kbench.store.importers.parsing import Unreadable, check_size
from kbench.store.importers.result import UNKNOWN, Reading
from kbench.store.naming import token

# An op's name may have two words. It has no braces, unlike the title's source in a traceback.
_TITLE = re.compile(
    r"Operator:?\s+((?!Operator\b)[^\s{]{1,200}(?: (?!Operator\b)\w+)??)"
    r"\s+Performance\s+Test\s*\(([^()]{0,500})\)",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"(?P<first>Size|Status)\s+(?P<baseline>\w+(?:\s\w+)?)\s+Latency\s*\(ms\)"
    r"\s+Gems\s+Latency\s*\(ms\)(?P<speedup>\s+Gems\s+Speedup)?"
    r"(?P<detail>(?:\s+TFLOPS)?(?P<gbps>\s+\w+(?:\s\w+)?\s+GBPS\s+Gems\s+GBPS)?\s+Size\s+Detail)?"
    r"[-\s]*",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_FIGURE = r"(?:-?(?:[0-9]{1,30}(?:\.[0-9]{1,30})?|inf)|nan)"
# Each row decides for itself whether it has the columns of rates, whatever the heading says.
_ROW = re.compile(
    r"(?<![\w.,])(?P<status>SUCCESS|FAILED|N/A|[0-9]{1,15})\s++"
    rf"(?P<baseline_ms>{_FIGURE}|N/A)\s++(?P<gems_ms>{_FIGURE}|N/A)\s++"
    rf"(?P<speedup>{_FIGURE}|N/A)\s++(?:(?P<tflops>{_FIGURE})\s++)?"
    rf"(?:(?P<baseline_gbps>{_FIGURE}|N/A)\s++(?P<gems_gbps>{_FIGURE})\s++)?(?=[\[({{]|N/A)"
)
_BRACKET = re.compile(r"""'[^'\n]*'|"[^"\n]*"|[][(){}]""")
_LIKE_A_SIZED_ROW = re.compile(r"(?<!\S)[0-9]+\s+[0-9]+\.[0-9]+\s+[0-9]+\.[0-9]+(?!\S)")
_LIKE_A_ROW = re.compile(
    r"\b(?:SUCCESS|FAILED)\s++(?:N/A|[0-9]+[.,][0-9])|\bSUCCESS\s*+\Z"
    r"|(?<![0-9])[0-9]++[.,][0-9]{6}\s++[0-9]++[.,][0-9]{3}"
)
_DEVICE = re.compile(r"Tested[ \t]+on:?[ \t]+(.{1,100}?)\s{0,999}(?:$|(?=Operator\b))", re.I | re.M)
_FAILED_TEST = re.compile(r"(?:FAILED|ERROR) (\S{1,200}\.py::\S{1,200})")
_ROUNDING = 0.02  # The speedup is printed to three digits.


def recognises(text: str) -> bool:
    return _TITLE.search(text) is not None


def read(text: str) -> Reading:
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)  # pytest colours its output.
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    devices = {match[1] for match in _DEVICE.finditer(text)} or {UNKNOWN}
    if len(devices) > 1:
        raise Unreadable("it names several devices; import each one's tables alone")
    (device,), titles = devices, list(_TITLE.finditer(text))
    ends = [*(title.start() for title in titles[1:]), len(text)]
    lines: list[tuple[Table, Line]] = []
    for title, end in zip(titles, ends, strict=True):
        table = _table(title, device)
        try:
            lines += _lines(table, text[title.end() : end])
        except Unreadable as error:
            place = f"in the table of {quote(table.op)} for {table.dtype}"
            raise Unreadable(f"{place}: {error}") from None
        check_size(2 * len(lines))
    results = [result for pair in lines for result in results_of(*pair)]
    return Reading(TOOL, results, list(_warnings(text, text[: titles[0].start()])))


def _warnings(text: str, before_titles: str) -> Iterator[str]:
    if _LIKE_A_ROW.search(before_titles) or _LIKE_A_SIZED_ROW.search(before_titles):
        yield "the rows before the first title were left out, since nothing names their op"
    if flaggems_records.recognises_log(text):
        yield "only its tables were read, and not its lines of JSON"
    for test in dict.fromkeys(_FAILED_TEST.findall(text)):
        yield f"{test} failed, and FlagGems prints no table of the dtype that it failed on"


def _table(title: re.Match[str], device: str) -> Table:
    settings = dict(re.findall(r"(\w+)\s*=\s*([\w.]+)", title[2]))
    if re.fullmatch(r"[\w.]+", title[2]):
        settings["dtype"] = title[2]
    dtype, mode = settings.get("dtype", UNKNOWN), settings.get("mode", UNKNOWN)
    return Table(title[1], dtype, mode, device=device)


def _lines(table: Table, body: str) -> list[tuple[Table, Line]]:
    heading = _HEADING.search(body)
    if not heading or _LIKE_A_ROW.search(body, 0, heading.start()):
        raise Unreadable(
            "expected the columns Status or Size, Torch Latency (ms) and Gems Latency (ms)"
        )
    rows = body[heading.end() :]
    if _HEADING.search(rows):
        raise Unreadable("another table follows without its line 'Operator: ... Performance Test'")
    if heading["detail"]:
        lines = list(_detailed_lines(rows, heading))
    elif heading["first"].lower() == "status":
        raise Unreadable("expected the columns TFLOPS, GBPS or Size Detail after Gems Speedup")
    else:
        lines = list(_sized_lines(rows, width=4 if heading["speedup"] else 3))
    if not lines:
        raise Unreadable("it has no rows")
    table = replace(table, baseline=token(heading["baseline"]))
    return [(table, line) for line in lines]


def _detailed_lines(text: str, heading: re.Match[str]) -> Iterator[Line]:
    """Rows may have any text between them, so long as none of it looks like a damaged row."""
    rows = list(_ROW.finditer(text))
    check_size(2 * len(rows))
    starts = [*(row.start() for row in rows), len(text)]
    _refuse_damaged_row(text[: starts[0]])
    # For two weeks a size stood in place of the status. Elsewhere such a row has lost its status.
    with_status = heading["first"].lower() == "status" or "SUCCESS" in text
    for row, end in zip(rows, starts[1:], strict=True):
        rest, quoted = text[row.end() : end], quote(" ".join(row[0].split()))
        if not (detail := _detail(rest)):
            raise Unreadable(f"the size detail of the row {quoted} is cut short")
        _refuse_damaged_row(rest[len(detail) :])
        arguments = UNKNOWN if detail == "N/A" else plain_arguments(detail)
        if row["status"] == "FAILED":
            yield Line(arguments=arguments, error="")
            continue
        lacks_status = with_status and row["status"] != "SUCCESS"
        if lacks_status or (heading["gbps"] and not row["gems_gbps"]):
            raise Unreadable(f"the row {quoted} lacks a column")
        yield _detailed_line(row, arguments, quoted)


def _detailed_line(row: re.Match[str], arguments: str, quoted: str) -> Line:
    def figure(column: str) -> float | None:
        return None if row[column] in (None, "N/A") else float(row[column])

    line = Line(
        arguments=arguments,
        baseline_ms=figure("baseline_ms"),
        gems_ms=figure("gems_ms"),
        speedup=figure("speedup"),
        baseline_gbps=figure("baseline_gbps"),
        gems_gbps=figure("gems_gbps"),
        tflops=figure("tflops"),
    )
    _check_speedup(line, row["speedup"], quoted)
    return line


def _detail(text: str) -> str | None:
    """The Python value that the text starts with, or None if its brackets never close."""
    if text.startswith("N/A"):
        return "N/A"
    depth = 0
    for mark in _BRACKET.finditer(text):
        depth += (mark[0] in "[({") - (mark[0] in "])}")
        if not depth:
            return text[: mark.end()]
    return None


def _refuse_damaged_row(text: str) -> None:
    if found := _LIKE_A_ROW.search(text):
        row = " ".join(text[found.start() : found.start() + 200].partition("\n")[0].split())
        raise Unreadable(f"the row {quote(row)} is not a status, figures and a size detail")


def _sized_lines(text: str, width: int) -> Iterator[Line]:
    """The numbers up to the first word. No row may lie beyond it, or it would be lost unseen."""
    words = text.split()
    count = next((n for n, word in enumerate(words) if not _NUMBER.fullmatch(word)), len(words))
    rest = words[count:]
    if rest and (rest[0][0].isdigit() or _LIKE_A_SIZED_ROW.search(" ".join(rest))):
        raise Unreadable(f"expected a number, not {quote(rest[0])}")
    check_size(2 * count // width)
    for start in range(0, count, width):
        yield _sized_line(words[start : min(start + width, count)], width)


def _sized_line(words: list[str], width: int) -> Line:
    quoted = quote(" ".join(words))
    if len(words) < width or not words[0].isdigit() or len(words[0]) > 15:
        raise Unreadable(f"the row {quoted} is not a size and {width - 1} figures")
    baseline_ms, gems_ms, *speedup = map(float, words[1:])
    if not all(0 < time_ms < LONGEST_MS for time_ms in (baseline_ms, gems_ms)):
        raise Unreadable(f"the row {quoted} has an impossible latency")
    line = Line(int(words[0]), UNKNOWN, baseline_ms, gems_ms, speedup[0] if speedup else None)
    _check_speedup(line, words[-1], quoted)
    return line


def _check_speedup(line: Line, printed: str, quoted: str) -> None:
    """A speedup that disagrees shows that columns have shifted, or that a figure was mistyped."""
    if line.speedup is None or not line.baseline_ms or not line.gems_ms:
        return
    ratio, decimals = line.baseline_ms / line.gems_ms, len(printed.partition(".")[2])
    last_digit = 0.5 * 10.0**-decimals if decimals > 1 else 0
    if abs(line.speedup - ratio) > _ROUNDING * abs(ratio) + last_digit:
        raise Unreadable(f"in the row {quoted} the speedup is not the ratio of the latencies")
