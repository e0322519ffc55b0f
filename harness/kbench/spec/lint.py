"""Checks case files as far as can be done without importing their kernels."""

from collections.abc import Sequence
from inspect import Signature
from pathlib import Path

from kbench.installation import SHIPPED_LANGUAGES
from kbench.model.binding import bind_implementation
from kbench.model.case import Case, Implementation
from kbench.model.options import Selection
from kbench.model.outcome import Failure
from kbench.spec.load import EVERYTHING, load_located
from kbench.spec.nodes import Node
from kbench.spec.problems import Invalid, Problems, hint, quote
from kbench.spec.signatures import Definitions, read_definitions
from kbench.spec.template import Template


def validate_cases(paths: Sequence[str | Path], selection: Selection = EVERYTHING) -> list[Case]:
    """Load the cases, and also check that each function exists and fits each of its cases."""
    problems = Problems()
    loaded = load_located(paths, selection, problems)
    # Half-read cases would not bind, and that would be reported as the function's fault.
    linter = _Linter(problems, binding=not problems.count)
    # The points of a sweep all offer the same names.
    for case, template in {id(template): (case, template) for case, template in loaded}.values():
        for implementation in case.implementations:
            with problems:
                linter.check(implementation, case, template)
    problems.raise_any()
    return [case for case, _ in loaded]


class _Linter:
    def __init__(self, problems: Problems, *, binding: bool) -> None:
        self._problems = problems
        self._binding = binding
        self._files: dict[Path, Definitions | None] = {}
        self._reported: set[tuple[Node, str]] = set()

    def check(self, implementation: Implementation, case: Case, template: Template) -> None:
        place = template.file.places[implementation.name]
        signature = self._signature(implementation, place)
        # Only a worker can ask a language from another package which parameters it fills.
        if (
            signature is None
            or not self._binding
            or implementation.language not in SHIPPED_LANGUAGES
        ):
            return
        handles = ("queue",) if implementation.language == "opencl" else ("stream",)
        try:
            bind_implementation(_SignatureOnly(signature), case, implementation, handles)
        except Failure as failure:
            if (place, failure.reason) not in self._reported:
                self._reported.add((place, failure.reason))
                raise Invalid(template.node, f"in {quote(case.group)}, {failure.reason}") from None

    def _signature(self, implementation: Implementation, place: Node) -> Signature | None:
        path, name = implementation.path, implementation.function
        if path not in self._files:
            self._files[path] = None  # If reading fails, this stays, so it is reported once.
            self._files[path] = read_definitions(path)
        defined = self._files[path]
        if defined is None:
            return None
        if name not in defined.names and defined.complete:
            fix = hint(name, defined.functions, "it defines")
            raise Invalid(place, f"{path.name} has no function {quote(name)}; {fix}")
        return defined.names.get(name)


class _SignatureOnly:
    """All that binding needs of a function."""

    def __init__(self, signature: Signature) -> None:
        self.__signature__ = signature

    def __call__(self) -> None:
        raise TypeError("only its signature is known")
