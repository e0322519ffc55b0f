"""Recording OpenCL work by its events. A call owns the commands that it enqueues, on any queue."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kbench.tracing import Activity, CannotTrace, Trace, TracedCall
from kbench_backends import opencl_launch
from kbench_backends.compilers.patching import replacing

_LAUNCH = "enqueue_nd_range_kernel"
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
        # A kernel's file may have imported the function by name.
        original = getattr(cl, _LAUNCH)
        launch = self._noting_launches(original)
        for module in list(sys.modules.values()):
            if inspect.ismodule(module) and vars(module).get(_LAUNCH) is original:
                self._patches.enter_context(replacing(module, **{_LAUNCH: launch}))
        for name, commands in _TRANSFERS.items():
            for function in (f"_enqueue_{command}" for command in commands):
                if hasattr(cl._cl, function):  # A build for OpenCL 1.2 has no shared memory.
                    noting = self._noting_transfers(getattr(cl._cl, function), name)
                    self._patches.enter_context(replacing(cl._cl, **{function: noting}))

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

    def _noting_launches(self, original: Callable[..., Any]) -> Callable[..., Any]:
        local_memory = self._cl.kernel_work_group_info.LOCAL_MEM_SIZE

        def launch(
            queue: Any,
            kernel: Any,
            global_work_size: Sequence[int],
            local_work_size: Sequence[int] | None,
            global_work_offset: Sequence[int] | None = None,
            wait_for: Any = None,
            g_times_l: bool = False,
            allow_empty_ndrange: bool = False,
        ) -> Any:
            sizes = global_work_size, local_work_size, global_work_offset
            event = original(queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange)
            if self._current is not None and all(global_work_size):
                grid, block = opencl_launch.shape(global_work_size, local_work_size, g_times_l)
                shared = opencl_launch.work_group_info(kernel, local_memory, queue.device)
                activity = Activity(kernel.function_name, 0, 0, grid, block, shared_bytes=shared)
                self._current.append((activity, event))
            return event

        return launch

    def _noting_transfers(self, original: Callable[..., Any], name: str) -> Callable[..., Any]:
        def transfer(*args: Any, **kwargs: Any) -> Any:
            event = original(*args, **kwargs)
            if self._current is not None:
                self._current.append((Activity(f"({name})", 0, 0), event))
            return event

        return transfer
