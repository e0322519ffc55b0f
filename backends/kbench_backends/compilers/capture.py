"""What the shipped languages' compile sessions share."""

import contextlib
from collections.abc import Sequence

import torch

from kbench.engine.compiling import CompileSession
from kbench.model.case import Input
from kbench.model.outcome import KernelReport
from kbench_backends.compilers import fake_torch
from kbench_backends.compilers.problems import CompileProblem, DoesNotFit
from kbench_backends.compilers.targets import TARGETS, Target


def check_shape(target: Target, report: KernelReport) -> None:
    """Refuse a launch that the device would refuse."""
    x, y, z = report.block or (1, 1, 1)
    if x * y * z > target.threads_per_block:
        raise CompileProblem(
            f"{report.name} has blocks of {x * y * z} threads; "
            f"{target.name} allows {target.threads_per_block}"
        )
    if (found := report.occupancy) and not found.blocks and "registers" in found.limited_by:
        raise DoesNotFit(
            f"{report.name} needs {report.registers} registers for each of {x * y * z} threads, "
            f"which is more than {target.name} has; use a smaller block, or __launch_bounds__"
        )
    x, y, z = report.grid or (1, 1, 1)
    if not target.is_amd and (x >= 1 << 31 or max(y, z) > 65535):
        raise CompileProblem(
            f"{report.name} has the grid {report.grid}; {target.name} allows 2147483647 blocks "
            "along x and 65535 along y and z"
        )


class StandInSession(CompileSession):
    """A session in which only small tensors have values, so that a large case costs nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = contextlib.ExitStack()  # It is never closed, so the patches stay.

    def reference_input(self, spec: Input, values: torch.Tensor | None) -> torch.Tensor:
        return fake_torch.tensor(spec, values)

    def calling_reference(self) -> contextlib.AbstractContextManager[object]:
        return fake_torch.OnDevice(lambda is_unfilled: None)

    def note_read(self, is_unfilled: bool) -> None:
        """Call this when the function looks at a tensor's values."""
        if is_unfilled:
            self.doubt = "the function reads values of a tensor too large to fill, and got zeros"
        elif self.kernels and not self.doubt:
            self.doubt = "the function reads values back after a launch, which did not run here"


def gpu_targets(asked: Sequence[str]) -> list[str]:
    return [target for target in asked if target in TARGETS]
