"""CuPy's arrays and array functions, backed by numpy. Large arrays have untouched pages."""

import math
import mmap
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch

from kbench.model.dtypes import DType, numpy_name
from kbench_backends.compilers.fake_torch import is_filled

_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Python names it from 3.13 on.


def host_array(tensor: torch.Tensor, dtype: DType) -> np.ndarray[Any, Any]:
    if tensor.numel() == 0:
        return np.empty(tuple(tensor.shape), numpy_name(dtype.name))
    raw = tensor.reshape(-1).view(torch.uint8).numpy()
    return raw.view(numpy_name(dtype.name)).reshape(tuple(tensor.shape))


class Array(np.ndarray[Any, Any]):
    """Stands in for `cupy.ndarray`."""

    on_read: ClassVar[Callable[[bool], None]]
    device: Any = None
    is_unfilled = False

    def __array_finalize__(self, parent: Any) -> None:
        self.is_unfilled = getattr(parent, "is_unfilled", False)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        is_unfilled = any(getattr(value, "is_unfilled", False) for value in inputs)
        given = kwargs.get("out")
        if given:
            kwargs["out"] = tuple(map(_plain, given))
        if is_unfilled and method == "__call__" and ufunc.nout == 1 and not ufunc.signature:
            return given[0] if given else _elementwise(ufunc, inputs, kwargs)
        result = getattr(ufunc, method)(*map(_plain, inputs), **kwargs)
        return given[0] if given and len(given) == 1 else wrap(result, is_unfilled)

    def __getitem__(self, index: Any) -> Any:
        return wrap(_plain(self)[index], self.is_unfilled)  # CuPy gives 0-d arrays, not scalars.

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.is_unfilled:
            super().__setitem__(index, value)

    @property
    def data(self) -> Any:
        return SimpleNamespace(ptr=self.ctypes.data, memset=_nothing, memset_async=_nothing)

    def get(self, *_: object, **__: object) -> np.ndarray[Any, Any]:
        type(self).on_read(self.is_unfilled)
        return _plain(self)  # type: ignore[no-any-return]

    def set(self, values: Any, *_: object, **__: object) -> None:
        self[...] = values

    def fill(self, value: Any) -> None:
        self[...] = value

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        if not self.is_unfilled:
            return super().astype(dtype, *args, **kwargs)
        return _unfilled(self.shape, dtype)

    def copy(self, order: Any = "C") -> Any:
        return self.astype(self.dtype, order=order)

    def item(self, *index: Any) -> Any:
        return self.get().item(*index)

    def tolist(self) -> Any:
        return self.get().tolist()

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self.get().__index__()

    def __float__(self) -> float:
        return float(self.item())

    def __bool__(self) -> bool:
        return bool(self.get())


def wrap(value: Any, is_unfilled: bool = False) -> Any:
    if isinstance(value, tuple):
        return tuple(wrap(part, is_unfilled) for part in value)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    array = np.asarray(value).view(Array)
    array.is_unfilled = is_unfilled or getattr(value, "is_unfilled", False)
    return array


def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    """Make an array aligned to a page, which is at least as well as CuPy's allocator aligns."""
    shape = tuple(map(int, shape)) if np.ndim(shape) else (int(shape),)
    dtype = np.asarray(fill_value).dtype if dtype is None else np.dtype(dtype)
    count = math.prod(shape)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    pages = mmap.mmap(-1, max(count * dtype.itemsize, 1), flags=flags)
    flat = np.frombuffer(pages, dtype, count)
    array: Array = wrap(flat.reshape(shape, order="F" if order == "F" else "C"))
    array.is_unfilled = not is_filled(array.nbytes, dtype.kind != "f")
    array[...] = fill_value
    return array


def functions() -> dict[str, Any]:
    """Return the CuPy functions that numpy lacks, answers otherwise, or would fill memory for."""
    made: dict[str, Any] = {"ndarray": Array, "full": full, "full_like": _full_like}
    for name, value in (("empty", 0), ("zeros", 0), ("ones", 1)):
        made[name] = lambda shape, dtype=float, order="C", _value=value: full(
            shape, _value, dtype or float, order
        )
        made[f"{name}_like"] = lambda a, *args, _value=value, **kwargs: _full_like(
            a, _value, *args, **kwargs
        )
    for name in ("allclose", "array_equal", "count_nonzero"):
        made[name] = _giving_an_array(getattr(np, name))
    made["asnumpy"] = lambda a, *_, **__: a.get() if isinstance(a, Array) else np.asarray(a)
    return made


def from_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        is_unfilled = any(getattr(value, "is_unfilled", False) for value in args)
        return wrap(function(*args, **kwargs), is_unfilled)

    return call


def _giving_an_array(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a numpy function that returns a Python scalar where CuPy's returns an array."""
    return from_numpy(lambda *args, **kwargs: np.asarray(function(*args, **kwargs)))


def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = None,
    shape: Any = None,
) -> Array:
    shape = a.shape if shape is None else shape
    return full(shape, fill_value, a.dtype if dtype is None else dtype, order)


def _unfilled(shape: tuple[int, ...], dtype: Any) -> Array:
    array = full(shape, 0, dtype)
    array.is_unfilled = True
    return array


def _elementwise(ufunc: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    """Make an array of the result's shape and type, without computing its values."""
    samples = [np.ones(1, v.dtype) if isinstance(v, np.ndarray) else v for v in inputs]
    shape = np.broadcast_shapes(*(np.shape(value) for value in inputs))
    return _unfilled(shape, ufunc(*samples, **kwargs).dtype)


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Array) else value


def _nothing(*_: object) -> None:
    pass
