"""What a command or a call of the API asks for, and the part of it that a worker is told."""

import math
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kbench.errors import InputError
from kbench.model.case import Case
from kbench.model.protocols import EVENTS, KERNELS, PROTOCOLS, TIMER_CHOICES

# `kbench list` needs the options, and should not wait for the types of results.
if TYPE_CHECKING:
    from kbench.model.comparison import Checkout
    from kbench.model.environment import Environment

DEFAULT_TIMEOUT_S = 300.0
_LONGEST_BUDGET_S = 3600

Mode = Literal["time", "check", "profile"]
Shard = tuple[int, int]  # (I, N) means the I-th of N shares, counted from 1.
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Selection:
    """The options that every command which takes cases shares, as the user typed them."""

    op: str | None = None
    presets: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()  # Each is a glob.
    impls: tuple[str, ...] = ()
    variables: Mapping[str, Any] = field(default_factory=dict)
    candidates: tuple[str, ...] = ()  # Each is FILE:FUNCTION[@LANGUAGE].
    solution_folders: tuple[str, ...] = ()
    workloads: str | None = None
    reference: str | None = None  # The form is FILE:FUNCTION.
    # A tensor file that one of these folders lacks is read from the folder that it is a copy of.
    originals: Mapping[Path, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class Options:
    """One request. A command leaves the fields that it has no flag for at their defaults."""

    cases: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    mode: Mode = "time"
    backend: str | None = None
    device: tuple[int, ...] = (0,)
    protocol: str = "cold"
    timeout: float = DEFAULT_TIMEOUT_S
    out: Path | None = None
    resume: bool = False
    shard: Shard | None = None
    threshold: float | None = None
    build: str | None = None
    budget: float | None = None  # Each row samples for this many seconds.
    baseline: str | None = None
    changed: bool = False
    sanitize: bool = False
    timer: str = EVENTS
    command: tuple[str, ...] = field(default=(), compare=False)  # A stored run records it.

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise InputError("--timeout must be a number of seconds above 0")
        if self.budget is not None and not 0 < self.budget <= _LONGEST_BUDGET_S:
            raise InputError(
                f"--budget must be a number of seconds above 0, and at most {_LONGEST_BUDGET_S:,}"
            )
        if self.resume and self.out is None:
            raise InputError("--resume needs --out, naming the folder of the run to finish")
        if self.protocol not in PROTOCOLS:
            there_are = ", ".join(PROTOCOLS)
            raise InputError(f"no protocol is called {self.protocol!r}; there are: {there_are}")
        if self.timer not in TIMER_CHOICES:
            there_are = ", ".join(TIMER_CHOICES)
            raise InputError(f"no timer is called {self.timer!r}; there are: {there_are}")
        if self.timer == KERNELS and not PROTOCOLS[self.protocol].held:
            raise InputError(
                f"--protocol {self.protocol} counts the host's time, which the profiler would "
                f"lengthen; leave out --timer {KERNELS}"
            )

    def threshold_or(self, default: float) -> float:
        if self.threshold is not None and not 0 <= self.threshold < math.inf:
            raise InputError(f"--threshold is a percentage of 0 or more, such as {default:g}")
        return default if self.threshold is None else self.threshold


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker is told before its first case."""

    environment: "Environment"
    protocol: str = "cold"
    mode: Mode = "time"
    own_processes: int = 1  # This many workers have the device open at once.
    checkout: "Checkout | None" = None
    cpus: tuple[int, ...] = ()  # The worker stays on these cores, if any are given.
    proven: bool = False  # Its rows have passed the gate in another worker.
    budget: float | None = None
    timer: str = EVENTS
    why_no_launches: str | None = None  # If this is given, no row's launches are recorded.
    one_of_several: bool = False  # The command has other devices too, and outlives any that dies.


def parse_options(given: Mapping[str, Any], **fixed: Any) -> Options:
    """Build options from the names that flags and the API's keywords share, ignoring the rest."""
    values = {each.name: given[each.name] for each in fields(Options) if each.name in given}
    out, shard, workloads = given.get("out"), given.get("shard"), given.get("workloads")
    values |= {
        "cases": _several(given.get("cases", ())),
        "device": parse_devices(given.get("device", 0)),
        "mode": "profile" if given.get("profile") else "time",
        "out": None if out is None else Path(out),
        "shard": None if shard is None else _parse_shard(shard),
        "selection": Selection(
            op=given.get("op"),
            presets=_several(given.get("preset", ())),
            cases=_several(given.get("case", ())),
            impls=_several(given.get("impl", ())),
            variables=given.get("variables") or {},
            candidates=_several(given.get("candidate", ())),
            solution_folders=_several(given.get("candidates", ())),
            workloads=None if workloads is None else os.fspath(workloads),
            reference=given.get("reference"),
        ),
    }
    return Options(**values | fixed)


def parse_devices(given: int | str | Iterable[int]) -> tuple[int, ...]:
    words = given if isinstance(given, Iterable) else [given]
    try:
        if isinstance(words, str):
            words = map(int, words.replace(",", " ").split())
        indices = tuple(sorted(map(operator.index, words)))
    except (TypeError, ValueError):
        indices = ()
    if not indices:
        raise InputError(f"write --device {given} as a number, or as a list such as 0,1,2,3")
    if len(set(indices)) < len(indices):
        raise InputError(f"--device {given} names a device twice")
    return indices


def take_shard(cases: Sequence[Case], shard: tuple[int, int] | None) -> list[Case]:
    """Deal the cases out in turn, so that each shard gets its share of a sweep's large points."""
    if shard is None:
        return list(cases)
    index, count = shard
    # Sort by op, so that the order in which the files were named does not matter.
    mine = {id(case) for case in sorted(cases, key=lambda case: case.op)[index - 1 :: count]}
    return [case for case in cases if id(case) in mine]


def _parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})/(\d{1,9})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"write --shard {text} as I/N with I from 1 to N, such as 1/4")
    return int(found[1]), int(found[2])


def _several(given: PathLike | Iterable[PathLike]) -> tuple[str, ...]:
    if isinstance(given, str | os.PathLike):
        return (os.fspath(given),)
    return tuple(os.fspath(each) for each in given)
