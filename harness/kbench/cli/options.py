"""The options that several commands share, and the one request that they add up to."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import click

from kbench.model.options import DEFAULT_TIMEOUT_S, Options, parse_devices, parse_options
from kbench.model.protocols import EVENTS, PROTOCOLS, TIMER_CHOICES

_Command = Callable[..., Any]


def _assignments(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for text in texts:
        name, _equals, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise click.BadParameter(f"write {text!r} as VAR=VALUE, such as n=4096")
        if variables.setdefault(name, value) != value:
            both = f"{name}={variables[name]},{value}"
            raise click.BadParameter(f"{name!r} is set twice; for a sweep, write {both}")
    return variables


def _repeatable(flag: str, name: str, metavar: str, summary: str, **extra: Any) -> _Command:
    text = f"{summary} Repeatable."
    return click.option(flag, name, metavar=metavar, multiple=True, help=text, **extra)


_OPTIONS = (
    click.option("--op", metavar="NAME", help="The op of files that name none; skip other ops."),
    _repeatable("--preset", "preset", "NAME", "Only the cases of this preset."),
    _repeatable("--case", "case", "GLOB", "Only the cases with this name or pattern."),
    _repeatable("--impl", "impl", "NAME", "Only this candidate; the reference always runs."),
    _repeatable(
        "--set",
        "variables",
        "VAR=VALUE",
        "Override a var, or sweep it: n=64,128.",
        callback=_assignments,
    ),
    _repeatable("--candidate", "candidate", "FILE:FUNCTION[@LANGUAGE]", "Add a candidate."),
    _repeatable("--candidates", "candidates", "DIR", "A folder of solutions to a problem set."),
    click.option("--workloads", metavar="FILE", help="A definition's workloads, or their folder."),
    click.option("--reference", metavar="FILE:FUNCTION", help="Use this reference."),
)


def selection_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def case_options(command: _Command) -> _Command:
    return click.argument("cases", nargs=-1, required=True)(selection_options(command))


def _devices(_: click.Context, __: click.Parameter, text: str) -> tuple[int, ...]:
    if min(indices := parse_devices(text)) < 0:
        raise click.BadParameter("devices are numbered from 0")
    return indices


def device_options(command: _Command, *, several: bool = True) -> _Command:
    """Add the `backend` and `device` options."""
    backend = click.option(
        "--backend", metavar="NAME", help="cuda, rocm, opencl or cpu. Default: the best here."
    )
    one = click.option(
        "--device", type=click.IntRange(0), default=0, metavar="N", help="Default: 0."
    )
    shared = click.option(
        "--device",
        default="0",
        metavar="N[,N...]",
        callback=_devices,
        help="Several devices of one model share the cases. Default: 0.",
    )
    return backend((shared if several else one)(command))


def timeout_option(command: _Command) -> _Command:
    return click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        default=DEFAULT_TIMEOUT_S,
        metavar="SECONDS",
        help=f"For each import or call of a kernel. Default: {DEFAULT_TIMEOUT_S:g}.",
    )(command)


def machine_options(command: _Command, *, several: bool = True) -> _Command:
    """Add the `backend`, `device`, `protocol`, `timer` and `timeout` options."""
    choice = click.Choice(list(PROTOCOLS))
    protocol = click.option("--protocol", type=choice, default="cold", help="Default: cold.")
    timer = click.option(
        "--timer",
        type=click.Choice(TIMER_CHOICES),
        default=EVENTS,
        help="kernels takes a call's time from the profiler's record. Default: events.",
    )
    return device_options(protocol(timer(timeout_option(command))), several=several)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
shard_option = click.option(
    "--shard", metavar="I/N", help="Only the I-th of N shares of the cases, from 1."
)
format_option = click.option(
    "--format", "form", type=click.Choice(["table", "markdown"]), default="table"
)


def options_of(given: Mapping[str, Any], **fixed: Any) -> Options:
    """The request that a command's flags make."""
    return parse_options(given, command=("kbench", *sys.argv[1:]), **fixed)
