"""`kbench export`."""

from pathlib import Path

import click

from kbench.collector import collector_paused
from kbench.errors import MachineError
from kbench.store.bundle import bundle_text, checked_licence, make_bundle
from kbench.store.files import write_output
from kbench.store.reader import load_each
from kbench.text import count, visible


@click.command("export")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True)
@click.option(
    "--out",
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write here, not to standard output. YAML, or JSON if the name ends in .json.",
)
@click.option(
    "--license",
    "licence",
    metavar="SPDX",
    help="The licence of every kernel in these runs, such as MIT. It is never guessed.",
)
@collector_paused()  # It would walk every manifest many times, and find no garbage.
def command(folders: tuple[str, ...], out: Path | None, licence: str | None) -> None:
    """Write stored runs as one kernelindex submission bundle."""
    licence = None if licence is None else checked_licence(licence)
    bundle = make_bundle(load_each(folders), licence)
    for shortfall in bundle.shortfalls:
        click.echo(f"warning: {shortfall}", err=True)
    for row in bundle.left_out:
        why = "it was imported without its workload and implementation"
        click.echo(f"warning: left out {visible(row.case)}: {why}", err=True)
    if not (records := len(bundle.document["runs"])):
        raise MachineError("there is no record to export")
    text = bundle_text(bundle, as_json=out is not None and out.suffix.lower() == ".json")
    if out is None:
        click.echo(text, nl=False)
    else:
        write_output(out, text)
        click.echo(f"Wrote {count(records, 'record')} to {out}", err=True)
