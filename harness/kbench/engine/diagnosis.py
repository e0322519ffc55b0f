"""Turning an exception in kernel code into a status and a reason."""

import dis
import re
import traceback
from types import TracebackType

from kbench.installation import is_library
from kbench.model.outcome import Failure

# Errors are matched by name, since most of these libraries are optional.
_BUILD_ERRORS = {
    "BackendCompilerFailed",
    "CompilationError",
    "CompileException",
    "CppCompileError",
    "InductorError",
    "PTXASError",
    "SyntaxError",
}
_BUILD_TEXT = re.compile(r"BUILD_PROGRAM_FAILURE|COMPILE_PROGRAM_FAILURE|Error building extension")
_MEMORY_ERRORS = {"MemoryError", "OutOfMemoryError", "OutOfResources"}
_MEMORY_TEXT = re.compile(
    r"can't allocate memory|Cannot allocate memory|out of memory|bad_alloc"
    r"|MEM_OBJECT_ALLOCATION_FAILURE|OUT_OF_HOST_MEMORY|INVALID_BUFFER_SIZE|STATUS_ALLOC_FAILED"
)
_MAX_LINES = 30


def diagnose(error: BaseException, *, building: bool = False) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error.__cause__, Failure):  # Triton's interpreter wraps what is raised in it.
        return error.__cause__
    if isinstance(error, NotImplementedError) and _raised_by_user(error.__traceback__):
        return Failure("skipped", str(error) or "not implemented for this case")
    kinds = {kind.__name__ for kind in type(error).__mro__}
    reason = _describe(error)
    if kinds & _MEMORY_ERRORS or _MEMORY_TEXT.search(str(error)):
        return Failure("resource_exceeded", reason)
    if isinstance(error, SystemExit):
        return Failure("runtime_error", reason)
    if building or kinds & _BUILD_ERRORS or _BUILD_TEXT.search(str(error)):
        return Failure("compile_error", reason)
    return Failure("runtime_error", reason)


def _raised_by_user(trace: TracebackType | None) -> bool:
    """Whether the user's own `raise` did it. Torch raises NotImplementedError too, from C++."""
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    if trace is None:
        return False
    code = trace.tb_frame.f_code
    raised = dis.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
    return raised and not is_library(code.co_filename)


def _describe(error: BaseException) -> str:
    lines = f"{type(error).__name__}: {error}".strip().splitlines()
    if len(lines) > _MAX_LINES:
        lines = [*lines[: _MAX_LINES // 2], "[...]", *lines[-_MAX_LINES // 2 :]]
    if isinstance(error, SyntaxError) and error.text:
        lines.append(error.text.rstrip())
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<") and not is_library(frame.filename)
    ]
    lines += [f"at {f.filename.rpartition('/')[2]}:{f.lineno}: {f.line}" for f in frames[-3:]]
    return "\n".join(lines)
