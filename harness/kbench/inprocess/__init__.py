"""`kbench.bench` and `kbench.assert_correct`: the gate and the sampler, in the caller's process."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kbench.inprocess.request import Functions, Names, Request
from kbench.inprocess.runner import run_request
from kbench.model.case import REFERENCE, Pass
from kbench.model.options import PathLike
from kbench.model.rows import Run


def bench(
    functions: Functions,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    grad: Names | None = None,
    pass_: Pass = "forward",
    mutates: Names = (),
    clobbers: Names | Mapping[str, Names] = (),
    static: Names = (),
    fixed: Names = (),
    setup: Functions | None = None,
    check: Callable[..., Any] | None = None,
    tolerance: Mapping[str, float] | None = None,
    precision: object = None,
    exact: bool = False,
    language: str = "torch",
    backend: str | None = None,
    protocol: str = "cold",
    timer: str = "events",
    budget: float | None = None,
    baseline: str | None = None,
    op: str | None = None,
    out: PathLike | None = None,
) -> Run:
    """Check a function, or a dict of them by name, against `reference`, and time each.

    Each is called as `function(*args, **kwargs)`, on copies of the tensors. The run prints as a
    table, and a wrong kernel is a row of it. Bad input raises `InputError`.
    """
    return run_request(Request.of(locals(), mode="time"))


def assert_correct(
    functions: Functions,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any],
    grad: Names | None = None,
    pass_: Pass | None = None,
    mutates: Names = (),
    clobbers: Names | Mapping[str, Names] = (),
    static: Names = (),
    fixed: Names = (),
    setup: Functions | None = None,
    check: Callable[..., Any] | None = None,
    tolerance: Mapping[str, float] | None = None,
    precision: object = None,
    exact: bool = False,
    language: str = "torch",
    backend: str | None = None,
) -> None:
    """Raise `AssertionError`, with the gate's message, unless every function was shown right.

    The arguments are those of `bench`, but naming `grad` is enough to have the gradients checked.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    pass_ = pass_ or ("full" if grad else "forward")
    run = run_request(Request.of(locals(), mode="check"))
    faults = [row for row in run.results if row.status != "checked"]
    if faults and faults[0].status == "invalid_reference":
        faults = faults[:1]
    if faults:
        lines = (f"{row.implementation}: {row.status}: {row.reason}" for row in faults)
        raise AssertionError("\n\n".join(lines))
    for row in run.results:
        if row.reason and row.implementation != REFERENCE and "weak_case" in row.warnings:
            warnings.warn(f"{row.implementation}: {row.reason}", stacklevel=2)
