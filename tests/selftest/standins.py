"""Wrong backends whose fault is in the device's own operations, which only a stand-in can have."""

import threading

from tests.standin import tensors
from tests.standin.device import StandIn

_run = tensors.run


class WaitsOutsideTheTimer(StandIn):
    """Each operation waits for other threads' work, but an event does not."""

    def __init__(self, index, info):
        super().__init__(index, info)

        def run(func, args, kwargs):
            if threading.current_thread() is threading.main_thread():
                for thread in set(threading.enumerate()) - {threading.main_thread()}:
                    thread.join()
            return _run(func, args, kwargs)

        tensors.run = run


class CannotSubtract(StandIn):
    """Every error that the gate computes comes out as zero."""

    def __init__(self, index, info):
        super().__init__(index, info)

        def run(func, args, kwargs):
            result = _run(func, args, kwargs)
            is_error = func is tensors.aten.sub.Tensor and len(result) == 65536
            return result.zero_() if is_error else result

        tensors.run = run
