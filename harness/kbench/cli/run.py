"""`kbench run`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from kbench.cli.options import case_options, json_option, machine_options, options_of, shard_option
from kbench.drive.progress import on_standard_error
from kbench.drive.run import run_cases
from kbench.model.options import Options


@click.command("run")
@case_options
@machine_options
@click.option(
    "--budget",
    type=float,
    metavar="SECONDS",
    help="Sampling time for each row; more narrows its interval. Default: up to 0.4.",
)
@click.option("--baseline", metavar="IMPL", help="Speedups are against this. Default: reference.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where to store the run. Default: a new folder in kbench-runs/.",
)
@click.option("--resume", is_flag=True, help="Finish the interrupted run in --out.")
@shard_option
@click.option("--profile", is_flag=True, help="One call each for ncu or rocprof; no times.")
@json_option
def command(as_json: bool, **given: Any) -> None:
    """Check kernels, time them and store the results.

    CASES is case files, folders of them, or the name of a bundled op.
    """
    run_and_show(options_of(given), as_json)


def run_and_show(options: Options, as_json: bool) -> None:
    from kbench.report.run_terminal import print_run

    run = run_cases(options, on_standard_error())
    if as_json:
        click.echo(json.dumps(run.to_json(), indent=2))
    else:
        print_run(run)
    if run.exit_code == 3:
        why = "every row was skipped" if run.results else "this shard has no cases"
        done = "sanitized" if options.sanitize else "measured or checked"
        click.echo(f"error: nothing was {done}: {why}", err=True)
    sys.exit(run.exit_code)
