"""Every plausible wrong implementation fails at least one smoke case of its op."""

import importlib
import inspect
from functools import cache

import pytest

from tests.support import kbench, rows

OPS = ("skip_layernorm", "skip_layernorm_backward", "repeat_interleave", "tile_reverse")


def mutants(op):
    return importlib.import_module(f"tests.kernels.mutants.{op}")


def names(op):
    functions = inspect.getmembers(mutants(op), inspect.isfunction)
    return [name for name, _ in functions if not name.startswith("_")]


@cache
def statuses(op):
    """For each function, its status on each smoke case."""
    chosen = [
        word
        for name in names(op)
        for word in ("--candidate", f"{mutants(op).__file__}:{name}", "--impl", name)
    ]
    result = kbench("check", op, "--preset", "smoke", "--backend", "cpu", "--json", *chosen)
    assert result.returncode == 1, result.stderr
    found = rows(result)
    return {n: {row["status"] for row in found if row["implementation"] == n} for n in names(op)}


@pytest.mark.parametrize("op", OPS)
def test_what_the_mutants_are_made_from_passes(op):
    assert statuses(op)["right"] == {"checked"}


@pytest.mark.parametrize(
    ("op", "name"), [(op, name) for op in OPS for name in names(op) if name != "right"]
)
def test_mutant_is_rejected_for_its_answer(op, name):
    assert statuses(op)[name] & {"incorrect_numerical", "incorrect_shape"}
