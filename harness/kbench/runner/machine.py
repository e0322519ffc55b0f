"""The device that a command uses, as the supervisor knows it."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kbench.environment import Environment
from kbench.errors import InputError
from kbench.outcome import Ceilings, Method
from kbench.runner import ceiling_cache
from kbench.runner.lock import device_lock
from kbench.runner.process import Spawner, machine_errors
from kbench.runner.setup import Mode, Setup
from kbench.spec.model import Case
from kbench.timing.protocols import PROTOCOLS
from kbench.timing.roofline import matrix_dtypes


@dataclass(frozen=True)
class Machine:
    setup: Setup
    ceilings: Ceilings | None  # None where nothing is timed

    @property
    def environment(self) -> Environment:
        return self.setup.environment

    @property
    def method(self) -> Method:
        return PROTOCOLS[self.setup.protocol].method(self.environment.device)


@contextlib.contextmanager
def open_machine(
    spawner: Spawner,
    backend: str | None = None,
    device: int = 0,
    protocol: str = "cold",
    *,
    mode: Mode = "time",
    cases: Sequence[Case] = (),
) -> Iterator[Machine]:
    """Holds the device's lock. `cases` says which matrix rates the ceilings should have."""
    if protocol not in PROTOCOLS:
        raise InputError(f"no protocol is called {protocol!r}; there are: {', '.join(PROTOCOLS)}")
    environment: Environment = ask_finder(spawner, "choose", backend, device)
    # Checks on a CPU are no different from any other program that runs there.
    shares = mode == "check" and environment.device.is_cpu
    with contextlib.nullcontext() if shares else device_lock(environment):
        ceilings = None
        if mode == "time":
            dtypes = {dtype for case in cases for dtype in matrix_dtypes(case)}
            ceilings = ceiling_cache.ceilings(spawner, environment, dtypes)
            environment = _with_step(environment, ceilings.step_ns)
        yield Machine(Setup(environment, protocol, mode), ceilings)


def _with_step(environment: Environment, measured_ns: float) -> Environment:
    """The coarser of the step that the backend declares and the one that its timer shows."""
    step_ns = max(environment.device.resolution_ns, measured_ns)
    return replace(environment, device=replace(environment.device, resolution_ns=step_ns))


def ask_finder(spawner: Spawner, question: str, *arguments: object) -> Any:
    """Call a method of `backends.Finder`, in a worker of its own."""
    with machine_errors("find a device"), spawner.spawn() as worker:
        worker.create("kbench.runner.backends:Finder")
        return worker.call(question, *arguments)
