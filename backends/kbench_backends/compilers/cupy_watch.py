"""Sees the launches that the real CuPy makes.

`RawKernel` is an extension type, which cannot be patched. So `prepare` puts a subclass in its
place that adds nothing to a launch, and `watching` gives that subclass a `__call__` for a while.
"""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kbench.engine.compiling import Later
from kbench.model.outcome import KernelReport
from kbench_backends.compilers import cpp, cpp_report
from kbench_backends.compilers.problems import CompileProblem
from kbench_backends.patching import replacing

_reports: dict[object, KernelReport] = {}


def prepare() -> None:
    import cupy

    if hasattr(cupy.RawKernel, "kbench_name"):
        return

    class RawKernel(cupy.RawKernel):  # type: ignore[misc]
        kbench_name: str | None = None  # CuPy keeps only the mangled name of a module's kernel.

    class RawModule(cupy.RawModule):  # type: ignore[misc]
        def get_function(self, name: str) -> Any:
            # The copy is kept, so a launcher that asks on every call pays for it once.
            kernels = self.__dict__.setdefault("kbench_kernels", {})
            if name not in kernels:
                kernel = RawKernel.__new__(RawKernel)
                kernel.__setstate__(super().get_function(name).__getstate__())
                kernel.kbench_name = name
                kernels[name] = kernel
            return kernels[name]

    cupy.RawKernel, cupy.RawModule = RawKernel, RawModule


@contextlib.contextmanager
def watching(architecture: str, later: Later) -> Iterator[None]:
    import cupy

    if not hasattr(cupy.RawKernel, "kbench_name"):
        yield
        return
    original = cupy.RawKernel.__call__

    def call(kernel: Any, grid: Any, block: Any, args: Any, **options: Any) -> None:
        original(kernel, grid, block, args, **options)
        shared = options.get("shared_mem", 0)
        later(functools.partial(_launched, kernel, architecture, grid, block, shared))

    with replacing(cupy.RawKernel, __call__=call):
        yield


def _launched(kernel: Any, architecture: str, grid: Any, block: Any, shared: int) -> KernelReport:
    state = kernel.__getstate__()  # Nothing else gives its name expressions.
    expressions = tuple(state.get("name_expressions") or ())
    source = cpp.SourceCode(
        state["code"] or "", tuple(state["options"]), expressions, state["backend"]
    )
    name = kernel.kbench_name or state["name"]
    key = (source, state.get("file_path"), name, architecture)
    if key not in _reports:
        _reports[key] = _static(kernel, source, name, architecture)
    return cpp_report.launched(_reports[key], grid, block, shared)


def _static(kernel: Any, source: cpp.SourceCode, name: str, architecture: str) -> KernelReport:
    """Report the driver's figures, or a second compilation's if that made the same kernel."""
    private = kernel.local_size_bytes
    loaded = KernelReport(
        name,
        architecture,
        "CuPy",
        registers=kernel.num_regs,
        spill_bytes=0 if private == 0 else None,
        shared_bytes=kernel.shared_size_bytes,
        private_bytes=private,
    )
    if not source.code:
        return replace(loaded, note="no listing: the module was loaded from a file")
    try:
        rebuilt = cpp_report.report(source, name, architecture)
    except CompileProblem as problem:
        return replace(loaded, note=f"no listing: {problem.reason.splitlines()[0]}")
    if (rebuilt.registers, rebuilt.private_bytes) != (loaded.registers, loaded.private_bytes):
        return replace(loaded, note=f"no listing: {rebuilt.toolchain} differs from CuPy's compiler")
    return rebuilt
