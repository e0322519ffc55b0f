"""The worker's side of `kbench compile`: load a function, call it once, keep what it launches."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kbench import heartbeat
from kbench.engine.diagnosis import diagnose
from kbench.model.binding import bind_implementation
from kbench.model.case import Case, Implementation
from kbench.model.compiling import CompileRow
from kbench.model.outcome import Failure
from kbench.plugins import Unavailable
from kbench.worker.backends import load_language
from kbench.worker.loader import load_function


class CompileWorker:
    """Serves one language and one target, since libraries cache what they learn of a device."""

    def __init__(self, language: str, target: str) -> None:
        self._target = target
        try:
            self._session = load_language(language).compile_session(target)
        except Unavailable as missing:
            raise Failure("skipped", str(missing)) from None
        self._broken_files: dict[Path, Failure] = {}

    def compile(self, case: Case, implementation: Implementation) -> CompileRow:
        session = self._session
        row = functools.partial(CompileRow, case.op, case.name, implementation.name, self._target)
        session.reset()
        try:
            call = self._bind_call(case, implementation)
            heartbeat.beat("compiling")
            session.capture(call)
        except BaseException as error:
            failure = diagnose(error)
            if session.doubt and failure.status == "runtime_error":
                reason = f"{session.doubt}; then {failure.reason}"
                return row("skipped", reason, session.kernels)
            return row(failure.status, failure.reason, session.kernels)
        if not session.kernels:
            reason = f"it launches no {implementation.language} kernel for this case"
            return row("skipped", f"{reason}; {session.doubt}" if session.doubt else reason)
        return row("compiled", session.doubt, session.kernels)

    def _bind_call(self, case: Case, implementation: Implementation) -> Callable[[], object]:
        session = self._session
        function = self._load(implementation)
        binding = bind_implementation(function, case, implementation, tuple(session.handles))
        heartbeat.beat("making inputs")
        outputs = [output for output in case.outputs if output.name in binding.destinations]
        shapes = {output.name: output.shape for output in outputs if output.shape is not None}
        if len(shapes) < len(outputs):
            shapes = self._reference_shapes(case) | shapes
            session.reset()
        arguments = {
            **{
                spec.name: session.input(spec)
                for spec in case.inputs
                if spec.name in binding.tensors
            },
            **{
                output.name: session.output(shapes[output.name], output.dtype) for output in outputs
            },
            **{name: session.handles[name] for name in binding.handles},
        }
        return functools.partial(function, **arguments, **binding.constants)

    def _load(self, implementation: Implementation) -> Callable[..., Any]:
        """A file that failed to import is left half made, so its first failure is the true one."""
        if implementation.path in self._broken_files:
            raise self._broken_files[implementation.path]
        try:
            return load_function(implementation)
        except Failure as failure:
            if "has no function" not in failure.reason:
                self._broken_files[implementation.path] = failure
            raise

    def _reference_shapes(self, case: Case) -> dict[str, tuple[int, ...]]:
        try:
            reference = self._load(case.reference)
            binding = bind_implementation(reference, case, case.reference)
            result = self._session.call_reference(
                functools.partial(reference, **binding.constants), case.inputs
            )
            names = [output.name for output in case.outputs]
            if not isinstance(result, Mapping):
                values = result if isinstance(result, tuple | list) else (result,)
                result = dict(zip(names, values, strict=False))
            return {name: tuple(result[name].shape) for name in names}
        except Exception as error:
            raise Failure(
                "skipped",
                "an output has no `shape`, and the reference did not give one here: "
                f"{diagnose(error).reason}",
            ) from error
