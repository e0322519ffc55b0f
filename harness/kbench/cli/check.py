"""`kbench check`."""

from typing import Any

import click

from kbench.cli.options import case_options, device_options, json_option, options_of, timeout_option
from kbench.cli.run import run_and_show


@click.command("check")
@case_options
@device_options
@timeout_option
@click.option(
    "--sanitize",
    is_flag=True,
    help="Also look for stray accesses and races, with compute-sanitizer or Oclgrind.",
)
@json_option
def command(as_json: bool, **given: Any) -> None:
    """Check kernels against the reference, without timing them or storing anything.

    CASES is case files, folders of them, or the name of a bundled op.
    """
    run_and_show(options_of(given, mode="check"), as_json)
