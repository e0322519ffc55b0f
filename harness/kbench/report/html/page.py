"""The whole page: the answer, then memory, launches and history, then the details."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from kbench import __version__
from kbench.analysis.history import DRIFT_THRESHOLD_PERCENT, analyse
from kbench.analysis.latest import Latest, latest_of
from kbench.model.comparison import Comparison
from kbench.model.rows import Run, combine
from kbench.report import notes
from kbench.report.html.changes import (
    HistoryView,
    alarms,
    comparison_view,
    history_view,
    other_changes,
)
from kbench.report.html.overview import Failed, failed, overview
from kbench.report.html.sections import section_view
from kbench.report.layout import sections
from kbench.report.run_tables import Marks, case_table
from kbench.store.archive import FolderArchive
from kbench.store.comparisons import StoredResults
from kbench.text import count, visible, visible_lines

# A year of nights in full would make a page that no browser opens.
_EARLIER_IN_FULL, _EARLIER_ROWS = 2, 1000


def page(contents: StoredResults, in_full: Callable[[Run], Run] = lambda run: run) -> str:
    """If the runs have only brief rows, `in_full` gives the whole of each that is shown."""

    def whole(runs: Sequence[Run]) -> Run:
        return combine(map(in_full, runs))

    latest = latest_of(contents.runs, contents.comparisons)
    bases = [run for run in contents.sides if _is_base(run)]
    heads = [run for run in contents.sides if not _is_base(run)]
    current = [each for runs in (heads, latest.runs) if runs for each in sections(whole(runs))]
    superseded = sections(combine(latest.earlier_runs)) if latest.earlier_runs else []
    earlier = [each for each in superseded[:_EARLIER_IN_FULL] if len(each.results) <= _EARLIER_ROWS]
    others = [*(sections(combine(bases)) if bases else ()), *earlier]
    repeats = [(whole(old.parts), whole(new.parts)) for old, new in latest.repeats]
    history = _history(contents.runs, latest)
    template = _templates().get_template("page.html.j2")
    return template.render(
        failures=_failures(current, latest.comparisons) + _left_failing(latest),
        overviews=list(map(overview, current)),
        comparisons=list(map(comparison_view, latest.comparisons)),
        earlier_comparisons=list(map(comparison_view, latest.earlier_comparisons)),
        history=history,
        alarms=alarms(latest.comparisons, history),
        other_changes=other_changes(repeats),
        sections=list(map(section_view, current)),
        other_sections=[section_view(whole(each.stored_runs)) for each in others],
        not_shown=len(superseded) - len(earlier),
    )


def fragment(run: Run) -> str:
    """One run's table and notes, for a page that has styles of its own."""
    table = case_table(run.results, marks := Marks.of(run))
    return _templates().get_template("fragment.html.j2").render(run=run, table=table, marks=marks)


def _is_base(side: Run) -> bool:
    return bool(side.path and side.path.name == "base")


def _failures(current: Sequence[Run], comparisons: Sequence[Comparison]) -> list[Failed]:
    """List the runs' failures, and those of a comparison's head that no run shows."""
    found = []
    for run in current:
        found += failed(run.results, f", in {_run_name(run)}" if len(current) > 1 else "")
    seen = {(row.key, row.status) for run in current for row in run.results}
    for comparison in comparisons:
        heads = (row.head for row in comparison.results if row.head)
        unseen = [row for row in heads if (row.key, row.status) not in seen]
        found += failed(unseen, ", at the head of a comparison")
    return found


def _left_failing(latest: Latest) -> list[Failed]:
    """A later run of only some rows does not mend the others that failed at the same commit."""
    commits = {run.commit for run in latest.runs}
    runs = [*latest.runs, *(run for run in latest.earlier_runs if run.commit in commits)]
    newest = {row.key: row for run in reversed(runs) for row in run.results}
    again = {row.key for run in latest.runs for row in run.results}
    rows = [row for key, row in newest.items() if key not in again]
    return failed(rows, ", in an earlier run and not run since")


def _run_name(run: Run) -> str:
    paths = [part.path.absolute() for part in run.stored_runs if part.path]
    folder = f" ({Path(os.path.commonpath(paths)).name})" if paths else ""
    return f"{notes.title(run)}{folder}"


def _history(runs: Sequence[Run], latest: Latest) -> HistoryView | None:
    """Return the history, or None unless something was measured more than once."""
    if not latest.earlier_runs:
        return None
    folder = Path(os.path.commonpath([run.path.absolute() for run in runs if run.path]))
    history = analyse(runs, folder, DRIFT_THRESHOLD_PERCENT, archive=FolderArchive())
    return history_view(history) if any(len(s.points) > 1 for s in history.results) else None


def _as_text(value: object) -> object:
    return value if isinstance(value, Markup) else visible(value)


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        notes=notes, zip=zip, count=count, run_name=_run_name, version=__version__
    )
    environment.filters["lines"] = visible_lines
    return environment
