"""`kbench import`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from kbench.report.run_terminal import print_run
from kbench.store.importers.convert import import_file
from kbench.text import visible


def _parse_date(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"write {text!r} with the year first, as 2026-03-05 or 2026-03-05T08:38:15Z"
        ) from None


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(path_type=Path),
    help="The folder of the new stored run.",
)
@click.option(
    "--observed-at",
    metavar="DATE",
    callback=_parse_date,
    help="When it was measured, where the file does not say. UTC, unless it has an offset.",
)
def command(file: Path, out: Path, observed_at: datetime | None) -> None:
    """Turn another tool's results into a stored run.

    FILE is a kernelindex record, KernelBench's baseline times, or the output of Loom's or
    FlagGems' benchmarks. Several devices or timing methods get a stored run each, under DIR.
    """
    run, warnings = import_file(file, out, observed_at, ("kbench", "import", file.name))
    if observed_at and observed_at != run.started_at:
        warnings.append("it has a date of its own, so --observed-at was not used")
    print_run(run)
    for warning in warnings:  # They come last, where a long table cannot push them out of sight.
        click.echo(visible(f"warning: {file}: {warning}"), err=True)
