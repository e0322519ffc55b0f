"""The worker's side of `kbench compile`: load a function, call it once, keep what it launches."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from kbench import heartbeat
from kbench.engine.compiling import CompileSession
from kbench.engine.completion import complete
from kbench.engine.diagnosis import diagnose
from kbench.engine.inputs.draws import Values
from kbench.engine.inputs.tensors import laid_out, write_bits
from kbench.engine.kernel import Kernel
from kbench.engine.language import Language
from kbench.engine.passes import open_pass
from kbench.errors import InputError
from kbench.model.case import Case, Implementation, Input
from kbench.model.compiling import CompileRow
from kbench.model.outcome import Failure
from kbench.plugins import Device, DeviceInfo, Unavailable
from kbench.worker.backends import load_language
from kbench.worker.functions import Functions
from kbench.worker.supplies import with_supplied_inputs

_NO_DEVICE = DeviceInfo(vendor="none", product="none", architecture="none")


class _SessionLanguage(Language):
    """It hands a function the session's handles, and has no device to wait for."""

    def __init__(self, handles: dict[str, Any]) -> None:
        super().__init__(Device(0, _NO_DEVICE))
        self.handles, self._values = tuple(handles), handles

    def handle(self, name: str) -> Any:
        return self._values[name]


class _SessionFunctions(Functions):
    def __init__(self, session: CompileSession) -> None:
        self._language = _SessionLanguage(session.handles)
        super().__init__(self._language.device)

    def language(self, name: str) -> Language:
        return self._language


class CompileWorker:
    """Serves one language and one target, since libraries cache what they learn of a device."""

    def __init__(self, language: str, target: str) -> None:
        self._target = target
        try:
            self._session = load_language(language).compile_session(target)
        except Unavailable as missing:
            raise Failure("skipped", str(missing)) from None
        self._functions = _SessionFunctions(self._session)
        self._broken_files: dict[Path, Failure] = {}

    def compile(self, case: Case, implementation: Implementation) -> CompileRow:
        session = self._session
        row = functools.partial(CompileRow, case.op, case.name, implementation.name, self._target)
        session.reset()
        try:
            call = self._bind_call(case, implementation)
            heartbeat.beat("compiling")
            session.capture(call)
        except InputError:
            raise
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
        self._load(implementation)
        case, supplied = self._completed(case, implementation)
        kernel, session = self._functions.kernel(case, implementation), self._session
        heartbeat.beat("making inputs")
        outputs = {output.name: output for output in case.outputs}

        def output(name: str) -> Any:
            return session.output(outputs[name].shape or (), outputs[name].dtype)

        taken = (spec for spec in case.inputs if _is_needed(spec, kernel))
        buffers = {spec.name: self._input(spec, supplied.get(spec.name)) for spec in taken}
        buffers |= {name: output(name) for name in kernel.binding.destinations}

        def prepared() -> Callable[[], object]:
            work = open_pass(kernel, buffers, output)
            work.arm()
            return work.call()

        return (lambda: prepared()()) if kernel.setup else prepared()  # A set-up may launch too.

    def _input(self, spec: Input, values: torch.Tensor | None) -> Any:
        if spec.strides is None:
            return self._session.input(spec, values)
        if values is not None:
            with torch._C.DisableTorchFunction():
                flat = torch.empty(spec.span, dtype=values.dtype)
                write_bits(laid_out(flat, spec.shape, spec.strides), values)
            values = flat
        whole = replace(spec, shape=(spec.span,), strides=None)
        return self._session.strided(self._session.input(whole, values), spec)

    def _load(self, implementation: Implementation) -> None:
        """A file that failed to import is left half made, so its first failure is the true one."""
        if implementation.path in self._broken_files:
            raise self._broken_files[implementation.path]
        try:
            self._functions.load(implementation)
        except Failure as failure:
            if "has no function" not in failure.reason:
                self._broken_files[implementation.path] = failure
            raise

    def _completed(self, case: Case, implementation: Implementation) -> tuple[Case, Values]:
        supplied: Values = {}
        infer = bool(case.pending and case.pending.infer_outputs)
        if case.pending:
            with torch._C.DisableTorchFunction():  # These need real values.
                case, _, supplied = with_supplied_inputs(case, self._functions)
        if not (infer or case.grad):
            filled = self._functions.kernel(case, implementation).binding.destinations
            if all(output.shape is not None for output in case.outputs if output.name in filled):
                return case, supplied
        session = self._session
        try:
            self._load(case.reference)
            values = {t.name: session.reference_input(t, supplied.get(t.name)) for t in case.inputs}
            reference = functools.partial(self._functions.kernel, implementation=case.reference)
            with session.calling_reference():
                done = complete(case, reference, values, infer=infer)
        except Exception as error:
            raise Failure(
                "skipped",
                "an output has no `shape`, and the reference did not give one here: "
                f"{diagnose(error).reason}",
            ) from error
        session.reset()
        assert isinstance(done, Case)
        return done, supplied


def _is_needed(spec: Input, kernel: Kernel) -> bool:
    """An input that nothing takes may be one that the session cannot make."""
    return kernel.is_stateful or bool(kernel.workload.grad) or spec.name in kernel.binding.tensors
