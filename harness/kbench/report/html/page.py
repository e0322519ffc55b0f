"""The whole page."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from kbench import __version__
from kbench.analysis.history import DRIFT_THRESHOLD_PERCENT, analyse, into_nights
from kbench.model.rows import Run, combine
from kbench.report import notes
from kbench.report.html.changes import HistoryView, comparison_view, history_view
from kbench.report.html.sections import section_view
from kbench.report.layout import sections
from kbench.report.run_tables import Marks, case_table
from kbench.store.archive import FolderArchive
from kbench.store.comparisons import StoredResults
from kbench.text import visible, visible_lines

_REPEATS_IN_FULL = 3  # A year of nights would make a page that no browser opens.


def page(contents: StoredResults) -> str:
    history = _history(contents.runs)
    recent = _recent(contents.runs) if history else contents.runs
    shown = [combine(runs) for runs in (contents.sides, recent) if runs]
    return (
        _templates()
        .get_template("page.html.j2")
        .render(
            comparisons=list(map(comparison_view, contents.comparisons)),
            history=history,
            older=len(contents.runs) - len(recent),
            sections=[section_view(section) for run in shown for section in sections(run)],
        )
    )


def fragment(run: Run) -> str:
    """One run's table and notes, for a page that has styles of its own."""
    table = case_table(run.results, marks := Marks.of(run))
    return _templates().get_template("fragment.html.j2").render(run=run, table=table, marks=marks)


def _history(runs: Sequence[Run]) -> HistoryView | None:
    """Return the history, or None unless something was measured more than once."""
    if len(into_nights(runs)) < 2:
        return None
    folder = Path(os.path.commonpath([run.path.absolute() for run in runs if run.path]))
    history = analyse(runs, folder, DRIFT_THRESHOLD_PERCENT, archive=FolderArchive())
    return history_view(history) if any(len(s.points) > 1 for s in history.results) else None


def _recent(runs: Sequence[Run]) -> list[Run]:
    """List runs newest first, without nights whose every row was measured several times since."""
    nights = into_nights(runs)
    repeats: Counter[object] = Counter()
    kept: list[Run] = []
    for night in reversed(nights):
        keys = [(night.machine, row.key) for part in night.parts for row in part.results]
        if any(repeats[key] < _REPEATS_IN_FULL for key in keys):
            kept += night.parts
        repeats.update(keys)
    dated = {id(part) for night in nights for part in night.parts}
    return kept + [run for run in runs if id(run) not in dated]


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
    environment.globals.update(notes=notes, zip=zip, version=__version__)
    environment.filters["lines"] = visible_lines
    return environment
