"""`kbench compile`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from kbench.cli.options import case_options, options_of
from kbench.drive.compile import compile_cases
from kbench.drive.progress import Progress, ProgressBar
from kbench.model.compiling import OPENCL, TARGETS, compile_verdict
from kbench.model.options import DEFAULT_TIMEOUT_S
from kbench.report.compile import print_compile_rows
from kbench.store.compile_reports import reports_json, save_reports


@click.command()
@case_options
@click.option(
    "--target",
    "targets",
    type=click.Choice([*TARGETS, OPENCL]),
    multiple=True,
    required=True,
    help="The GPU architecture. OpenCL candidates always go to the local driver. Repeatable.",
)
@click.option("--fail-on-spill", is_flag=True, help="Exit 1 if a kernel spills registers.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_TIMEOUT_S,
    show_default=True,
    help="For each kernel.",
)
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save compile.json, the listings and the binaries here.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
def command(targets: tuple[str, ...], fail_on_spill: bool, as_json: bool, **given: Any) -> None:
    """Show what the compiler makes of the kernels that each candidate launches. Needs no GPU."""
    options = options_of(given)
    rows = compile_cases(options, targets, ProgressBar() if sys.stderr.isatty() else Progress())
    code, complaint = compile_verdict(rows, fail_on_spill)
    if as_json:
        click.echo(json.dumps(reports_json(rows, with_paths=bool(options.out)), indent=2))
    else:
        print_compile_rows(rows, sys.stdout)
    if options.out:
        save_reports(rows, options.out)
    if code:
        click.echo(f"error: {complaint}", err=True)
    sys.exit(code)
