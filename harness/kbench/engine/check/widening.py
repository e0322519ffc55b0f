"""Running a reference in a wider float type than it was written for, with its meaning kept."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kbench.engine.check.habits import Habits, is_draw
from kbench.engine.check.shake import Shaker
from kbench.engine.inputs.tensors import is_inexact

_CASTS = {
    torch.Tensor.double: torch.float64,
    torch.Tensor.float: torch.float32,
    torch.Tensor.half: torch.float16,
    torch.Tensor.bfloat16: torch.bfloat16,
}
_CONVERSIONS = {"to", "type", "type_as", "double", "float", "half", "bfloat16"}
_COPIES = {"clone", "contiguous", "detach", "reshape", "flatten"}
_PENDING = "_kbench_rounds_to"


def is_narrower(dtype: torch.dtype, wide: torch.dtype) -> bool:
    return is_inexact(dtype) and dtype.to_real().itemsize < wide.itemsize


def widened_dtype(dtype: torch.dtype, wide: torch.dtype | None) -> torch.dtype:
    if wide is None or not is_narrower(dtype, wide):
        return dtype
    return wide.to_complex() if dtype.is_complex else wide


class Widening(TorchFunctionMode):
    """Widens the reference's own casts and the tensors that it closes over, for one call.

    A cast to a type coarser than `coarsest_eps`, and straight back, rounds on purpose and is kept.
    """

    def __init__(
        self,
        wide: torch.dtype,
        habits: Habits,
        coarsest_eps: float = 1.0,
        shaker: Shaker | None = None,
    ) -> None:
        self._wide = wide
        self._habits = habits
        self._coarsest_eps = coarsest_eps
        self._shaker = shaker
        self._draws = iter(habits.draws)
        # Keeping the original keeps its id from being used again.
        self._twins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        default = torch.get_default_dtype()
        torch.set_default_dtype(self._wide)
        try:
            with self._habits.same_limits(), self:
                yield
        finally:
            torch.set_default_dtype(default)

    def twin_of(self, value: object) -> object:
        """What stood in for this tensor, and so holds whatever was written to it."""
        return self._twins[id(value)][1] if id(value) in self._twins else value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if func in _CASTS:
            func, args = torch.Tensor.to, (args[0], _CASTS[func])
        dtype = next((v for v in (*args, *kwargs.values()) if isinstance(v, torch.dtype)), None)
        if func is torch.Tensor.view and dtype:
            if args[0].dtype == self._wide and dtype.itemsize != self._wide.itemsize:
                raise TypeError("the reference reads the bits of a float, which widening changes")
            return func(*args, **kwargs)
        args, kwargs = _each(self._widened, (args, kwargs))
        if is_draw(name, args, kwargs) and (drawn_in := next(self._draws, None)):
            return self._draw(drawn_in, func, args, kwargs)
        result = func(*args, **kwargs)
        if args and isinstance(result, torch.Tensor) and result.dtype == self._wide:
            result = self._keep_rounding(name, args[0], dtype, result)
            if self._shaker:
                result = self._shaker.blur(name, args, result)
        return result

    def _is_narrow(self, dtype: torch.dtype) -> bool:
        """A cast to 8 bits is always meant, and so it stays."""
        return is_narrower(dtype, self._wide) and dtype.itemsize > 1

    def _widened(self, value: object) -> object:
        if isinstance(value, torch.dtype):
            return widened_dtype(value, self._wide) if self._is_narrow(value) else value
        if not (isinstance(value, torch.Tensor) and self._is_narrow(value.dtype)):
            return value
        if id(value) not in self._twins:
            wide = widened_dtype(value.dtype, self._wide)
            if value.is_leaf:
                twin = value.detach().to(wide).requires_grad_(value.requires_grad)
            else:
                twin = value.to(wide)
            self._twins[id(value)] = value, twin
        return self.twin_of(value)

    def _keep_rounding(
        self, name: str, source: object, dtype: torch.dtype | None, result: torch.Tensor
    ) -> torch.Tensor:
        """Arithmetic in the narrow type is widened like any other: only a round trip rounds."""
        pending = getattr(source, _PENDING, None)
        if name not in _CONVERSIONS:
            if pending and (name in _COPIES or result._base is not None):
                setattr(result, _PENDING, pending)
            return result
        if pending:
            self._habits.rounds_to.add(pending)
            result = result.to(pending).to(self._wide)
        if dtype and self._is_narrow(dtype) and torch.finfo(dtype).eps > self._coarsest_eps:
            result = result.view_as(result)  # It may be the very tensor that was cast.
            setattr(result, _PENDING, dtype)
        return result

    def _draw(self, dtype: torch.dtype, func: Any, args: Any, kwargs: Any) -> Any:
        """Draw in the recorded dtype, since one seed gives other numbers in a wider one."""
        originals = {}

        def narrowed(value: object) -> object:
            if isinstance(value, torch.Tensor) and value.dtype == self._wide != dtype:
                originals[id(narrow := value.to(dtype))] = value
                return narrow
            return dtype if value is self._wide else value

        args, kwargs = _each(narrowed, (args, kwargs))
        torch.set_default_dtype(dtype)
        result = func(*args, **kwargs)
        torch.set_default_dtype(self._wide)
        if id(result) in originals:  # It drew in place.
            originals[id(result)].detach().copy_(result)
            return originals[id(result)]
        is_float = isinstance(result, torch.Tensor) and result.is_floating_point()
        return result.to(self._wide) if is_float else result


def _each(change: Callable[[object], object], value: Any) -> Any:
    if type(value) is dict:
        return {name: _each(change, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_each(change, item) for item in value)
    return change(value)
