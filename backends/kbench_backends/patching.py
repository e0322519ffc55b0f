"""Replacing parts of a library, to see its launches or to stand in for its device."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any


class Inert:
    """A stream, an event or a device guard of a GPU that is not there.

    It takes any arguments, works in a `with`, and has every method, each doing nothing.
    """

    ptr = cuda_stream = 0

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __enter__(self) -> "Inert":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return Inert


@contextlib.contextmanager
def replacing(owner: object, **replacements: object) -> Iterator[None]:
    """Within this, these attributes of a module, a class or an object have other values."""
    with contextlib.ExitStack() as undo:
        for name, value in replacements.items():
            getattr(owner, name)  # A library that has dropped the name must not go unnoticed.
            if name in vars(owner):
                undo.callback(setattr, owner, name, vars(owner)[name])
            else:
                undo.callback(delattr, owner, name)
            setattr(owner, name, value)
        yield


@contextlib.contextmanager
def replacing_everywhere(name: str, original: object, replacement: object) -> Iterator[None]:
    """As `replacing`, in every module that has the original under this name."""
    with contextlib.ExitStack() as patches:
        for module in list(sys.modules.values()):
            if getattr(module, "__dict__", {}).get(name) is original:
                patches.enter_context(replacing(module, **{name: replacement}))
        yield
