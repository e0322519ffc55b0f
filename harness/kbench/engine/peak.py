"""The peak of torch's host allocator, which keeps no statistics but reports to a profiler."""

import itertools
from collections.abc import Callable
from typing import Any

import torch


def host_peak_bytes(work: Callable[[], object]) -> int | None:
    """Run the work. The peak is None if it cannot be watched."""
    autograd: Any = torch.autograd
    if not _start_profiler(autograd):
        work()
        return None
    try:
        work()
    finally:
        threads = autograd._disable_profiler_legacy()
    events = [event for events in threads for event in events if event.kind() == "memory_alloc"]
    events.sort(key=lambda event: event.start_us())
    return max(itertools.accumulate((event.cpu_memory_usage() for event in events), initial=0))


def _start_profiler(autograd: Any) -> bool:
    """Torch's newer profiler prints to standard error, and would load a GPU's tracing library."""
    try:
        if autograd._profiler_enabled():
            return False
        memory_only = (False, True, False, False, False)
        options = torch._C._profiler._ExperimentalConfig()
        config = autograd.ProfilerConfig(autograd.ProfilerState.CPU, *memory_only, options)
        autograd._enable_profiler_legacy(config)
    except (AttributeError, TypeError):  # These names are private, and must never cost a time.
        return False
    return True
