"""The interpreter's operations, where its own differ from a GPU's or are missing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from kbench_backends.languages.interpreter import libdevice
from kbench_backends.languages.interpreter.floats import (
    Array,
    as_multiplied,
    decode,
    encode,
    is_bits,
)
from kbench_backends.languages.interpreter.gaps import gap

_Operation = Callable[..., Any]


def values(handle: TensorHandle) -> Array:
    return decode(handle.data, handle.dtype.scalar)


def _handle(result: Array, dtype: tl.dtype) -> TensorHandle:
    if is_bits(dtype):
        return TensorHandle(encode(result, dtype), dtype)
    return TensorHandle(result.astype(interpreter._get_np_dtype(dtype), copy=False), dtype)


class Builder(interpreter.InterpreterBuilder):  # type: ignore[misc]
    def get_bf16(self, value: float) -> TensorHandle:
        return _handle(np.array([value]), tl.bfloat16)

    def cast_impl(self, source: TensorHandle, to: tl.dtype) -> TensorHandle:
        return _handle(values(source), to.scalar)

    def create_fp_to_fp(self, source: TensorHandle, to: tl.dtype, rounding: Any) -> TensorHandle:
        toward_zero = rounding is not None and rounding.name == "RTZ"
        return TensorHandle(encode(values(source), to.scalar, toward_zero), to.scalar)

    def unary_op(self, x: TensorHandle, operation: _Operation) -> TensorHandle:
        return _handle(operation(values(x)), x.dtype.scalar)

    def binary_op(self, x: TensorHandle, y: TensorHandle, operation: _Operation) -> TensorHandle:
        dtype = x.dtype.scalar
        if x.data.dtype == bool:  # A one-bit integer wraps around, where numpy's bool saturates.
            return _handle(operation(x.data.view(np.int8), y.data.astype(np.int8)) & 1, tl.int1)
        result = operation(values(x), values(y))
        return _handle(result, tl.int1 if result.dtype == bool else dtype)

    def create_minnumf(self, x: TensorHandle, y: TensorHandle) -> TensorHandle:
        return self.binary_op(x, y, np.fmin)

    def create_maxnumf(self, x: TensorHandle, y: TensorHandle) -> TensorHandle:
        return self.binary_op(x, y, np.fmax)

    def create_clampf(
        self, x: TensorHandle, low: TensorHandle, high: TensorHandle, nans: Any
    ) -> TensorHandle:
        larger, smaller = (np.fmax, np.fmin) if nans.name == "NONE" else (np.maximum, np.minimum)
        return self.binary_op(self.binary_op(x, low, larger), high, smaller)

    def create_ashr(self, x: TensorHandle, y: TensorHandle) -> TensorHandle:
        return super().create_ashr(x.clone(), y.clone())  # Triton 3.6 changes its operands.

    def create_fma(self, x: TensorHandle, y: TensorHandle, z: TensorHandle) -> TensorHandle:
        if z.dtype.scalar.is_fp64():
            return super().create_fma(x, y, z)
        return _handle(values(x).astype(np.float64) * values(y) + values(z), z.dtype.scalar)

    def create_dot(
        self, a: TensorHandle, b: TensorHandle, total: TensorHandle, precision: Any, _: int
    ) -> TensorHandle:
        operands = [values(a), values(b)]
        if a.dtype.scalar.is_fp32():
            operands = [as_multiplied(operand, precision.name) for operand in operands]
        wide = np.float32 if total.dtype.scalar.is_fp16() else total.data.dtype
        left, right = (operand.astype(wide) for operand in operands)
        return _handle(left @ right + total.data, total.dtype.scalar)

    def create_atomic_rmw(
        self, kind: Any, at: TensorHandle, x: TensorHandle, mask: TensorHandle, *order: Any
    ) -> TensorHandle:
        dtype = x.dtype.scalar
        if kind.name != "FADD" or not dtype.is_bf16():
            # Triton 3.6 reads the operands as if they were contiguous.
            return super().create_atomic_rmw(kind, at.clone(), x.clone(), mask.clone(), *order)
        memory, before = interpreter._interpreter, np.zeros(x.data.shape, np.uint16)
        waiting = np.array(mask.data, order="C")
        while waiting.any():  # Elements that share an address take turns.
            turn = np.zeros_like(waiting)
            first = np.unique(at.data[waiting], return_index=True)[1]
            turn.flat[np.flatnonzero(waiting)[first]] = True
            before = memory.load(at.data, turn, before, before.dtype)
            memory.store(at.data, encode(decode(before, dtype) + values(x), dtype), turn)
            waiting &= ~turn
        return TensorHandle(before, dtype)

    def create_assert(self, condition: TensorHandle, message: str) -> None:
        if self.options.debug:
            super().create_assert(condition, message)

    def create_extern_elementwise(
        self, _: str, __: str, symbol: str, arguments: list[TensorHandle], to: tl.dtype, *___: Any
    ) -> TensorHandle:
        stored = interpreter._get_np_dtype(to)
        return TensorHandle(libdevice.call(symbol, [x.data for x in arguments], stored), to.scalar)

    def create_grid_dependency_wait(self) -> None:
        """Launches never overlap here."""

    create_grid_dependency_launch_dependents = create_grid_dependency_wait

    def create_inline_asm(self, *_: object) -> None:
        raise gap("inline assembly")
