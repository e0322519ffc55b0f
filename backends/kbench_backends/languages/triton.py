"""Triton: compiled on a GPU, interpreted on the CPU."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

from kbench.engine.compiling import CompileSession, Later
from kbench.engine.language import Language
from kbench.model.case import Workload
from kbench.model.outcome import Failure
from kbench.plugins import Device, Unavailable
from kbench_backends.compilers import triton_report
from kbench_backends.compilers.capture import gpu_targets
from kbench_backends.compilers.targets import TARGETS
from kbench_backends.compilers.triton_session import TritonSession
from kbench_backends.languages import toolchain

# The interpreter takes milliseconds for each program instance.
_MAX_ELEMENTS = 1 << 20
_MAX_PROGRAMS = 1024
_TOO_LARGE = "too large for Triton's interpreter; it needs a GPU"
_WRONG_IN_INTERPRETER = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


class TritonLanguage(Language):
    needs = "triton"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        if not find_spec("triton"):
            raise Unavailable("Triton is not installed; add the extra: kbench-gpu[triton]")
        self.interpreted = device.torch_device == "cpu"
        # Triton reads this once, on import. A value left in a shell could time the interpreter.
        os.environ["TRITON_INTERPRET"] = str(int(self.interpreted))
        if self.interpreted:
            self.untimed_because = "run in Triton's interpreter; a time needs a GPU"
            _adapt_interpreter()
        else:
            toolchain.require_c_compiler("Triton")
            toolchain.require_python_headers("Triton")

    def adapt(self, function: Callable[..., Any], workload: Workload) -> Callable[..., Any]:
        if self.interpreted and any(
            math.prod(t.shape or ()) > _MAX_ELEMENTS for t in workload.tensors
        ):
            raise Failure("skipped", _TOO_LARGE)
        return function

    def watch_launches(self, later: Later) -> AbstractContextManager[object]:
        if self.device.info.is_cpu:
            return nullcontext()
        return triton_report.watching(lambda *launch: later(partial(triton_report.report, *launch)))

    @classmethod
    def compile_targets(cls, asked: Sequence[str]) -> Sequence[str]:
        return gpu_targets(asked)

    @classmethod
    def compile_session(cls, target: str) -> CompileSession:
        return TritonSession(TARGETS[target])

    def explain(self, failure: Failure, workload: Workload) -> Failure:
        if self.interpreted and failure.status == "incorrect_numerical":
            for tensor in workload.tensors:
                if tensor.dtype.name in _WRONG_IN_INTERPRETER:
                    return Failure(
                        "skipped",
                        f"wrong in Triton's interpreter, whose {tensor.dtype.name} arithmetic "
                        f"is itself wrong; check it on a GPU\n{failure}",
                    )
        return failure


def mend_interpreted_loops() -> None:
    """Triton 3.6 takes `int` of an array for a loop's bound, which numpy 2.4 refuses."""
    import triton
    from triton.runtime import interpreter

    if not triton.__version__.startswith("3.6."):
        return
    patch = interpreter._patch_lang_tensor

    def patch_with_index(tensor: type, scope: Any) -> None:
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patch_with_index


def _adapt_interpreter() -> None:
    from triton.runtime import autotuner, interpreter

    mend_interpreted_loops()
    builder = interpreter.interpreter_builder
    set_grid = builder.set_grid_dim

    def bounded(*grid: int) -> None:
        if math.prod(grid) > _MAX_PROGRAMS:
            raise Failure("skipped", _TOO_LARGE)
        set_grid(*grid)

    builder.set_grid_dim = bounded
    # With no device to time them on, an autotuner's first configuration wins.
    autotuner.Autotuner._bench = lambda *_, **__: [1.0, 1.0, 1.0]
