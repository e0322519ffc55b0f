"""A tuning, ending in the YAML to paste."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from kbench.model.tuning import TunedRow, Tuning
from kbench.report.comparison import speedup_cells
from kbench.report.table import Sheet, TableRow, verdict_table
from kbench.text import duration, tally, visible, visible_lines

_STYLES = {"tuned": "green", "fixed": "yellow", "failed": "bold red"}
_REJECTED_SHOWN = 5


def tuning_sheet(tuning: Tuning) -> Sheet:
    several_ops = len({row.op for row in tuning.results}) > 1
    return Sheet(
        title="kbench tune",
        facts={
            "Device": tuning.device,
            "Protocol": tuning.protocol,
            "Speedup": "default time / best time, from a fresh comparison after the search",
        },
        table=verdict_table(
            ("default", "best", "speedup", "interval", "verdict"),
            (_entry(row, several_ops) for row in tuning.results),
        ),
        summary=f"{tally(row.verdict for row in tuning.results)}.",
    )


def to_paste(tuning: Tuning) -> Iterator[str]:
    for row in tuning.results:
        if row.verdict in ("tuned", "fixed"):
            yield ""
            yield visible(f"# {row.op}: the candidate {row.implementation}, on the case {row.case}")
            yield f"tunables: {_flow(row.tunables)}"


def _flow(tunables: Mapping[str, Any]) -> str:
    spelt = {name: _spelt(value) for name, value in tunables.items()}
    return yaml.safe_dump(spelt, default_flow_style=True, sort_keys=False, width=math.inf).strip()


def _spelt(value: Any) -> Any:
    """A case file would read text other than a single word as a number or an expression."""
    if isinstance(value, list):
        return [_spelt(item) for item in value]
    return {"text": value} if isinstance(value, str) and not value.isidentifier() else value


def _entry(row: TunedRow, with_op: bool) -> TableRow:
    times = (row.default.time_ns, row.median_ns)
    cells = (
        f"{row.op} {row.case}" if with_op else row.case,
        row.implementation,
        *("" if time_ns is None else duration(time_ns) for time_ns in times),
        *speedup_cells(row.speedup, row.interval),
        row.verdict,
    )
    details = (row.reason, "; ".join(row.changes), *_search(row))
    return TableRow(cells, _STYLES.get(row.verdict, ""), tuple(filter(None, details)))


def _search(row: TunedRow) -> Iterator[str]:
    if row.verdict == "skipped":
        return
    rejected = [trial for trial in row.trials if trial.failed]
    skipped = sum(trial.status == "skipped" for trial in row.trials)
    tried = min(len(row.trials), row.space_size)
    yield (
        f"tried {tried} of {row.space_size} configurations"
        + (f", {len(rejected)} rejected" if rejected else "")
        + (f", {skipped} skipped" if skipped else "")
        + ("; a larger --budget tries more" if tried < row.space_size else "")
    )
    for trial in rejected[:_REJECTED_SHOWN]:
        cause = visible_lines(trial.reason or "")[0]
        yield f"rejected {_flow(trial.tunables)}: {trial.status}: {cause}"
    if len(rejected) > _REJECTED_SHOWN:
        yield "the other rejections are in --json"
