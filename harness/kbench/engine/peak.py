"""The peak of torch's host allocator, which keeps no statistics but reports to a profiler."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch._C._profiler import ProfilerConfig, ProfilerState, _ExperimentalConfig


def host_peak_bytes(work: Callable[[], object]) -> int | None:
    """Run the work. The peak is None while another profiler is attached."""
    if torch.autograd._profiler_enabled():  # type: ignore[attr-defined]
        work()
        return None
    # The newer profiler prints to standard error, and would load a GPU's tracing library.
    memory_only = (False, True, False, False, False)
    config = ProfilerConfig(ProfilerState.CPU, *memory_only, _ExperimentalConfig())
    torch.autograd._enable_profiler_legacy(config)  # type: ignore[attr-defined]
    try:
        work()
    finally:
        threads: Any = torch.autograd._disable_profiler_legacy()  # type: ignore[attr-defined]
    events = [event for events in threads for event in events if event.kind() == "memory_alloc"]
    events.sort(key=lambda event: event.start_us())
    return max(itertools.accumulate((event.cpu_memory_usage() for event in events), initial=0))
