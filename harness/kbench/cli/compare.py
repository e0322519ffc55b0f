"""`kbench compare`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from kbench.cli.options import (
    format_option,
    json_option,
    machine_options,
    options_of,
    selection_options,
    shard_option,
)
from kbench.drive.compare import compare_sides
from kbench.drive.progress import ProgressLines
from kbench.report.comparison import comparison_sheet, why_undecided
from kbench.report.terminal import print_sheet


@click.command("compare")
@click.argument("base")
@click.argument("head")
@click.argument("cases", nargs=-1)
@click.option("--runs", is_flag=True, help="BASE and HEAD are folders of stored runs.")
@click.option(
    "--threshold",
    type=float,
    metavar="PERCENT",
    help="The least change that counts. Default: 3, or 10 with --runs.",
)
@click.option("--build", metavar="COMMAND", help="A shell command to run in each checkout first.")
@click.option("--changed", is_flag=True, help="Only the rows whose code or case differs.")
@selection_options
@machine_options
@shard_option
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Keep the comparison, and both sides as stored runs.",
)
@click.option("--resume", is_flag=True, help="Finish the interrupted comparison in --out.")
@format_option
@json_option
def command(base: str, head: str, runs: bool, form: str, as_json: bool, **given: Any) -> None:
    """Compare two git revisions, or two stored runs.

    `.` is the working tree. CASES is as for `kbench run`; without it, the case files nearest to
    the current folder. Exits 1 when a row is slower or broken, and 3 when HEAD's code could not
    be judged.
    """
    comparison = compare_sides((base, head), options_of(given), ProgressLines(), runs=runs)
    if as_json:
        click.echo(json.dumps(comparison.to_json(), indent=2))
    else:
        print_sheet(comparison_sheet(comparison), form, sys.stdout)
    if comparison.exit_code == 3:
        click.echo(f"error: {why_undecided(comparison)}", err=True)
    sys.exit(comparison.exit_code)
