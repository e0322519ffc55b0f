"""`kbench doctor`."""

import json
import sys
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from kbench.cli.options import device_options, json_option, options_of
from kbench.drive.doctor import examine
from kbench.model.options import Options
from kbench.report import doctor as report


@click.command("doctor")
@partial(device_options, several=False)
@click.option(
    "--self-test",
    is_flag=True,
    help="Test the timer, the eviction and the guards on this device instead. Exit 1 if one fails.",
)
@json_option
def command(self_test: bool, as_json: bool, **given: Any) -> None:
    """Show devices and versions, and how to get what is missing.

    It also measures the device's ceilings afresh.
    """
    options = options_of(given)
    if self_test:
        sys.exit(0 if _passes_self_test(options, as_json) else 1)
    found = examine(options)
    if as_json:
        click.echo(json.dumps(asdict(found), indent=2))
    else:
        report.print_doctor_report(found)


def _passes_self_test(options: Options, as_json: bool) -> bool:
    from kbench.drive.doctor import self_test

    if as_json:
        result = self_test(options, lambda *_: None, lambda *_: None)
        click.echo(json.dumps(asdict(result), indent=2))
    else:
        result = self_test(options, report.print_self_test_title, report.print_finding)
        report.print_self_test_result(result)
    return result.passed
