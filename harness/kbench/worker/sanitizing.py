"""The workers of `check --sanitize`: one stores the inputs, and one calls a kernel on them.

So the process that a sanitizer watches runs no reference, draws no input and judges no output,
and whatever is found in it is the kernel's.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from kbench import heartbeat
from kbench.engine.check.answer import Answer
from kbench.engine.check.slot import Slot
from kbench.engine.check.tolerance import Expected
from kbench.engine.compiling import observe
from kbench.engine.kernel import Kernel
from kbench.errors import MachineError
from kbench.model.case import Case, Implementation
from kbench.model.environment import Environment
from kbench.model.outcome import Failure, Outcome
from kbench.plugins import Device, DeviceInfo, Unavailable
from kbench.worker.backends import open_device
from kbench.worker.functions import Functions
from kbench.worker.supplies import live_oracle


class InputWriter:
    """It runs on the real device, with no sanitizer."""

    def __init__(self, environment: Environment) -> None:
        self._functions = Functions(open_device(environment))

    def device_limits(self, language: str) -> dict[str, int]:
        return self._functions.language(language).device_limits()

    def write(self, case: Case, file: Path) -> None:
        """Of the outputs, only the shapes and dtypes are kept."""
        functions = self._functions
        reference = functions.kernel(case, case.reference, for_oracle=True)
        answer = live_oracle(case, reference, functions, functions.check_of(case)).seeded
        shapes = {n: Expected(e.values.to("meta"), e.dtype) for n, e in answer.expected.items()}
        heartbeat.beat("writing the inputs")
        try:
            torch.save(Answer(answer.values, shapes, answer.oracle_dtype, judged=False), file)
        except (OSError, RuntimeError) as error:
            raise MachineError(
                f"cannot write the inputs to {file.parent} ({error}); "
                "set TMPDIR to a folder with more room"
            ) from None


class SanitizedSession:
    """It runs under a sanitizer. With `simulated`, that is the device too, and of this type."""

    def __init__(
        self, environment: Environment, language: str, simulated: str | None, log: Path
    ) -> None:
        self._simulated = simulated
        if simulated:
            # A simulator reports on standard error. Given a log, each context would empty it.
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
            sys.stderr = sys.stdout
            # A backend would put kernels of its own through the simulator.
            self._device = Device(0, DeviceInfo(vendor="", product="simulator", architecture=""))
        else:
            self._device = open_device(environment)
        self._functions = Functions(self._device)
        self.asked_for_type: Callable[[], bool] = lambda: False
        try:
            opened = self._functions.language(language)
            opened.enter_sanitizer()
            if simulated:
                self.asked_for_type = opened.simulate(simulated)
        except Unavailable as missing:
            raise Failure("runtime_error", str(missing)) from None

    def call(self, case: Case, implementation: Implementation, inputs: Path) -> Outcome:
        """Call the kernel once. In a simulator, the outcome has the kernels that it launched."""
        kernel = self._functions.kernel(case, implementation)
        sources = self._functions.load(implementation).sources
        heartbeat.beat("reading the inputs")
        answer = torch.load(inputs, self._device.torch_device, weights_only=False)
        # A GPU's reports would each take another compilation.
        watch = kernel.language.watch_launches if self._simulated else contextlib.nullcontext
        try:
            with observe(watch) as launched:
                self._call(kernel, answer)
        except Failure as failure:
            return replace(failure.outcome(), sources=sources.files())
        return Outcome("checked", sources=sources.files(), kernels=tuple(launched))

    def _call(self, kernel: Kernel, answer: Answer) -> None:
        heartbeat.beat("running the kernel")
        with kernel.context.active(), kernel.context.watch():
            slot = Slot(kernel, answer, exact=True)
            slot.restore(forward=False)  # The call then runs a forward as well as its backward.
            kernel.language.finish()
            returned = slot.call()()
            kernel.language.finish()
            del returned  # It must not be freed while the device still writes to it.
