"""`kbench doctor`."""

import json
import sys
from dataclasses import asdict

import click

from kbench.cli.options import device_options
from kbench.cli.run import json_option
from kbench.report import doctor as report
from kbench.runner.doctor import examine


@click.command("doctor")
@device_options
@click.option(
    "--self-test",
    is_flag=True,
    help="Test the timer, the eviction and the guards on this device instead. Exit 1 if one fails.",
)
@json_option
def command(backend: str | None, device: int, self_test: bool, as_json: bool) -> None:
    """Show devices and versions, and how to get what is missing.

    It also measures the device's ceilings afresh.
    """
    if self_test:
        sys.exit(0 if _passes_self_test(backend, device, as_json) else 1)
    found = examine(backend, device)
    if as_json:
        click.echo(json.dumps(asdict(found), indent=2))
    else:
        report.print_examination(found)


def _passes_self_test(backend: str | None, device: int, as_json: bool) -> bool:
    from kbench.selftest.running import self_test

    if as_json:
        result = self_test(backend, device, lambda *_: None, lambda *_: None)
        click.echo(json.dumps(asdict(result), indent=2))
    else:
        result = self_test(backend, device, report.print_self_test_title, report.print_finding)
        report.print_self_test_result(result)
    return result.passed
