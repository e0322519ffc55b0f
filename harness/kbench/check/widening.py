"""Running a reference in a wider float type than it asks for."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def is_narrower(dtype: torch.dtype, wide: torch.dtype) -> bool:
    return dtype.is_floating_point and dtype.itemsize < wide.itemsize


@contextlib.contextmanager
def computing_in(wide: torch.dtype, called: set[str]) -> Iterator[None]:
    """Also adds to `called` the name of each torch function that is used."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(wide)
    try:
        with _Widen(wide, called):
            yield
    finally:
        torch.set_default_dtype(default)


class _Widen(TorchFunctionMode):
    """Turns the reference's own `.float()` and `dtype=` into the oracle's type."""

    _CASTS = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)
    _NARROW = (torch.float32, torch.float16, torch.bfloat16)

    def __init__(self, wide: torch.dtype, called: set[str]) -> None:
        self._wide = wide
        self._called = called

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._called.add(getattr(func, "__name__", ""))
        if func in self._CASTS:
            return args[0].to(self._wide)
        if func is torch.Tensor.view:  # its dtype reinterprets bits
            return func(*args, **(kwargs or {}))
        named = {name: self._widen(value) for name, value in (kwargs or {}).items()}
        return func(*map(self._widen, args), **named)

    def _widen(self, value: object) -> object:
        return self._wide if isinstance(value, torch.dtype) and value in self._NARROW else value
