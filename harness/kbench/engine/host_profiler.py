"""What torch's profiler tells of a call on the CPU: its peak memory and its operators."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kbench.tracing import Activity, CannotTrace, Trace, TracedCall

_OPERATOR = re.compile(r"\w+::\w+")  # Autograd's own ranges have longer names.
_COMPILED = "Torch-Compiled Region"


def host_peak_bytes(work: Callable[[], object]) -> int | None:
    """Run the work. The peak is None if it cannot be watched."""
    threads = _profiled(work, memory=True)
    if threads is None:
        return None
    events = [event for events in threads for event in events if event.kind() == "memory_alloc"]
    events.sort(key=lambda event: event.start_us())
    return max(itertools.accumulate((event.cpu_memory_usage() for event in events), initial=0))


class OperatorTrace(Trace):
    """The operators that a call names itself, without those that they call in turn."""

    shows_idle_time = False  # Between operators the CPU runs Python, or code that is not torch's.

    def __init__(self) -> None:
        self._calls: list[list[Any] | None] = []

    def call(self, work: Callable[[], object]) -> None:
        self._calls.append(_profiled(work, memory=False))

    def finish(self) -> list[TracedCall]:
        if None in self._calls:
            raise CannotTrace("torch's profiler is already running, or would not start")
        return [[op for events in call or () for op in _outermost(events)] for call in self._calls]


def _outermost(events: list[Any]) -> Iterator[Activity]:
    opened, name = None, ""
    for event in events:
        if opened is None and event.kind() == "push":
            # The region's own name ends in a number that depends on what was compiled before.
            name = "(compiled region)" if event.name().startswith(_COMPILED) else event.name()
            if name != event.name() or _OPERATOR.fullmatch(name):
                opened = event
        elif opened is not None and event.kind() == "pop" and event.handle() == opened.handle():
            start_ns = round(opened.start_us() * 1e3)
            yield Activity(name, start_ns, start_ns + round(opened.cpu_elapsed_us(event) * 1e3))
            opened = None


def _profiled(work: Callable[[], object], *, memory: bool) -> list[list[Any]] | None:
    """Run the work, and return each thread's events if it can be watched."""
    autograd: Any = torch.autograd
    if not _start_profiler(autograd, memory):
        work()
        return None
    try:
        work()
    finally:
        threads: list[list[Any]] = autograd._disable_profiler_legacy()
    return threads


def _start_profiler(autograd: Any, memory: bool) -> bool:
    """Torch's newer profiler prints to standard error, and would load a GPU's tracing library."""
    try:
        if autograd._profiler_enabled():
            return False
        switches = (False, memory, False, False, False)
        options = torch._C._profiler._ExperimentalConfig()
        config = autograd.ProfilerConfig(autograd.ProfilerState.CPU, *switches, options)
        autograd._enable_profiler_legacy(config)
    except (AttributeError, TypeError):  # These names are private, and must never cost a time.
        return False
    return True
