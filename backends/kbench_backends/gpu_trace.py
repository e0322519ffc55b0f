"""Recording a CUDA or ROCm device with torch's profiler."""

import contextlib
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.autograd import profiler

from kbench.tracing import CannotTrace, Trace, TracedCall
from kbench_backends.chrome_trace import ChromeTrace

_RANGE = "kbench.call"
_SPARE_KERNELS, _MOST_LEAD_KERNELS = 4, 4096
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
        torch.cuda.synchronize()  # A kernel's fault must not be taken for the profiler's.
        with tempfile.TemporaryDirectory() as folder, self._quietly():
            self._profile.__exit__(None, None, None)
            file = Path(folder) / "trace.json"
            self._profile.export_chrome_trace(str(file))
            trace = ChromeTrace(file.read_bytes())
        history = self._history
        needed = min(trace.lost_kernels + _SPARE_KERNELS, _MOST_LEAD_KERNELS)
        history.lead_kernels = max(history.lead_kernels, needed)
        if not (trace.activities or trace.lost_kernels):
            raise CannotTrace(_why_empty(history.error_code))
        calls = trace.launched_within(_RANGE)
        return calls if len(calls) == self._calls else [None] * self._calls

    @contextlib.contextmanager
    def _quietly(self) -> Iterator[None]:
        """The profiler writes to standard error at each start and stop, from C++."""
        sys.stderr.flush()
        original = os.dup(2)
        with tempfile.TemporaryFile() as log, warnings.catch_warnings(action="ignore"):
            os.dup2(log.fileno(), 2)
            try:
                yield
            except (RuntimeError, OSError, ValueError, LookupError) as error:
                raise CannotTrace(f"torch's profiler failed: {error}") from None
            finally:
                os.dup2(original, 2)
                os.close(original)
                log.seek(0)
                codes = re.findall(r"CUPTI_ERROR_\w+", log.read().decode(errors="replace"))
                self._history.error_code = self._history.error_code or next(iter(codes), "")


def _why_empty(code: str) -> str:
    if code:
        return f"{_CAUSES.get(code, 'the profiler did not start')} ({code})"
    return "the profiler recorded nothing: profiling is forbidden here, or another one is attached"
