"""Runs and sheets in GitHub's Markdown, for a pull request or a job's summary."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from kbench.analysis.summary import Summary, needs_summary, summarise
from kbench.model.rows import Run
from kbench.report import launches, notes, summary
from kbench.report.layout import Group, groups, sections
from kbench.report.run_tables import Marks, case_table, sweep_table
from kbench.report.table import Column, Sheet, Table
from kbench.text import clipped, count, visible, visible_lines

_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])")
# GitHub turns these into links, mentions and emoji even when escaped. A comment splits them unseen.
_AUTOLINK = re.compile(r"@(?=\w)|:(?=//|[a-z0-9_+\\-]+:)|(?<=www)\.", re.IGNORECASE)
_UNFOLDED = 20  # More rows than this that bring no news are folded away.
_FIRST_FAILURES = 10
_LONGEST_TITLE = 500  # A title names every case that failed alike, as the tables do.


def markdown(text: object) -> str:
    """Escape text for a line or a table cell of GitHub's Markdown."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", visible(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _AUTOLINK.sub(r"\g<0><!---->", escaped)


def sheet_markdown(sheet: Sheet) -> str:
    entries = sheet.table.entries
    rest = tuple(entry for entry in entries if not entry.notable)
    folded = rest if len(rest) > _UNFOLDED else ()
    facts = (f"**{name}:** {markdown(fact)}" for name, fact in sheet.facts.items())
    blocks = [f"### {sheet.title}", f"**{markdown(sheet.summary)}**", _bullets(facts)]
    blocks += (f"> {markdown(note)}" for note in sheet.notes)
    if shown := tuple(entry for entry in entries if entry.notable or not folded):
        blocks.append(_table(replace(sheet.table, entries=shown), with_notes=True))
    if folded:
        table = _table(replace(sheet.table, entries=folded), with_notes=True)
        blocks += [
            f"<details><summary>{count(len(folded), 'other row')}</summary>",
            table,
            "</details>",
        ]
    return "\n\n".join(blocks) + "\n"


def run_markdown(run: Run, *, all_launches: bool = False) -> str:
    """Every section's answer comes before any table, since a job's summary is cut at 1 MB."""
    parts = sections(run)
    blocks = [block for section in parts for block in _answer(section)]
    for section in parts:
        blocks += [f"### Rows: {_heading(section)}"] if len(parts) > 1 else []
        blocks += _details(section, all_launches)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _heading(run: Run) -> str:
    return markdown(", ".join(filter(None, (notes.title(run), notes.conditions(run)))))


def _answer(run: Run) -> Iterator[str]:
    yield f"### {markdown(notes.title(run))}"
    yield f"**{notes.totals(run)}.**"
    yield _bullets(f"**{name}:** {markdown(fact)}" for name, fact in notes.facts(run).items())
    yield from (f"> Note: {markdown(remark)}" for remark in notes.remarks(run))
    failures = notes.failures(run)
    yield from _failures(failures[:_FIRST_FAILURES])
    if later := failures[_FIRST_FAILURES:]:
        yield f"The tables below begin with **{count(len(later), 'more failure')}**."
    yield _bullets(map(markdown, notes.scores(run)))
    summaries = summarise(run.results) if needs_summary(run) else []
    for heading, members in itertools.groupby(summaries, summary.heading):
        yield f"**{markdown(heading)}**"
        yield _bullets(map(_summary_line, members))


def _failures(failures: Iterable[notes.FailureGroup]) -> Iterator[str]:
    for failure in failures:
        yield f"**FAILED** {markdown(clipped(failure.title, _LONGEST_TITLE))}"
        yield _fenced(failure.reason or "")


def _summary_line(each: Summary) -> str:
    failed = markdown(summary.failures(each))
    parts = summary.speedups(each), summary.not_averaged(each)
    text = "; ".join(filter(None, (*map(markdown, parts), failed and f"**{failed}**")))
    return f"**{markdown(each.implementation)}:** {text}"


def _details(run: Run, all_launches: bool) -> Iterator[str]:
    marks, grouped = Marks.of(run), groups(run)
    yield from _failures(notes.failures(run)[_FIRST_FAILURES:])
    for op, members in itertools.groupby(grouped, key=lambda group: group.heading):
        yield from _op(op, list(members), marks)
    if (rows := launches.with_launches(run)) and (all_launches or launches.are_few(rows)):
        yield f"<details><summary>{launches.title(rows)}</summary>"
        yield _table(launches.launch_table(rows))
        yield "</details>"
    elif rows:
        yield launches.left_out(rows)
    kernels = (kernel for row in run.results if row.imported_from for kernel in row.kernels)
    yield _bullets(
        [
            *(f"Compiled: {markdown(notes.compile_summary(kernel))}" for kernel in kernels),
            *_skip_groups(run, marks),
            *_legend(run, marks, lettered=any(group.is_long_sweep for group in grouped)),
        ]
    )


def _op(op: str, members: list[Group], marks: Marks) -> Iterator[str]:
    yield f"#### {markdown(op)}"
    if listed := [row for group in members if not group.is_long_sweep for row in group.rows]:
        yield _table(case_table(listed, marks))
    for group in (group for group in members if group.is_long_sweep):
        yield f"##### {markdown(group.name)}"
        yield _table(sweep_table(group, marks))


def _skip_groups(run: Run, marks: Marks) -> Iterator[str]:
    for skipped in notes.skip_groups(run):
        mark, reason = (
            marks.skip_groups[skipped.status, skipped.reason],
            visible_lines(skipped.reason),
        )
        yield markdown(f"{mark} {skipped.subject}: {' '.join(reason)}")


def _legend(run: Run, marks: Marks, lettered: bool) -> Iterator[str]:
    for warning, meaning in notes.legend(run).items():
        letter = f" ({marks.warnings[warning]})" if lettered else ""
        yield markdown(f"Warning {warning}{letter}: {meaning}")


def _table(table: Table, with_notes: bool = False) -> str:
    columns = (*table.columns, Column("notes", right=False)) if with_notes else table.columns
    lines = [
        [markdown(column.title) for column in columns],
        ["--:" if column.right else ":--" for column in columns],
    ]
    for entry in table.entries:
        lines.append(cells := list(map(markdown, entry.cells)))
        if entry.style == "bold":
            cells[:] = [cell and f"**{cell.strip()}**" for cell in cells]
        if with_notes:
            cells[-1] = f"**{cells[-1]}**" if "red" in entry.style else cells[-1]
            cells.append("<br>".join(markdown(visible_lines(each)[0]) for each in entry.details))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _fenced(text: str) -> str:
    body = "\n".join(visible_lines(text))
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}" if body else ""
