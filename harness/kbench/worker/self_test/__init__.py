"""The self-test's checks of a device's timer and eviction."""

from kbench.model.environment import Environment, Finding
from kbench.worker.backends import open_device
from kbench.worker.self_test.cache import eviction
from kbench.worker.self_test.kernel_timer import kernel_timer
from kbench.worker.self_test.timer import long_call, short_calls, step, synchronising_call

_CHECKS = (long_call, short_calls, step, eviction, synchronising_call, kernel_timer)


class DeviceChecks:
    def __init__(self, environment: Environment) -> None:
        self._device = open_device(environment)

    def check(self, name: str) -> Finding:
        return next(check for check in _CHECKS if check.__name__ == name)(self._device)
