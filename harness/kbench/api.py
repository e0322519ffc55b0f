"""The public functions. Their keyword arguments are the commands' options."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from kbench.drive.progress import Progress, ProgressLines, on_standard_error
from kbench.drive.run import run_cases
from kbench.model.comparison import Comparison
from kbench.model.options import DEFAULT_TIMEOUT_S, PathLike, parse_options
from kbench.model.rows import Run

Names = str | Iterable[str]


def run(
    cases: PathLike | Iterable[PathLike],
    *,
    op: str | None = None,
    preset: Names = (),
    case: Names = (),
    impl: Names = (),
    variables: Mapping[str, Any] | None = None,
    candidate: Names = (),
    candidates: PathLike | Iterable[PathLike] = (),
    workloads: PathLike | None = None,
    reference: str | None = None,
    backend: str | None = None,
    device: int | str | Iterable[int] = 0,
    protocol: str = "cold",
    timer: str = "events",
    timeout: float = DEFAULT_TIMEOUT_S,
    out: PathLike | None = None,
    resume: bool = False,
    shard: str | None = None,
    profile: bool = False,
    budget: float | None = None,
    baseline: str | None = None,
    progress: bool = False,
) -> Run:
    """Check kernels, time them and store the results.

    A wrong kernel is a row of the result. Bad input raises `InputError`, and a machine that cannot
    do the work raises `MachineError`.
    """
    options = parse_options(locals(), command=("kbench.run",))
    return run_cases(options, on_standard_error() if progress else Progress())


def check(
    cases: PathLike | Iterable[PathLike],
    *,
    sanitize: bool = False,
    op: str | None = None,
    preset: Names = (),
    case: Names = (),
    impl: Names = (),
    variables: Mapping[str, Any] | None = None,
    candidate: Names = (),
    candidates: PathLike | Iterable[PathLike] = (),
    workloads: PathLike | None = None,
    reference: str | None = None,
    backend: str | None = None,
    device: int | str | Iterable[int] = 0,
    timeout: float = DEFAULT_TIMEOUT_S,
    progress: bool = False,
) -> Run:
    """Check kernels, without timing them or storing anything. Errors are as for `run`."""
    options = parse_options(locals(), mode="check")
    return run_cases(options, on_standard_error() if progress else Progress())


def compare(
    base: PathLike,
    head: PathLike,
    cases: PathLike | Iterable[PathLike] = (),
    *,
    runs: bool = False,
    threshold: float | None = None,
    build: str | None = None,
    changed: bool = False,
    op: str | None = None,
    preset: Names = (),
    case: Names = (),
    impl: Names = (),
    variables: Mapping[str, Any] | None = None,
    candidate: Names = (),
    candidates: PathLike | Iterable[PathLike] = (),
    workloads: PathLike | None = None,
    reference: str | None = None,
    backend: str | None = None,
    device: int | str | Iterable[int] = 0,
    protocol: str = "cold",
    timer: str = "events",
    timeout: float = DEFAULT_TIMEOUT_S,
    out: PathLike | None = None,
    resume: bool = False,
    shard: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Compare two revisions of the repository around the current folder, or two stored runs.

    A slower or broken kernel is a row of the result. Bad input raises `InputError`, and a machine
    that cannot do the work raises `MachineError`.
    """
    options = parse_options(locals(), command=("kbench.compare",))
    from kbench.drive.compare import compare_sides  # A program that only runs need not load it.

    labels = os.fspath(base), os.fspath(head)
    return compare_sides(labels, options, ProgressLines() if progress else Progress(), runs=runs)
