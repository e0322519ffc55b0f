"""The devices of one command: cases are handed to each as it comes free, in a thread of its own."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import fields, replace

from kbench.drive.losses import DeviceDied, Losses
from kbench.drive.machine import (
    Machine,
    ask,
    lock_name,
    lock_unless_shared,
    open_machine,
    prepare_machine,
    why_dead,
)
from kbench.drive.process import Spawner
from kbench.errors import InputError, MachineError
from kbench.model.case import REFERENCE, Case
from kbench.model.environment import Environment, is_same_memory
from kbench.model.options import Options
from kbench.model.outcome import as_lost_with_device
from kbench.text import visible

DEATH_WARNING = "warning: device "
_MOST_CASES = 8  # A device takes at most this many at once.

Work = Callable[[Machine, Iterator[list[Case]]], None]


class Devices:
    def __init__(self, machines: Sequence[Machine]) -> None:
        self.living = list(machines)
        self.storing = threading.Lock()  # A thread holds this while it stores or shows results.
        self.lost = Losses()

    @property
    def first(self) -> Machine:
        return self.living[0]

    def add_ceilings_for(self, cases: Sequence[Case]) -> None:
        ceilings = self.first.for_cases(cases).ceilings
        self.living = [replace(machine, ceilings=ceilings) for machine in self.living]

    def share_out(self, cases: Sequence[Case], work: Work, is_done: Callable[[Case], bool]) -> None:
        """Call `work` once for each device, with the shares of the cases that it is to do.

        If its device dies, others get the cases that are not done, and find the row in `lost`.
        """
        if not (cases := [case for case in cases if not is_done(case)]):
            return
        if not self.first.one_of_several:
            return work(self.first, iter([cases]))
        machines, errors = list(self.living), list[BaseException]()
        queue = _Queue(cases, len(machines), is_done)

        def stop() -> None:
            queue.close()
            for machine in machines:
                machine.spawner.interrupt()

        def serve(machine: Machine) -> None:
            try:
                with contextlib.closing(queue.shares()) as shares:
                    self._work_while_alive(machine, work, shares)
            except BaseException as error:
                errors.append(error)
                stop()
            finally:
                ended.release()

        # In Python 3.11, an interrupted `Thread.join` marks a thread that still runs as ended.
        ended, running = threading.Semaphore(0), len(machines)
        for machine in machines:
            threading.Thread(target=serve, args=[machine], daemon=True).start()
        try:
            while running:
                running -= ended.acquire(timeout=1)
        except BaseException:
            stop()
            for _ in range(running):
                ended.acquire(timeout=60)
            raise
        if errors:
            raise errors[0]

    def _work_while_alive(self, machine: Machine, work: Work, shares: Iterator[list[Case]]) -> None:
        index = machine.environment.index
        try:
            return work(machine, shares)
        except DeviceDied as death:
            why = death.why
            if case := death.case:
                lost = machine.labelled(as_lost_with_device(death.outcome, index, why))
                self.lost.add(case, death.implementation, lost)
                why += f"; it was running {case.name} {death.implementation or REFERENCE}"
        except MachineError:
            if not (why := machine.why_dead()):
                raise
        with self.storing:
            self.living.remove(machine)
            if not self.living:
                raise MachineError(f"every device has died; the last was device {index}: {why}")
            _say_dead(machine.spawner, index, why)


class _Queue:
    """The cases that no device has yet."""

    def __init__(
        self, cases: Sequence[Case], devices: int, is_done: Callable[[Case], bool]
    ) -> None:
        self._cases, self._devices, self._is_done = deque(cases), devices, is_done
        self._changed = threading.Condition()
        self._shares_out = 0
        self._closed = False

    def shares(self) -> Generator[list[Case], None, None]:
        """Closing this gives back what is not done of the latest share."""
        while share := self._take():
            try:
                yield share
                share = []
            finally:
                with self._changed:
                    self._cases.extendleft(itertools.filterfalse(self._is_done, reversed(share)))
                    self._shares_out -= 1
                    self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _take(self) -> list[Case]:
        with self._changed:
            # A free device stays until all are done, since another may die and leave its cases.
            self._changed.wait_for(lambda: self._cases or self._closed or not self._shares_out)
            if self._closed or not self._cases:
                return []
            # Shares shrink to one case towards the end, so that the devices finish together.
            most = min(len(self._cases) // (2 * self._devices), _MOST_CASES)
            share = [self._cases.popleft()]
            while len(share) < most and self._cases[0].file == share[0].file:
                share.append(self._cases.popleft())
            self._shares_out += 1
            return share


@contextlib.contextmanager
def open_devices(
    spawner: Spawner, options: Options, cases: Sequence[Case] = ()
) -> Iterator[Devices]:
    """As `open_machine`, for every device of `--device`. The first one's ceilings serve for all."""
    with contextlib.ExitStack() as stack:
        if len(options.device) == 1:
            yield Devices([stack.enter_context(open_machine(spawner, options, cases))])
            return
        # Each device has a zygote, so a worker that a stuck driver holds on to delays no other.
        others = [stack.enter_context(Spawner(spawner.progress)) for _ in options.device[1:]]
        environments: list[Environment] = ask(
            spawner, "choose_each", options.backend, options.device
        )
        _require_alike(environments)
        # The run then has the same environment, whichever of them die.
        model = environments[0].device
        environments = [replace(e, device=replace(model, uuid=e.device.uuid)) for e in environments]
        # All commands lock in one order, or two could each wait for the other.
        for environment in sorted(environments, key=lock_name):
            stack.enter_context(lock_unless_shared(options, environment))
        pairs = list(zip((spawner, *others), environments, strict=True))
        while len(pairs) > 1 and (why := why_dead(*pairs[0], options.timeout)):
            _say_dead(spawner, pairs.pop(0)[1].index, why)
        first = prepare_machine(*pairs[0], options, cases)
        yield Devices([first.on(*pair) for pair in pairs])


def _require_alike(environments: Sequence[Environment]) -> None:
    """A stored run has one environment, and a table sets its rows side by side."""
    for a, b in itertools.combinations(environments, 2):
        both = f"--device: devices {a.index} and {b.index}"
        if lock_name(a) == lock_name(b):
            raise InputError(f"{both} are the same device; name one of them")
        for name in (each.name for each in fields(a.device) if each.name != "uuid"):
            own, other = getattr(a.device, name), getattr(b.device, name)
            if not (is_same_memory(own, other) if name == "memory_bytes" else own == other):
                raise InputError(
                    f"{both} differ in {name}: {own} and {other}. "
                    "One run is of one model, so give each model a run of its own."
                )


def _say_dead(spawner: Spawner, index: int, why: str) -> None:
    line = f"{DEATH_WARNING}{index} has died, and the others take its cases: {why}"
    spawner.progress.say(visible(line))
