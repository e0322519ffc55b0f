"""The report of a kernel that Triton has compiled."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from kbench.model.outcome import KernelReport
from kbench_backends.compilers import amdgcn, cubin, diagnostics, sass, triton_log
from kbench_backends.compilers.occupancy_report import with_occupancy
from kbench_backends.patching import replacing

_reports: dict[str, KernelReport] = {}


def report(kernel: Any, grid: tuple[int, ...] | None = None) -> KernelReport:
    """Report on one launch of a `triton.compiler.CompiledKernel`."""
    return replace(from_parts(kernel.metadata._asdict(), kernel.asm), grid=grid)


def from_parts(metadata: Mapping[str, Any], asm: Mapping[str, Any]) -> KernelReport:
    if metadata["hash"] not in _reports:
        _reports[metadata["hash"]] = _read(metadata, asm)
    return _reports[metadata["hash"]]


@contextlib.contextmanager
def watching(on_launch: Callable[[Any, tuple[int, ...]], None]) -> Iterator[None]:
    """Tell of every launch, however it is made, and let it go ahead."""
    from triton.compiler import CompiledKernel

    original = CompiledKernel.run

    def run(kernel: Any) -> Callable[..., Any]:
        launcher = original.fget(kernel)

        def launch(x: int, y: int, z: int, *rest: Any) -> Any:
            if x * y * z > 0:  # Triton's launchers drop an empty grid.
                on_launch(kernel, (int(x), int(y), int(z)))
            return launcher(x, y, z, *rest)

        return launch

    with replacing(CompiledKernel, run=property(run)):
        yield


def _read(metadata: Mapping[str, Any], asm: Mapping[str, Any]) -> KernelReport:
    import triton

    name, target = metadata["name"], metadata["target"]
    architecture = f"sm_{target.arch}" if target.backend == "cuda" else str(target.arch)
    block = (metadata["num_warps"] * metadata.get("warp_size", target.warp_size), 1, 1)
    found = KernelReport(name, architecture, f"Triton {triton.__version__}", block=block)
    log = triton_log.log(metadata, asm) or ""
    found = replace(found, warnings=diagnostics.warnings(log, name))
    if "cubin" in asm:
        found = cubin.with_resources(replace(found, binary=asm["cubin"]), asm["cubin"], name)
        found = cubin.with_disassembly(found, asm["cubin"], name)
        found = _with_ptxas_log(found, log)
    else:
        found = replace(found, binary=asm.get("hsaco"))
        found = amdgcn.with_assembly(found, asm.get("amdgcn", ""), name)
    found = replace(found, shared_bytes=(found.shared_bytes or 0) + metadata["shared"])
    return with_occupancy(found, metadata.get("tmem_size"))


def _with_ptxas_log(found: KernelReport, log: str) -> KernelReport:
    """The log may be of a second compilation, so it counts only if that made the same kernel."""
    logged = sass.with_ptxas_log(found, log, found.name)
    if (logged.registers, logged.private_bytes) != (found.registers, found.private_bytes):
        return found
    return replace(found, spill_bytes=logged.spill_bytes, barriers=logged.barriers)
