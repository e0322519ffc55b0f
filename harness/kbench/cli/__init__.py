"""The `kbench` command. Each subcommand is the `command` of a module here, imported on use."""

import contextlib
import errno
import importlib
import os
import signal
import sys
from typing import Any, NoReturn

import click

from kbench import __version__
from kbench.errors import KbenchError, MachineError

# The summaries live here so that `kbench --help` imports none of the modules.
_COMMANDS = {
    "run": ("run", "Check kernels, time them and store the results."),
    "check": ("check", "Check kernels without timing them."),
    "compare": ("compare", "Compare two git revisions, or two stored runs."),
    "compile": ("compile", "Show the compiler's report for a target. Needs no GPU."),
    "tune": ("tune", "Search each candidate's tunableSpace."),
    "nightly": ("nightly", "Run one night: time, compare with the last night, and record."),
    "history": ("history", "Find steps and drift in a folder of stored runs."),
    "report": ("report", "Show stored runs as a table, Markdown, CSV or HTML."),
    "export": ("export", "Write stored runs as a kernelindex submission bundle."),
    "import": ("import_", "Turn another tool's results into a stored run."),
    "validate": ("validate", "Check case files, records, bundles or stored runs."),
    "list": ("list", "Show the expanded cases and the memory that they need."),
    "new": ("new", "Write a working op to start from, or workflows for CI."),
    "doctor": ("doctor", "Show devices and versions, and how to get what is missing."),
}
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EPIPE)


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

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Python has no stream at all for an output that the shell closed.
        sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
        try:
            try:
                return super().main(*args, **kwargs)
            finally:
                sys.stdout.flush()
        except OSError as error:
            if error.errno not in _UNWRITABLE or error.filename:
                raise
            _give_up_writing(error)

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, _unwind)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under nohup.
            signal.signal(signal.SIGHUP, _unwind)
        try:
            return super().invoke(ctx)
        except KbenchError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(130)


def _unwind(number: int, _frame: object) -> NoReturn:
    """As an exception, a signal goes through the same clean-up as Ctrl-C."""
    # A terminal that closes sends SIGHUP twice, and the second must not cut the clean-up short.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.exit(128 + number)


def _give_up_writing(error: OSError) -> NoReturn:
    reader_left = error.errno == errno.EPIPE
    if not reader_left:
        with contextlib.suppress(OSError):
            click.echo(f"error: cannot write the output: {error.strerror}", err=True)
    # Python would otherwise try the buffered text again as it exits, and complain.
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.exit(1 if reader_left else MachineError.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kbench")
def main() -> None:
    """Is a GPU kernel right, how fast is it, and did this commit change that?

    Exit codes: 0 good; 1 a kernel failed or got slower; 2 bad usage or input; 3 this machine
    could not do it, or nothing was measured.
    """
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # `__main__` held it back.
