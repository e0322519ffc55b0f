"""Triton: compiled on a GPU, interpreted on the CPU."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec
from typing import Any

from kbench.engine.compiling import CompileSession, Later
from kbench.engine.language import Language
from kbench.model.case import Workload
from kbench.plugins import Device, Unavailable
from kbench_backends.compilers import triton_report
from kbench_backends.compilers.capture import gpu_targets
from kbench_backends.compilers.targets import TARGETS
from kbench_backends.compilers.triton_session import TritonSession
from kbench_backends.languages import toolchain


class TritonLanguage(Language):
    needs = "triton"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        if not find_spec("triton"):
            raise Unavailable("Triton is not installed; add the extra: kbench-gpu[triton]")
        self.interpreted = device.torch_device == "cpu"
        # A value left in a shell could time the interpreter. On the CPU too, kernels stay real
        # jitted functions, and only their launches are interpreted.
        os.environ["TRITON_INTERPRET"] = "0"
        self._interpreter = None
        if self.interpreted:
            from kbench_backends.languages.interpreter.session import Interpreter

            self.untimed_because = "run in Triton's interpreter; a time needs a GPU"
            self._interpreter = Interpreter()
        else:
            toolchain.require_c_compiler("Triton")
            toolchain.require_python_headers("Triton")

    def adapt(self, function: Callable[..., Any], workload: Workload) -> Callable[..., Any]:
        return self._interpreter.adapt(function, workload) if self._interpreter else function

    def launching(self) -> AbstractContextManager[object]:
        return self._interpreter.active() if self._interpreter else nullcontext()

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
