"""`kbench report`."""

import io
import sys
from pathlib import Path
from typing import TextIO

import click

from kbench.collector import collector_paused
from kbench.model.rows import combine
from kbench.report.comparison import comparison_sheet
from kbench.report.markdown import run_markdown, sheet_markdown
from kbench.report.run_terminal import print_run
from kbench.report.spreadsheet import comparison_csv, run_csv
from kbench.report.terminal import print_sheet
from kbench.store.brief import BriefReader
from kbench.store.comparisons import StoredResults, load_results
from kbench.store.files import read_json, write_output
from kbench.store.reader import Unreadable, load
from kbench.text import visible

_BY_SUFFIX = {".md": "markdown", ".csv": "csv", ".html": "html", ".htm": "html"}


@click.command("report")
@click.argument(
    "folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "markdown", "csv", "html"]),
    help="By default the one that --out's name suggests, or else table.",
)
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write here, not to standard output.",
)
@click.option("--launches", is_flag=True, help="List every row's launches, however many there are.")
@collector_paused()  # It would walk every row many times, and find no garbage.
def command(folders: tuple[Path, ...], form: str | None, out: Path | None, launches: bool) -> None:
    """Show stored runs and comparisons as a table, Markdown, CSV or HTML.

    Every run at or under each DIR is read, and shards are joined. Exits 0 once the report is
    written, whatever it shows.
    """
    form = form or _BY_SUFFIX.get(out.suffix.lower() if out else "", "table")
    # The page shows only the latest runs in full, and reads those again.
    contents = load_results(folders, _warn, BriefReader() if form == "html" else read_json)
    if out is None and form == "table":
        _show(contents, form, sys.stdout, launches)
        return
    text = io.StringIO()
    _show(contents, form, text, launches)
    if out is None:
        click.echo(text.getvalue().encode(errors="backslashreplace"), nl=False)
    else:
        write_output(out, text.getvalue())
        click.echo(f"Wrote {out}", err=True)


def _warn(run: Unreadable) -> None:
    click.echo(f"warning: {visible(run)}", err=True)


def _show(contents: StoredResults, form: str, file: TextIO, all_launches: bool) -> None:
    if form == "html":
        from kbench.report.html.page import page

        file.write(page(contents, lambda run: load(run.path) if run.path else run))
    elif form == "csv":
        file.write(_csv(contents))
    elif form == "markdown":
        file.write(_markdown(contents, all_launches))
    else:
        _show_table(contents, file, all_launches)


def _csv(contents: StoredResults) -> str:
    if not contents.runs:
        return comparison_csv(contents.comparisons)
    if contents.comparisons:
        click.echo("warning: comparisons were left out; name them alone for their CSV", err=True)
    return run_csv(combine(contents.runs))


def _markdown(contents: StoredResults, all_launches: bool) -> str:
    """Put the latest results first, where a reader starts and a cut cannot reach."""
    from kbench.analysis.latest import latest_of  # A table need not wait for numpy.

    latest, parts = latest_of(contents.runs, contents.comparisons), []
    for comparisons, runs in (
        (latest.comparisons, latest.runs),
        (latest.earlier_comparisons, latest.earlier_runs),
    ):
        parts += [sheet_markdown(comparison_sheet(each)) for each in comparisons]
        parts += [run_markdown(combine(runs), all_launches=all_launches)] if runs else []
    return "\n".join(parts)


def _show_table(contents: StoredResults, file: TextIO, all_launches: bool) -> None:
    for number, comparison in enumerate(contents.comparisons, 1):
        print_sheet(comparison_sheet(comparison), "table", file)
        file.write("\n" if contents.runs or number < len(contents.comparisons) else "")
    if contents.runs:
        print_run(combine(contents.runs), file, all_launches=all_launches)
