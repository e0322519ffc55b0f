"""Recording a CUDA or ROCm device with torch's profiler."""

import contextlib
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.autograd import profiler

from kbench.tracing import CannotTrace, Trace, TracedCall
from kbench_backends.chrome_trace import ChromeTrace
from kbench_backends.standard_error import diverting_stderr

_RANGE = "kbench.call"
_SPARE_KERNELS, _MOST_LEAD_KERNELS = 4, 4096
_WAIT_S, _ROCM_WAIT_S, _LONGEST_WAIT_S = 0.002, 0.05, 0.4
_CAUSES = {
    "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES": "this user may not profile the GPU",
    "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED": "another profiler is attached",
    "CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED": "this virtual GPU cannot be profiled",
    "CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED": "confidential computing forbids profiling",
}


@dataclass
class ProfilerHistory:
    """What one process's traces have shown so far."""

    # Before CUDA 13.1, a trace loses its first kernels, and more of them with each trace
    # (pytorch#192021). So each begins with this many that do not matter.
    lead_kernels: int = _SPARE_KERNELS
    # ROCm delivers records late (kineto#1564), and CUDA's can seem to end after their trace
    # (pytorch#175790). So a trace stays open for this long after its last kernel.
    wait_s: float = _ROCM_WAIT_S if torch.version.hip else _WAIT_S
    error_code: str = ""  # The profiler prints why it cannot work only the first time.


class GpuTrace(Trace):
    def __init__(self, history: ProfilerHistory) -> None:
        if torch._C._autograd._profiler_enabled():
            raise CannotTrace("torch's profiler is already running")
        if torch.profiler.ProfilerActivity.CUDA not in torch.profiler.supported_activities():
            raise CannotTrace("this build of torch cannot profile a GPU")
        self._history = history
        self._calls = 0
        self._profile = profiler.profile(use_device="cuda", use_kineto=True)
        with self._quietly():
            self._profile.__enter__()
        for _ in range(history.lead_kernels):
            torch.cuda._sleep(1)

    def call(self, work: Callable[[], object]) -> None:
        self._calls += 1
        with profiler.record_function(_RANGE):
            work()

    def finish(self) -> list[TracedCall]:
        history = self._history
        try:
            torch.cuda._sleep(1)  # If this has a record, the trace was not cut short.
            torch.cuda.synchronize()
            time.sleep(history.wait_s)
        finally:
            with self._quietly():
                self._profile.__exit__(None, None, None)
        with tempfile.TemporaryDirectory() as folder, self._quietly():
            file = Path(folder) / "trace.json"
            self._profile.export_chrome_trace(str(file))
            trace = ChromeTrace(file.read_bytes())
        may_recover = trace.lost_at_end and history.wait_s < _LONGEST_WAIT_S
        if may_recover:
            history.wait_s = min(4 * history.wait_s, _LONGEST_WAIT_S)
        needed = min(trace.lost_at_start + _SPARE_KERNELS, _MOST_LEAD_KERNELS)
        history.lead_kernels = max(history.lead_kernels, needed)
        if trace.is_empty and not may_recover:
            raise CannotTrace(_why_empty(history.error_code))
        calls = trace.launched_within(_RANGE)
        return calls if len(calls) == self._calls else [None] * self._calls

    @contextlib.contextmanager
    def _quietly(self) -> Iterator[None]:
        """The profiler writes to standard error at each start and stop, from C++."""
        with diverting_stderr(self._note_error), warnings.catch_warnings(action="ignore"):
            try:
                yield
            except (RuntimeError, OSError, ValueError, LookupError) as error:
                raise CannotTrace(f"torch's profiler failed: {error}") from None

    def _note_error(self, printed: bytes) -> None:
        if not self._history.error_code and (code := re.search(rb"CUPTI_ERROR_\w+", printed)):
            self._history.error_code = code[0].decode()


def _why_empty(code: str) -> str:
    if code:
        return f"{_CAUSES.get(code, 'the profiler did not start')} ({code})"
    return "the profiler recorded nothing: profiling is forbidden here, or another one is attached"
