"""`kbench history`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from kbench.analysis.history import DRIFT_THRESHOLD_PERCENT, analyse
from kbench.cli.options import format_option
from kbench.collector import collector_paused
from kbench.errors import InputError
from kbench.model.history import History
from kbench.model.options import Options
from kbench.report.history import history_sheet
from kbench.report.terminal import print_sheet
from kbench.store.archive import FolderArchive
from kbench.store.brief import BriefReader
from kbench.store.reader import Unreadable, load_each
from kbench.text import visible


@click.command("history")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--baseline",
    metavar="RUN",
    help="Measure drift from this run: its folder, or its commit. By default, the oldest.",
)
@click.option(
    "--threshold", type=float, metavar="PERCENT", help="The least drift that counts. [default: 10]"
)
@format_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every point.")
@collector_paused()  # It would walk every row many times, and find no garbage.
def command(
    folder: Path, baseline: str | None, threshold: float | None, form: str, as_json: bool
) -> None:
    """Find steps and slow drift in a folder of stored runs, such as one for each night.

    Exits 1 when the latest run stands regressed or broken. A run that cannot be read is left out,
    with a warning; if it is the latest, the command exits 2 after showing the others.
    """
    threshold = Options(threshold=threshold).threshold_or(DRIFT_THRESHOLD_PERCENT)
    unreadable: list[Unreadable] = []
    runs = load_each([folder], unreadable.append, BriefReader())
    for each in unreadable:
        click.echo(f"warning: {visible(each)}", err=True)
    history = analyse(runs, folder, threshold, baseline, FolderArchive())
    history = replace(history, notes=(*history.notes, *map(str, unreadable)))
    if as_json:
        sys.stdout.writelines(_json_pieces(history))
    else:
        unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        print_sheet(history_sheet(history, unicode), form, sys.stdout)
    if history.exit_code != 1 and any(each.may_be_latest(runs) for each in unreadable):
        raise InputError("the latest run cannot be read, so this history says nothing of it")
    sys.exit(history.exit_code)


def _json_pieces(history: History) -> Iterator[str]:
    """The JSON a series at a time, since all of its points at once would double the memory."""
    before, after = json.dumps(replace(history, results=()).to_json()).split('"results": []', 1)
    yield f'{before}"results": ['
    for number, series in enumerate(history.results):
        (document,) = replace(history, results=(series,)).to_json()["results"]
        yield f"{', ' if number else ''}{json.dumps(document)}"
    yield f"]{after}\n"
