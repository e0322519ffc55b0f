"""`kbench list`."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from kbench.cli.options import case_options, options_of
from kbench.model.case import KERNELBENCH, Case, Input, Output
from kbench.model.memory import needed_bytes
from kbench.spec.load import formula_warnings, load_cases
from kbench.store.codec import encode
from kbench.text import printable, size

_HEADINGS = ("case", "preset", "largest input", "memory")
_MAX_PADDING = 70  # One very long name must not widen every line.


@click.command("list")
@case_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool, **given: Any) -> None:
    """Show the expanded cases and the memory that they need.

    CASES is case files, folders, or the name of a bundled op. The memory is an estimate of what
    checking and timing take, the oracle included. No kernel is imported, but a KernelBench
    problem is, in a worker.
    """
    options = options_of(given)
    loaded = load_cases(options.cases, options.selection)
    warnings = formula_warnings(loaded)
    are_problems = any(case.problem_kind == KERNELBENCH for case in loaded)
    if are_problems:
        from kbench.drive.completion import outline_problems  # A case file needs no worker.

        loaded, warnings = outline_problems(loaded)
    for warning in warnings:
        click.echo(f"warning: {printable(warning.splitlines()[0])}", err=True)
    if as_json:
        click.echo(json.dumps({"results": [_row(case) for case in loaded]}, allow_nan=False))
        return
    files = itertools.groupby(loaded, lambda case: None if are_problems else case.file)
    click.echo("\n\n".join("\n".join(_table(list(group))) for _, group in files))


def _row(case: Case) -> dict[str, Any]:
    return {
        "op": case.op,
        "case": case.name,
        "preset": case.preset,
        "file": str(case.file),
        "inputs": _tensors(case.inputs),
        "outputs": _tensors(case.outputs),
        "attrs": encode(case.attrs),
        "implementations": [each.name for each in case.implementations],
        "memory_bytes": needed_bytes(case),
        **({"settable": case.settable} if case.problem_kind else {}),
    }


def _tensors(tensors: Sequence[Input | Output]) -> dict[str, Any]:
    return {each.name: {"shape": each.shape, "dtype": each.dtype.name} for each in tensors}


def _table(cases: list[Case]) -> Iterator[str]:
    names = ", ".join(each.name for each in cases[0].implementations)
    title = cases[0].op if cases[0].op == cases[-1].op else KERNELBENCH
    yield printable(f"{title}: {len(cases):,} case{'s' * (len(cases) > 1)}; {names}")
    # Rich would take a minute over the 100,000 cases that a file may have.
    rows = [_HEADINGS, *map(_cells, cases)]
    name, preset, largest, memory = (
        min(max(map(len, column)), _MAX_PADDING) for column in zip(*rows, strict=True)
    )
    for row in rows:
        yield f"{row[0]:{name}}  {row[1]:{preset}}  {row[2]:{largest}}  {row[3]:>{memory}}"
    if cases[0].op == cases[-1].op and cases[0].settable:
        yield printable(f"--set can change: {', '.join(cases[0].settable)}")


def _cells(case: Case) -> tuple[str, str, str, str]:
    largest = max(case.inputs, key=lambda tensor: tensor.nbytes, default=None)
    layout = f"{largest.dtype.token}[{','.join(map(str, largest.shape))}]" if largest else "-"
    memory = size(needed_bytes(case))
    if case.pending:  # Outputs, weights or generated inputs are still to come.
        memory = f"over {memory}" if case.inputs else "unknown"
    return printable(case.name), printable(case.preset or "-"), layout, memory
