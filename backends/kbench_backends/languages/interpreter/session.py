"""What a worker does to run Triton functions with no GPU."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import triton
from triton.compiler import CompilationError

from kbench.engine.diagnosis import diagnose
from kbench.model.case import Workload
from kbench.model.outcome import Failure
from kbench_backends.languages.interpreter.autotune import History, Tuning
from kbench_backends.languages.interpreter.gaps import met, too_large
from kbench_backends.languages.interpreter.host import standing_in

_MAX_ELEMENTS = 1 << 20


class Interpreter:
    def __init__(self) -> None:
        triton.knobs.runtime.interpret = False  # This outranks a kernel's own TRITON_INTERPRET.
        self._tuning = Tuning()

    def adapt(self, function: Callable[..., Any], workload: Workload) -> Callable[..., Any]:
        if any(math.prod(tensor.shape or ()) > _MAX_ELEMENTS for tensor in workload.tensors):
            raise too_large()
        history = History()

        def call(*leading: Any, **arguments: Any) -> Any:
            self._tuning.begin_call(history)
            met.clear()
            returned = function(*leading, **arguments)
            if met:  # The function caught it, so what it returns may not be its kernel's work.
                raise met[0]
            return returned

        return call

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        try:
            with standing_in(), self._tuning.active():
                yield
        except CompilationError as error:
            cause: BaseException = error
            while cause.__cause__:  # Triton wraps it once for each function on the way.
                cause = cause.__cause__
            why = getattr(cause, "error_message", None) or repr(cause)
            raise Failure("compile_error", f"Triton: {why}\n{diagnose(error)}") from None
        except Failure as failure:
            if failure.status.startswith("incorrect") or failure.status == "policy_violation":
                notes = [note for note in self._tuning.notes if note not in failure.reason]
                reason = "\n".join([failure.reason, *dict.fromkeys(notes)])
                raise Failure(failure.status, reason, failure.accuracy) from None
            raise
