"""What a reference does in the case's own dtypes, which its wider runs must do alike."""

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_PRODUCTS = ("mm", "matmul", "matmul__", "linear", "einsum", "tensordot", "attention")
_SELECTIONS = {"sort", "argsort", "topk", "argmax", "argmin", "max", "min", "kthvalue", "median"}
_QUANTISERS = ("round", "floor", "ceil", "trunc", "fake_quantize")
_AVERAGES = ("norm", "mean", "var", "std", "sum")
_DRAWS = ("uniform_", "normal_", "normal", "exponential_", "bernoulli", "bernoulli_", "poisson")
_OTHER_DRAWS = {"multinomial", "gumbel_softmax", "cauchy_", "geometric_"}
_DROPOUT_POSITION = 4  # Attention takes its `dropout_p` here.

_Site = tuple[str, int, int]


@dataclass
class Habits:
    functions: set[str] = field(default_factory=set)
    draws: list[torch.dtype] = field(default_factory=list)  # Each random call was made in these.
    limits: dict[_Site, list[torch.dtype]] = field(default_factory=dict)  # `finfo` was given these.
    rounds_to: set[torch.dtype] = field(default_factory=set)  # It rounds to these on purpose.

    @property
    def multiplies_matrices(self) -> bool:
        return any(name.endswith(_PRODUCTS) or name.startswith("conv") for name in self.functions)

    @property
    def selects(self) -> bool:
        return bool(self.functions & _SELECTIONS)

    @property
    def quantises(self) -> bool:
        return bool(self.rounds_to) or any(name.startswith(_QUANTISERS) for name in self.functions)

    @property
    def averages(self) -> bool:
        return any(name.endswith(_AVERAGES) for name in self.functions)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        def note(site: _Site, dtype: torch.dtype) -> torch.dtype:
            self.limits.setdefault(site, []).append(dtype)
            return dtype

        with _choosing_finfo(note), _Recorder(self):
            yield

    def same_limits(self) -> contextlib.AbstractContextManager[None]:
        """Within this, each use of `torch.finfo` describes the dtype that it did when recorded."""
        uses: Counter[_Site] = Counter()

        def recall(site: _Site, dtype: torch.dtype) -> torch.dtype:
            recorded = self.limits.get(site, [dtype])
            uses[site] += 1
            return recorded[(uses[site] - 1) % len(recorded)]

        return _choosing_finfo(recall) if self.limits else contextlib.nullcontext()


def is_draw(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether this call takes random numbers, which depend on the dtype that it is made in."""
    if "dropout" in name:
        return bool(kwargs.get("training", True) and kwargs.get("p", True))
    if name == "scaled_dot_product_attention":
        return bool(kwargs.get("dropout_p") or any(args[_DROPOUT_POSITION : _DROPOUT_POSITION + 1]))
    return name.startswith("rand") or name.endswith(_DRAWS) or name in _OTHER_DRAWS


class _Recorder(TorchFunctionMode):
    def __init__(self, habits: Habits) -> None:
        self._habits = habits

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        self._habits.functions.add(name)
        result = func(*args, **kwargs)
        if is_draw(name, args, kwargs):
            tensors = (t for t in (result, *args, *kwargs.values()) if isinstance(t, torch.Tensor))
            floats = (tensor.dtype for tensor in tensors if tensor.is_floating_point())
            self._habits.draws.append(next(floats, torch.get_default_dtype()))
        return result


@contextlib.contextmanager
def _choosing_finfo(choose: Callable[[_Site, torch.dtype], torch.dtype]) -> Iterator[None]:
    """No torch mode sees `finfo`, so it is replaced for the length of one call."""
    real = torch.finfo

    def finfo(type: Any = None) -> torch.finfo:
        caller = sys._getframe(1)
        site = (caller.f_code.co_filename, caller.f_lineno, caller.f_lasti)
        return real(choose(site, torch.get_default_dtype() if type is None else type))

    torch.finfo = finfo  # type: ignore[assignment, misc]
    try:
        yield
    finally:
        torch.finfo = real  # type: ignore[misc]
