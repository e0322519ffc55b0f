"""`kbench history`."""

import json
import sys
from pathlib import Path

import click

from kbench.analysis.history import DRIFT_THRESHOLD_PERCENT, analyse
from kbench.cli.options import format_option
from kbench.model.options import Options
from kbench.report.history import history_sheet
from kbench.report.terminal import print_sheet
from kbench.store.reader import load_each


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
def command(
    folder: Path, baseline: str | None, threshold: float | None, form: str, as_json: bool
) -> None:
    """Find steps and slow drift in a folder of stored runs, such as one for each night.

    Exits 1 when the latest run stands regressed or broken.
    """
    threshold = Options(threshold=threshold).threshold_or(DRIFT_THRESHOLD_PERCENT)
    history = analyse(load_each([folder]), folder, threshold, baseline)
    if as_json:
        click.echo(json.dumps(history.to_json()))
    else:
        unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        print_sheet(history_sheet(history, unicode), form, sys.stdout)
    sys.exit(history.exit_code)
