"""The `kbench` command. Each subcommand is the `command` of a module here, imported on use."""

import importlib
import signal
import sys
from typing import Any

import click

from kbench import __version__
from kbench.errors import KbenchError

# The summaries live here so that `kbench --help` imports none of the modules.
_COMMANDS = {
    "run": ("run", "Check kernels, time them and store the results."),
    "check": ("check", "Check kernels without timing them."),
    "compare": ("compare", "Compare two git revisions, or two stored runs."),
    "compile": ("compile", "Show the compiler's report for a target. Needs no GPU."),
    "tune": ("tune", "Search each candidate's tunableSpace."),
    "history": ("history", "Find steps and drift in a folder of stored runs."),
    "report": ("report", "Show stored runs as a table, Markdown, CSV or HTML."),
    "export": ("export", "Write stored runs as a kernelindex submission bundle."),
    "import": ("import_", "Turn another tool's results into a stored run."),
    "validate": ("validate", "Check case files, records, bundles or stored runs."),
    "list": ("list", "Show the expanded cases and the memory that they need."),
    "new": ("new", "Write a working case file and kernel file to start from."),
    "doctor": ("doctor", "Show devices and versions, and how to get what is missing."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # As an exception, SIGTERM unwinds through the same clean-up as Ctrl-C.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except KbenchError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kbench")
def main() -> None:
    """Is a GPU kernel right, how fast is it, and did this commit change that?

    Exit codes: 0 good; 1 a kernel failed or got slower; 2 bad usage or input; 3 this machine
    could not do it, or nothing was measured.
    """
