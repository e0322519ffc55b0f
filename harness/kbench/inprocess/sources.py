"""What a record can say of a function that came from no case file."""

import contextlib
import dis
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kbench.engine.modules import unwrapped
from kbench.inprocess.request import Entry, name_of
from kbench.model.case import Implementation


def implementation_of(entry: Entry, language: str, scratch: Path | None) -> Implementation:
    """For a stored run, code that has no file, as in a notebook, is written to `scratch`."""
    if scratch is None:
        return Implementation(entry.name, Path(entry.name), name_of(entry.function), language)
    setup = entry.setup and implementation_of(Entry("setup", entry.setup), language, scratch)
    inner = _innermost(entry.function)
    path, symbol = _file_of(inner), name_of(entry.function)
    if path is None:
        path = scratch / str(len(list(scratch.iterdir()))) / "inline.py"
        path.parent.mkdir()
        path.write_text(_text_of(inner), encoding="utf-8")
    if "<" in getattr(inner, "__qualname__", ""):  # One name may stand for many such functions.
        symbol = f"{symbol} ({entry.name})"
    return Implementation(entry.name, path, symbol, language, setup=setup, clobbers=entry.clobbers)


def _innermost(function: Callable[..., Any]) -> Any:
    if isinstance(function, torch.nn.Module):
        return type(unwrapped(function))
    inner = inspect.unwrap(getattr(function, "func", function))
    return inner if inspect.isroutine(inner) else type(inner)


def _file_of(inner: Any) -> Path | None:
    with contextlib.suppress(TypeError, OSError):
        if (path := Path(inspect.getsourcefile(inner) or "")).is_file():
            return path.resolve()
    return None


def _text_of(inner: Any) -> str:
    with contextlib.suppress(TypeError, OSError):
        return inspect.getsource(inner)
    if code := getattr(getattr(inner, "forward", inner), "__code__", None):
        steps = dis.get_instructions(code)
        return "".join(
            f"# {s.opname} {'' if inspect.iscode(s.argval) else s.argrepr}\n" for s in steps
        )
    return f"# {getattr(inner, '__module__', '')}.{inner.__name__}\n"
