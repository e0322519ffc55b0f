"""What the death of one of several devices costs: the row that it was running."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from kbench.model.case import Case
from kbench.model.outcome import Outcome

# Every row of a case runs its reference, so one that kills devices would kill them all.
_MOST_DEATHS = 2


@dataclass(eq=False)
class DeviceDied(Exception):
    """After a failure in a worker, its device no longer works in a fresh one."""

    outcome: Outcome
    why: str
    case: Case | None = None
    implementation: str | None = None


@contextlib.contextmanager
def running(case: Case, implementation: str | None = None) -> Iterator[None]:
    """A device that dies within this counts against the case, and costs that row."""
    try:
        yield
    except DeviceDied as death:
        death.case, death.implementation = case, implementation
        raise


class Losses:
    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, str, str | None], Outcome] = {}
        self._deaths: Counter[tuple[str, str]] = Counter()

    def add(self, case: Case, implementation: str | None, outcome: Outcome) -> None:
        self._deaths[case.op, case.name] += 1
        if implementation:
            self._outcomes[case.op, case.name, implementation] = outcome
        if self._deaths[case.op, case.name] >= _MOST_DEATHS:
            self._outcomes[case.op, case.name, None] = outcome

    def of(self, case: Case, implementation: str | None = None) -> Outcome | None:
        """What stands in for a row that is not to run again, or for all of a case's."""
        own = self._outcomes.get((case.op, case.name, implementation))
        return own or self._outcomes.get((case.op, case.name, None))
