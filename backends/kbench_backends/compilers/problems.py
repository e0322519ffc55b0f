"""Why a kernel has no report."""

from kbench.model.outcome import Failure, Status


class CompileProblem(Failure):
    """A cause that its message explains in full."""

    status: Status = "runtime_error"

    def __init__(self, reason: str) -> None:
        super().__init__(self.status, reason)

    def __reduce__(self) -> tuple[type[Failure], tuple[Status, str]]:
        return Failure, (self.status, self.reason)  # The supervisor never imports a backend.


class CannotReport(CompileProblem):
    """No fault of the kernel's: a toolchain is missing, or the call needs a real device."""

    status = "skipped"


class BuildFailed(CompileProblem):
    status = "compile_error"


class DoesNotFit(CompileProblem):
    status = "resource_exceeded"


def build_failure(compiler: str, log: str) -> BuildFailed:
    """Lead with the first error, since a reason's first line must stand alone."""
    lines = log.strip().splitlines()
    first = next((line for line in lines if "error" in line.lower()), "it gave no error message")
    return BuildFailed("\n".join([f"{compiler}: {first.strip()}", *lines[:60]]))
