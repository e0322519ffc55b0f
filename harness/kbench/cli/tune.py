"""`kbench tune`."""

import json
import sys
from functools import partial
from typing import Any

import click

from kbench.cli.options import case_options, machine_options, options_of
from kbench.drive.progress import ProgressLines
from kbench.drive.tune.tuner import tune_cases
from kbench.report.terminal import encodable, print_sheet
from kbench.report.tune import to_paste, tuning_sheet


@click.command("tune")
@case_options
@partial(machine_options, several=False)
@click.option(
    "--budget",
    type=float,
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to search for each candidate on each case. Confirming the winner is extra.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every trial.")
def command(budget: float, as_json: bool, **given: Any) -> None:
    """Search each candidate's tunableSpace, and print the tunables to paste.

    Every configuration is checked first, and the winner has to beat the default again in a
    fresh comparison.
    """
    tuning = tune_cases(options_of(given), budget, ProgressLines())
    if as_json:
        click.echo(json.dumps(tuning.to_json(), indent=2))
    else:
        print_sheet(tuning_sheet(tuning), "table", sys.stdout)
        for line in to_paste(tuning):
            click.echo(encodable(line, sys.stdout))
    sys.exit(tuning.exit_code)
