"""What is wrong with a document, gathered so that the user sees it all at once."""

from dataclasses import dataclass, field

from kbench.errors import InputError
from kbench.text import at_most, printable

_SHOWN = 30


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def problem(self, place: object, message: str) -> None:
        self.problems.append(printable(f"{place}: {message}"))

    def warning(self, place: object, message: str) -> None:
        self.warnings.append(printable(f"{place}: {message}"))

    def raise_any(self) -> None:
        if self.problems:
            raise InputError("\n".join(at_most(list(dict.fromkeys(self.problems)), _SHOWN)))
