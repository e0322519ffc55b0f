"""A problem for a kernel, and the judgement of its answer."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from tests.gate.rig import assert_passes
from tests.kernels.rig.job import Job

_STORED_AS = {
    torch.bfloat16: torch.uint16,
    torch.float8_e4m3fn: torch.uint8,
    torch.float8_e5m2: torch.uint8,
}


def to_numpy(tensor):
    return tensor.contiguous().view(_STORED_AS.get(tensor.dtype, tensor.dtype)).numpy()


def random_bits(dtype, shape):
    """Any pattern that the dtype can hold, NaNs with payloads included."""
    generator = torch.Generator().manual_seed(0)
    size, limit = math.prod(shape) * dtype.itemsize, 2 if dtype == torch.bool else 256
    raw = torch.randint(limit, (size,), dtype=torch.uint8, generator=generator)
    return raw.view(dtype).view(shape) if size else torch.empty(shape, dtype=dtype)


@dataclass(frozen=True)
class Call:
    reference: Callable
    inputs: dict
    attrs: dict = field(default_factory=dict)
    tunables: dict = field(default_factory=dict)
    outputs: tuple = ("out",)
    exact: bool = False

    @cached_property
    def expected(self):
        return self._run_reference(self.inputs)

    @cached_property
    def oracle(self):
        wide = {name: t.double() if t.is_floating_point() else t for name, t in self.inputs.items()}
        return self._run_reference(wide)

    @property
    def job(self):
        tensors = self.inputs | self.expected
        return Job(
            inputs={name: to_numpy(tensor) for name, tensor in self.inputs.items()},
            outputs={n: (tuple(t.shape), to_numpy(t).dtype) for n, t in self.expected.items()},
            scalars=self.attrs | self.tunables,
            dtypes={name: str(t.dtype).removeprefix("torch.") for name, t in tensors.items()},
        )

    def tensors(self, result):
        """What a runner returned, as torch tensors by name."""
        if isinstance(result, Exception):
            raise result
        for name, expected in self.expected.items():
            assert result[name].shape == expected.shape, name
            assert result[name].dtype == to_numpy(expected).dtype, name
        return {
            name: torch.from_numpy(result[name]).view(expected.dtype)
            for name, expected in self.expected.items()
        }

    def check(self, result):
        """Assert that a runner's result passes the rule that kbench itself applies."""
        outputs = self.tensors(result)
        if self.exact:
            for name, actual in outputs.items():
                np.testing.assert_array_equal(_bits(actual), _bits(self.expected[name]), name)
        else:
            assert_passes(outputs, self.reference, self.inputs, self.attrs)

    def _run_reference(self, inputs):
        asks = "outputs" in inspect.signature(self.reference).parameters
        result = self.reference(**inputs, **self.attrs, **{"outputs": self.outputs} if asks else {})
        if isinstance(result, dict):
            return {name: result[name] for name in self.outputs}
        in_order = result if isinstance(result, tuple) else (result,)
        return dict(zip(self.outputs, in_order, strict=True))


def _bits(tensor):
    return to_numpy(tensor).view(f"u{tensor.element_size()}")
