"""Recording OpenCL work by its events. A call owns the commands that it enqueues, on any queue."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kbench.tracing import Activity, CannotTrace, Trace, TracedCall
from kbench_backends.opencl_launch import OpenClLaunch, intercepting
from kbench_backends.patching import replacing

_TRANSFERS = {
    "copy": ("copy_buffer", "copy_buffer_rect", "svm_memcpy"),
    "image copy": ("copy_image", "copy_image_to_buffer", "copy_buffer_to_image"),
    "fill": ("fill_buffer", "svm_memfill"),
    "read by the host": ("read_buffer", "read_buffer_rect", "read_image"),
    "write by the host": ("write_buffer", "write_buffer_rect", "write_image"),
}

_Command = tuple[Activity, Any]  # The event will give the activity its times.


class OpenClTrace(Trace):
    def __init__(self) -> None:
        import pyopencl as cl

        self._cl: Any = cl
        self._calls: list[list[_Command]] = []
        self._current: list[_Command] | None = None
        self._patches = contextlib.ExitStack()
        self._patches.enter_context(intercepting(self._noting_launch))
        for name, commands in _TRANSFERS.items():
            for function in (f"_enqueue_{command}" for command in commands):
                if hasattr(cl._cl, function):  # A build for OpenCL 1.2 has no shared memory.
                    noting = self._noting_transfers(getattr(cl._cl, function), name)
                    self._patches.enter_context(replacing(cl._cl, **{function: noting}))
        # The host's work on mapped memory then lies within the call's span.
        mapping = self._noting_transfers(cl.enqueue_map_buffer, "map")
        self._patches.enter_context(replacing(cl, enqueue_map_buffer=mapping))
        unmapping = self._noting_transfers(cl.MemoryMap.release, "unmap")
        self._patches.enter_context(replacing(cl.MemoryMap, release=unmapping))

    def call(self, work: Callable[[], object]) -> None:
        self._current = []
        self._calls.append(self._current)
        try:
            work()
        finally:
            self._current = None

    def finish(self) -> list[TracedCall]:
        self._patches.close()
        return [[self._timed(*command) for command in call] for call in self._calls]

    def _timed(self, activity: Activity, event: Any) -> Activity:
        event.wait()
        try:
            return replace(activity, start_ns=event.profile.start, end_ns=event.profile.end)
        except self._cl.Error:
            raise CannotTrace(
                f"{activity.name} went to a queue that keeps no times; make that queue with "
                "`properties=queue.properties`"
            ) from None

    def _noting_launch(self, launch: OpenClLaunch) -> Any:
        event = launch.enqueue()
        if self._current is not None:
            name, shared = launch.kernel.function_name, launch.memory_bytes("LOCAL")
            activity = Activity(name, 0, 0, launch.grid, launch.block, shared_bytes=shared)
            self._current.append((activity, event))
        return event

    def _noting_transfers(self, original: Callable[..., Any], name: str) -> Callable[..., Any]:
        def transfer(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            if self._current is not None:
                event = result[-1] if isinstance(result, tuple) else result
                self._current.append((Activity(f"({name})", 0, 0), event))
            return result

        return transfer
