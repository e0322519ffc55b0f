"""`kbench new`."""

import importlib.util
import os
import re
from pathlib import Path
from string import Template

import click

from kbench.cli.workflows import github_workflows
from kbench.errors import InputError
from kbench.spec.nodes import resolve

_NAME = re.compile(r"\w[\w-]{0,99}")

_CASES = Template("""\
op: $op
reference: $source:reference  # FILE:FUNCTION, relative to this file
candidates:
  fused: $source:fused
  # triton: {source: my_triton_kernel.py:run, language: triton}  # or inductor, cupy, opencl

defaults:  # merged into each case
  vars: {dtype: float32}
  attrs: {alpha: 2.0}
  inputs:
    x: {shape: [n], dtype: dtype, dist: normal, seed: 1}
    y: {shape: [n], dtype: dtype, dist: normal, seed: 2}
  outputs:
    out: {shape: [n], dtype: dtype}

cases:
  - name: small
    preset: smoke
    vars: {n: 4099}  # no power of two, so that a kernel's last block is tested
  - name: large
    preset: model
    vars: {n: 2**20}
    sweep: {dtype: [float32, bfloat16]}
""")

_KERNELS = Template('''\
"""$op: out = alpha * x + y. Parameters are filled by name from a case's inputs and attrs."""

import torch


def reference(x, y, alpha):
    """Defines the right answer, and is the baseline for speedups."""
    return alpha * x + y


def fused(x, y, alpha):
    """A candidate: one pass over memory instead of two."""
    return torch.add(y, x, alpha=alpha)
''')


@click.command("new")
@click.argument("op", required=False)
@click.option(
    "--ci",
    type=click.Choice(["github"]),
    help="Write a nightly and a pull-request workflow for this repository.",
)
def command(op: str | None, ci: str | None) -> None:
    """Write OP.yaml and OP.py, a working op to start from, in the current folder.

    With --ci, OP may be left out. Nothing is ever overwritten.
    """
    if op is None and not ci:
        raise click.UsageError("name an op, as in `kbench new my_op`, or give --ci github")
    starter = {} if op is None else _starter(op)
    workflows = github_workflows() if ci else {}
    _create(starter | workflows)
    if starter:
        cases, source = starter
        click.echo(f"wrote {cases} and {source}; try: kbench run {cases}")
    if workflows:
        click.echo(f"wrote {' and '.join(map(str, workflows))}")
        click.echo("Their first lines say how to set up the runners, and keep forks off them.")


def _starter(op: str) -> dict[Path, str]:
    if not _NAME.fullmatch(op):
        raise InputError(f"{op!r} cannot name an op: use up to 100 letters, digits, `_` and `-`")
    cases, source = f"{op}.yaml", f"{op}_kernel.py" if _hides_a_module(op) else f"{op}.py"
    spelt = op if resolve(op) == op else f'"{op}"'
    return {
        Path(cases): _CASES.substitute(op=spelt, source=source),
        Path(source): _KERNELS.substitute(op=op),
    }


def _hides_a_module(name: str) -> bool:
    """A file called copy.py or triton.py would be imported in place of the real one."""
    if name == "__main__":
        return True
    found = importlib.util.find_spec(name)
    return bool(found and found.origin and Path(found.origin) != Path(f"{name}.py").absolute())


def _create(files: dict[Path, str]) -> None:
    """Create all of the files, or none of them."""
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        fix = "move it away first" if taken[-1].endswith(".yml") else "choose another name"
        raise InputError(f"will not overwrite {' or '.join(taken)}; {fix}")
    created = []
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                created.append(path)
                file.write(text)
    except OSError as error:
        for written in created:
            written.unlink()
        raise InputError(f"cannot write {path}: {error.strerror}") from None
