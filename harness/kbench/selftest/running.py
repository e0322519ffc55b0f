"""Every check in turn. One that crashes or hangs fails, and the rest still run."""

import time
from collections.abc import Callable, Iterator, Sequence

from kbench import __version__
from kbench.environment import Environment
from kbench.errors import MachineError
from kbench.outcome import Failure
from kbench.runner.lock import device_lock
from kbench.runner.machine import ask_finder
from kbench.runner.process import Spawner, Worker
from kbench.selftest.guards import Guards
from kbench.selftest.result import Finding, SelfTest

TIMER_CHECKS = ("long_call", "short_calls", "step", "eviction", "synchronising_call")
GUARD_CHECKS = ("side_stream", "wrong_kernel", "crashed_worker")
_TIMEOUT_S = 120.0  # for each step, since a cold machine is slow to open a GPU or to compile
_HANG_S = 10.0
_LANGUAGES = ("torch", "opencl")


def self_test(
    backend: str | None,
    index: int,
    opened: Callable[[Environment], None],
    found: Callable[[str, Finding], None],
) -> SelfTest:
    """Calls `opened` with the device, and `found` as each check ends."""
    began = time.monotonic()
    checks: dict[str, Finding] = {}
    with Spawner() as spawner:
        environment: Environment = ask_finder(spawner, "choose", backend, index)
        opened(environment)
        with device_lock(environment):
            for group in (check_timer(spawner, environment), check_guards(spawner, environment)):
                for name, finding in group:
                    checks[name] = finding
                    found(name, finding)
    passed = all(finding.status != "failed" for finding in checks.values())
    return SelfTest(__version__, environment, passed, time.monotonic() - began, checks)


def check_timer(
    spawner: Spawner,
    environment: Environment,
    names: Sequence[str] = TIMER_CHECKS,
    hang_s: float = _HANG_S,
) -> Iterator[tuple[str, Finding]]:
    worker: Worker | None = None
    for name in names:
        try:
            if worker is None:
                worker = spawner.spawn(_TIMEOUT_S)
                worker.create("kbench.selftest.worker:Examiner", environment)
            worker.timeout_s = hang_s if name == "synchronising_call" else _TIMEOUT_S
            finding: Finding = worker.call("check", name)
        except (Failure, MachineError) as error:
            finding = _failed(error)
            if worker:
                worker.close()
            worker = None
        yield name, finding
    if worker:
        worker.close()


def check_guards(
    spawner: Spawner, environment: Environment, names: Sequence[str] = GUARD_CHECKS
) -> Iterator[tuple[str, Finding]]:
    runs = ask_finder(spawner, "languages", environment.backend)
    if not (language := next((each for each in _LANGUAGES if each in runs), None)):
        why = "the backend runs neither torch nor OpenCL, which the test's kernels are written in"
        yield from ((name, Finding("skipped", why)) for name in names)
        return
    guards = Guards(spawner, environment, language, _TIMEOUT_S)
    for name in names:
        try:
            yield name, getattr(guards, name)()
        except MachineError as error:
            yield name, _failed(error)


def _failed(error: Exception) -> Finding:
    return Finding("failed", str(error).replace(" (--timeout)", ""))
