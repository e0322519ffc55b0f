"""What kbench needs to know of a sanitizer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from kbench.drive.process import Program
from kbench.model.case import Case

MOST_REPORTS = 20  # One fails a row, and a faulty kernel can make millions.


@dataclass(frozen=True)
class Mode:
    """One of the ways in which a tool runs a kernel. Each takes a process of its own."""

    name: str  # It follows the tool's name in a message.
    options: tuple[str, ...] = ()
    simulated: str | None = None  # The tool is the device too, and passes for a "cpu" or a "gpu".
    fallback: "Mode | None" = None  # It is slower, but may run what this one could not.


@dataclass(frozen=True)
class Place:
    file: str | None  # The tool knows no name for a source that was given as a string.
    line: int
    text: str = ""


@dataclass(frozen=True)
class Fault:
    what: str
    kernel: str
    places: tuple[Place, ...]  # A race has two, and code with no line numbers has none.
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class Log:
    faults: tuple[Fault, ...]
    trouble: str | None  # It says why the lack of a fault would prove nothing.


class Tool(ABC):
    name: ClassVar[str]
    modes: ClassVar[tuple[Mode, ...]]

    @abstractmethod
    def find(self) -> str:
        """The program's path. Raise `MachineError`, with advice, if it is missing."""

    @abstractmethod
    def program(self, mode: Mode, log: Path, limits: Mapping[str, int]) -> Program:
        """How a worker starts under the tool. `limits` are the real device's."""

    @abstractmethod
    def read(self, log: str) -> Log:
        """What the log of a process says, once that has ended."""

    def cannot_see(self, language: str) -> str | None:
        """Why the tool would see nothing of a kernel in this language, if that is so."""
        return None

    def too_large(self, case: Case) -> str | None:
        """Why the case would take the tool too long, if it would."""
        return None
