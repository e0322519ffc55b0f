"""What a row says in each column. Every format words it the same way."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from kbench.analysis.summary import speedup_of
from kbench.analysis.verdicts import peak_differs
from kbench.model.rows import Row
from kbench.report.table import Column
from kbench.text import bandwidth, duration, figure, margin, size, throughput, visible_lines

Field = tuple[Column, Callable[[Row], str]]  # The function gives a row's cell in the column.


def time(row: Row) -> str:
    return "" if row.time_ns is None else duration(row.time_ns)


def time_margin(row: Row) -> str:
    return margin(row.time_ns, row.interval_ns) if row.time_ns and row.interval_ns else ""


def sample_count(row: Row) -> str:
    return str(row.sample_count or "")


def rate(row: Row) -> str:
    if row.flops_per_s:
        return throughput(row.flops_per_s)
    return bandwidth(row.bytes_per_s) if row.bytes_per_s else ""


def ceiling(row: Row) -> str:
    return f"{row.roofline.fraction:.0%} {row.roofline.bound}" if row.roofline else ""


def peak(row: Row) -> str:
    return "" if row.peak_bytes is None else size(row.peak_bytes)


def setup(row: Row) -> str:
    return "" if row.setup_ns is None else duration(row.setup_ns)


def peaks_differ(rows: Sequence[Row]) -> bool:
    """Whether the implementations of any one case differ in memory."""
    peaks = defaultdict(list)
    for row in rows:
        if row.peak_bytes is not None:
            peaks[row.op, row.case].append(row.peak_bytes)
    return any(peak_differs(min(own), max(own)) for own in peaks.values())


def speedup(row: Row) -> str:
    ratio = speedup_of(row)
    return "" if ratio is None else f"{figure(ratio)}×"


def speedup_interval(row: Row) -> str:
    if not (speedup(row) and row.speedup_interval):
        return ""
    return "({}–{})".format(*map(figure, row.speedup_interval))


def speedup_margin(row: Row) -> str:
    if not (speedup(row) and row.speedup and row.speedup_interval):
        return ""
    return margin(row.speedup, row.speedup_interval)


def error(row: Row) -> str:
    return f"{row.accuracy.max_absolute_error:.2g}" if row.accuracy else ""


def allowance(row: Row) -> str:
    return f"{row.accuracy.allowance_used:.0%}" if row.accuracy else ""


def cause(row: Row) -> str:
    """The first line of the reason, which stands alone."""
    return visible_lines(row.reason)[0] if row.reason else ""


CHECK_FIELDS: list[Field] = [
    (Column("largest error"), error),
    (Column("allowance used"), allowance),
]


def timing_fields(rows: Sequence[Row], *, narrow: bool = False) -> list[Field]:
    """A `narrow` table has room for memory only where it tells the implementations apart."""
    # Another tool's time may rest on one sample, with no interval or warning to say so.
    imported = any(row.imported_from for row in rows)
    return [
        (Column(rows[0].statistic if rows else "median"), time),
        (Column("95%", gap=1), time_margin),
        *([(Column("samples"), sample_count)] if imported else []),
        (Column("rate"), rate),
        (Column("ceiling"), ceiling),
        (Column("speedup"), speedup),
        (Column("(95%)", right=False, gap=1), speedup_interval),
        *([(Column("peak"), peak)] if not narrow or peaks_differ(rows) else []),
        (Column("setup"), setup),
    ]


def case_name(op: str, case: str) -> str:
    """A problem's case is named after its op already."""
    return case if case.partition("[")[0] == op else f"{op} {case}"
