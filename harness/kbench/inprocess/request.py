"""The keywords of one call of `bench` or `assert_correct`, checked."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from kbench.engine.modules import unwrapped
from kbench.errors import InputError
from kbench.model.case import PASSES, REFERENCE, TF32, Pass, Tolerance
from kbench.model.dtypes import find_dtype
from kbench.model.options import Mode, Options, parse_options

Function = Callable[..., Any]
Functions = Function | Mapping[str, Function]
Names = str | Iterable[str]

_LANGUAGES = ("torch", "triton")


@dataclass(frozen=True)
class Entry:
    """One function, and so one row."""

    name: str
    function: Function
    setup: Function | None = None
    clobbers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    entries: tuple[Entry, ...]  # The reference is first, if there is one.
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    options: Options
    op: str
    grad: tuple[str, ...] | None  # None leaves it to each tensor's `requires_grad`.
    pass_: Pass
    mutates: tuple[str, ...]
    static: tuple[str, ...]
    fixed: tuple[str, ...]
    check: Function | None
    tolerance: Tolerance | None
    precision: str | None
    exact: bool
    language: str

    @property
    def is_checked(self) -> bool:
        return self.entries[0].name == REFERENCE

    @property
    def baseline(self) -> str:
        return self.options.baseline or self.entries[0].name

    @classmethod
    def of(cls, given: Mapping[str, Any], mode: Mode) -> "Request":
        entries, args = _entries(given), given["args"]
        if not isinstance(args, tuple | list | torch.Tensor):
            raise InputError(f"args is a tuple of arguments, not a {type(args).__name__}")
        if given["reference"] is None and (mode == "check" or given["check"]):
            raise InputError("there is nothing to check against; pass reference=")
        keys = ("backend", "protocol", "timer", "budget", "baseline", "out")
        flags = {key: given[key] for key in keys if given.get(key) is not None}
        options = parse_options(flags, mode=mode, command=("kbench.bench",))
        if options.baseline is not None:
            _require_one_of("baseline", options.baseline, [entry.name for entry in entries])
        _require_one_of("pass_", given["pass_"], PASSES)
        _require_one_of("language", given["language"], _LANGUAGES)
        return cls(
            entries=entries,
            args=(args,) if isinstance(args, torch.Tensor) else tuple(args),
            kwargs=dict(given["kwargs"] or {}),
            options=options,
            op=given.get("op") or name_of(entries[0].function),
            grad=None if given["grad"] is None else _names("grad", given["grad"]),
            pass_=given["pass_"],
            mutates=_names("mutates", given["mutates"]),
            static=_names("static", given["static"]),
            fixed=_names("fixed", given["fixed"]),
            check=given["check"] and _callable("check", given["check"]),
            tolerance=_tolerance(given["tolerance"]),
            precision=_precision(given["precision"]),
            exact=bool(given["exact"]),
            language=given["language"],
        )


def name_of(function: Function) -> str:
    if isinstance(function, torch.nn.Module):
        return type(unwrapped(function)).__name__
    inner = getattr(function, "func", function)  # A partial has no name of its own.
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


def _entries(given: Mapping[str, Any]) -> tuple[Entry, ...]:
    functions = given["functions"]
    if not isinstance(functions, Mapping):
        name = name_of(_callable("the first argument", functions))
        functions = {"candidate" if name == REFERENCE else name: functions}
    if not functions or any(name == REFERENCE or not isinstance(name, str) for name in functions):
        raise InputError("name each function by text other than 'reference', in a dict of them")

    def own(key: str, name: str) -> Any:
        if not isinstance(value := given[key], Mapping):
            return value
        for named in value:
            _require_one_of(f"a key of {key}", named, list(functions))
        return value.get(name)

    entries = [
        Entry(
            name,
            _callable(name, function),
            own("setup", name) and _callable("setup", own("setup", name)),
            _names("clobbers", own("clobbers", name) or ()),
        )
        for name, function in functions.items()
    ]
    if given["reference"] is not None:
        entries.insert(0, Entry(REFERENCE, _callable(REFERENCE, given["reference"])))
    return tuple(entries)


def _callable(what: str, value: Any) -> Function:
    if isinstance(value, type) and issubclass(value, torch.nn.Module):
        raise InputError(f"{what} is the class {value.__name__}; pass a module built from it")
    if not callable(value):
        fix = "; pass the function itself, and not its result" * isinstance(value, torch.Tensor)
        raise InputError(f"{what} is a {type(value).__name__}, which cannot be called{fix}")
    function: Function = value
    return function


def _names(key: str, given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple | set | frozenset) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{key} takes the names of parameters, such as {key}=['x']")
    return tuple(dict.fromkeys(names))


def _require_one_of(what: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{what} is {value!r}, but must be one of: {', '.join(choices)}")


def _tolerance(given: object) -> Tolerance | None:
    if given is None:
        return None
    if isinstance(given, Mapping) and given and given.keys() <= {"atol", "rtol"}:
        bounds = given.values()
        if all(isinstance(bound, int | float) and 0 <= bound < math.inf for bound in bounds):
            return Tolerance(float(given.get("atol", 0)), float(given.get("rtol", 0)))
    raise InputError("tolerance is a dict with atol, rtol or both, each a number of 0 or more")


def _precision(given: object) -> str | None:
    if given is None:
        return None
    if given == TF32:
        return TF32
    dtype = find_dtype(str(given))
    if dtype is None or dtype.kind != "float":
        raise InputError(f"precision is {given!r}, but must be {TF32!r} or a float dtype")
    return dtype.name
