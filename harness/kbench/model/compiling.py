"""What `kbench compile` can build for, and what it found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kbench.model.outcome import KernelReport, Status

TARGETS = ("sm_80", "sm_90", "sm_100", "gfx90a", "gfx942", "gfx1100")
OPENCL = "opencl"  # The local driver is the one target of OpenCL candidates.


@dataclass(frozen=True)
class CompileRow:
    op: str
    case: str
    implementation: str
    target: str
    status: Status | Literal["compiled"]
    reason: str | None = None
    kernels: tuple[KernelReport, ...] = ()  # A failed row has those launched before it failed.

    @property
    def failed(self) -> bool:
        return self.status not in ("compiled", "skipped")

    @property
    def spills(self) -> bool:
        return any(kernel.spill_bytes for kernel in self.kernels)


def compile_verdict(rows: Sequence[CompileRow], fail_on_spill: bool) -> tuple[int, str]:
    """The exit code, and why it is not 0."""
    if failed := [row for row in rows if row.failed]:
        return 1, f"did not compile: {_names(failed)}"
    if fail_on_spill and (spilling := [row for row in rows if row.spills]):
        return 1, f"registers spill to memory in {_names(spilling)}"
    # OpenCL rows come unasked, so they do not make up for a target that got nothing.
    asked = [row for row in rows if row.target in TARGETS] or rows
    for target in dict.fromkeys(row.target for row in asked):
        own = [row for row in asked if row.target == target]
        kernels = [kernel for row in own for kernel in row.kernels]
        if not kernels:
            cause = (own[0].reason or "").partition("\n")[0]
            return 3, f"nothing was compiled for {target}: {cause}"
        if fail_on_spill and any(kernel.spill_bytes is None for kernel in kernels):
            return 3, f"the toolchain for {target} does not tell whether every kernel spills"
    return 0, ""


def _names(rows: Sequence[CompileRow]) -> str:
    return ", ".join(dict.fromkeys(f"{row.implementation} for {row.target}" for row in rows))
