"""Checking case files against their functions' source, without importing any of it."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from inspect import Signature
from pathlib import Path

from kbench.installation import SHIPPED_LANGUAGES
from kbench.model.binding import bind_check, bind_generate, bind_implementation, bind_setup
from kbench.model.case import Case, Implementation, Output
from kbench.model.dtypes import DTYPES
from kbench.model.options import Selection
from kbench.model.outcome import Failure
from kbench.spec.definitions import Definitions, read_definitions
from kbench.spec.load import EVERYTHING, load_located
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote
from kbench.spec.template import Template


def validate_cases(paths: Sequence[str | Path], selection: Selection = EVERYTHING) -> list[Case]:
    """Load the cases, and also check that each function exists and fits each of its cases."""
    problems = Problems()
    loaded = load_located(paths, selection, problems)
    # Half-read cases would not bind, and that would be reported as the function's fault.
    linter = _Linter(problems, binding=not problems.count)
    # The points of a sweep all offer the same names.
    for case, template in {id(each): (case, each) for case, each in loaded if each}.values():
        for implementation in case.implementations:
            with problems:
                linter.check(implementation, case, template)
        with problems:
            linter.check_own_check(case, template)
        with problems:
            linter.check_generate(case, template)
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
        setup = implementation.setup
        prepares = setup and self._signature(setup, place)
        # Only a worker can ask a language from another package which parameters it fills.
        if not self._binding or implementation.language not in SHIPPED_LANGUAGES:
            return
        if template.open_ended or (case.pending and case.pending.unread):
            return
        if template.infer_outputs or case.grad:
            case = _with_likely_outputs(case, template, signature)
        handles = ("queue",) if implementation.language == "opencl" else ("stream",)
        with self._misfits(place, case, template):
            if signature:
                bind_implementation(_SignatureOnly(signature), case, implementation, handles)
            if setup and prepares:
                function, tunables = _SignatureOnly(prepares), implementation.tunables
                bind_setup(function, case, setup.label, tunables=tunables, handles=handles)

    def check_generate(self, case: Case, template: Template) -> None:
        if case.generate:
            place = template.given["generate"]
            if (signature := self._signature(case.generate, place)) and self._binding:
                with self._misfits(place, case, template):
                    bind_generate(_SignatureOnly(signature), case.variables, case.generate.label)

    def check_own_check(self, case: Case, template: Template) -> None:
        if case.check:
            place = template.given["check"]
            signature = self._signature(case.check, place)
            if signature and self._binding and not case.pending:
                with self._misfits(place, case, template):
                    bind_check(_SignatureOnly(signature), case, case.check.label)

    @contextlib.contextmanager
    def _misfits(self, place: Node, case: Case, template: Template) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            if (place, failure.reason) not in self._reported:
                self._reported.add((place, failure.reason))
                raise Invalid(template.node, f"in {quote(case.group)}, {failure.reason}") from None

    def _signature(self, implementation: Implementation, place: Node) -> Signature | None:
        path, name = implementation.path, implementation.function
        if implementation.module or "." in name:
            return None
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


def _with_likely_outputs(case: Case, template: Template, signature: Signature | None) -> Case:
    """Only the reference can name outputs that are left out, so `out...` is taken on trust."""
    inputs = [spec for spec in case.inputs if not (case.grad and spec.name.startswith("grad_"))]
    names = signature.parameters if signature and template.infer_outputs else ()
    likely = (Output(n, None, DTYPES["float32"]) for n in names if re.fullmatch(r"out\d*", n))
    return replace(case, inputs=tuple(inputs), outputs=(*case.outputs, *likely))


class _SignatureOnly:
    """All that binding needs of a function."""

    def __init__(self, signature: Signature) -> None:
        self.__signature__ = signature

    def __call__(self) -> None:
        raise TypeError("only its signature is known")
