"""The worker that holds the device for the checks of its timer."""

from kbench.environment import Environment
from kbench.runner.backends import open_device
from kbench.selftest import timer
from kbench.selftest.eviction import eviction
from kbench.selftest.result import Finding

_CHECKS = (timer.long_call, timer.short_calls, timer.step, eviction, timer.synchronising_call)


class Examiner:
    def __init__(self, environment: Environment) -> None:
        self._device = open_device(environment)

    def check(self, name: str) -> Finding:
        return next(check for check in _CHECKS if check.__name__ == name)(self._device)
