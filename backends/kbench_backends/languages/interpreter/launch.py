"""Stands in for a compiled kernel: Triton's front end checks it, and the interpreter runs it."""

import contextlib
import dataclasses
import itertools
import math
import traceback
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton._C.libtriton import ir
from triton.compiler import make_backend
from triton.runtime import interpreter

from kbench.model.outcome import Failure
from kbench_backends.languages.interpreter import reductions
from kbench_backends.languages.interpreter.builder import Builder
from kbench_backends.languages.interpreter.gaps import gap, too_large
from kbench_backends.languages.interpreter.syntax import as_python
from kbench_backends.patching import Inert, replacing

_MAX_PROGRAMS = 1024  # The interpreter takes milliseconds for each.


class InterpretedKernel:
    """It is made as `triton.compile` is called, and raises what that does for a faulty source."""

    # Launchers divide by these to size a grid. Only a compiler knows the real ones.
    n_regs, n_spills, _SHARED_BYTES = 32, 0, 1024
    function = packed_metadata = None
    _init_handles = launch_metadata = Inert

    def __init__(self, source: Any, target: Any, options: dict[str, Any], **_: object) -> None:
        backend, context = make_backend(target), ir.context()
        every_fp8 = interpreter.InterpreterOptions.supported_fp8_dtypes
        parsed = backend.parse_options({**options, "supported_fp8_dtypes": every_fp8})
        ir.load_dialects(context)
        backend.load_dialects(context)
        hooks = backend.get_codegen_implementation(parsed)
        source.make_ir(target, parsed, hooks, backend.get_module_map(), context)
        self.src, self.name = source, source.name
        self.metadata = SimpleNamespace(**vars(parsed), name=self.name, shared=self._SHARED_BYTES)
        checks_overflow = parsed.debug and parsed.sanitize_overflow
        self._options = dataclasses.replace(parsed, sanitize_overflow=checks_overflow)

    @property
    def asm(self) -> None:
        raise gap("a compiled kernel's listings")

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return lambda *arguments, stream=None: self._launch((*grid, 1, 1)[:3], arguments)

    def run(self, *call: Any) -> None:
        self._launch(call[:3], call[9:])  # A stream, handles and hooks come between these.

    def _launch(self, grid: tuple[int, ...], given: tuple[Any, ...]) -> None:
        if math.prod(grid) > _MAX_PROGRAMS:
            raise too_large()
        kinds = list(self.src.signature.values())
        if len(given) != len(kinds):
            raise TypeError(f"{self.name} takes {len(kinds)} arguments ({len(given)} given)")
        programs = list(itertools.product(*map(range, reversed(grid))))
        with _interpreting(self._options) as builder:
            builder.set_grid_dim(*map(int, grid))
            arguments = self._argument((), tuple(kinds), given)
            named = dict(zip(self.src.signature, arguments, strict=True))
            with _excusing_gaps():
                for z, y, x in programs:
                    builder.set_grid_idx(x, y, z)
                    as_python(self.src.fn)(**named)

    def _argument(self, path: tuple[int, ...], kind: Any, value: Any) -> Any:
        if path in self.src.constants:
            return tl.core._unwrap_if_constexpr(self.src.constants[path])
        if isinstance(kind, tuple):
            pairs = enumerate(zip(kind, value, strict=True))
            parts = (self._argument((*path, index), *pair) for index, pair in pairs)
            return interpreter._tuple_create(value, parts)
        if kind.startswith(("*", "tensordesc")):
            return interpreter._implicit_cvt(value)
        return interpreter.interpreter_semantic.scalar_constant(value, tl.str_to_ty(kind, None))


@contextlib.contextmanager
def _interpreting(options: Any) -> Iterator[Builder]:
    builder: Builder = interpreter.interpreter_builder
    builder.__class__, builder.options = Builder, options  # Triton has bound this one object.
    scope = interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    try:
        with (
            replacing(interpreter.ReduceOps, apply_impl=reductions.reduce),
            replacing(interpreter.ScanOps, apply_impl=reductions.scan),
            torch._C.DisableTorchFunction(),
            np.errstate(all="ignore"),
        ):
            yield builder
    finally:
        scope.restore()


@contextlib.contextmanager
def _excusing_gaps() -> Iterator[None]:
    """The front end has accepted every name, type and shape, so only values can be at fault."""
    try:
        yield
    except (Failure, IndexError, MemoryError, TimeoutError):
        raise
    except Exception as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        if isinstance(error, AssertionError) and frames[-1][0].f_globals is vars(interpreter):
            raise  # It checks assumptions, device assertions and descriptors' alignment.
        jitted = [frame for frame in frames if "_kbench_callee" in frame[0].f_globals]
        line = "".join(str(f.line) for f in traceback.StackSummary.extract(iter(jitted[-1:])))
        raise gap(f"something for `{line}` ({type(error).__name__}: {error})") from None
