"""Evaluates one point of a written case into a `Case`."""

from collections.abc import Mapping
from typing import Any

from kbench.model.case import (
    PASSES,
    TF32,
    Case,
    Input,
    Notes,
    Output,
    Pass,
    Pending,
    Tolerance,
    Unread,
    gradient_misfit,
)
from kbench.model.dtypes import DTYPES, find_dtype
from kbench.spec import fields
from kbench.spec.definitions import parameter_names
from kbench.spec.fields import Fields
from kbench.spec.implementations import read_space, read_tunables, with_case_tunables
from kbench.spec.inputs import InputBuilder, read_layout
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote
from kbench.spec.overrides import set_word
from kbench.spec.scope import Scope
from kbench.spec.sweep import SweepPoint, fixed_overrides
from kbench.spec.template import Template

_MAX_COPIED_NAMES = 256


class CaseBuilder:
    def __init__(self, problems: Problems) -> None:
        self.effective: set[str] = set()  # These overrides changed some case's work.
        self._problems = problems
        self._input_builder = InputBuilder(problems)

    def build(self, point: SweepPoint) -> Case | None:
        """Build a point's case. Once a problem has been noted, it may be incomplete or None."""
        template, file = point.template, point.template.file
        overrides = {**fixed_overrides(template), **point.nodes}
        scope = _scope(point, overrides)
        inputs = self._inputs(template, scope)
        attrs = self._attrs(template, scope)
        tolerance = self._tolerance(template.given.get("tolerance"), scope)
        outputs = self._outputs(template, scope, tolerance)
        precision = self._precision(template.given.get("precision"), scope)
        tunables, space = self._tuning(template, scope)
        pass_ = self._pass(template, scope, inputs)
        init = self._init(template.given.get("init"), scope)
        variables = self._generated_from(template, point, scope)
        pending = self._pending(template, scope, inputs)
        effective = {
            name: overrides[name]
            for name in template.overrides
            if scope.was_used(name) or name in template.sweep
        }
        self.effective.update(effective)
        metrics = self._metrics(point, scope, effective)
        self._check_unused(template, scope)
        if file.reference is None:
            return None
        return Case(
            name=point.name,
            op=file.op,
            file=file.path,
            inputs=tuple([each for each in inputs if isinstance(each, Input)]),
            outputs=outputs,
            reference=with_case_tunables(file.reference, tunables, {}),
            candidates=tuple(
                [with_case_tunables(candidate, tunables, space) for candidate in file.candidates]
            ),
            attrs=attrs,
            exact=file.exact,
            mutates=template.mutates,
            other_outputs=_other_outputs(template),
            tolerance=tolerance,
            precision=precision,
            grad=template.grad,
            pass_=pass_,
            init=init,
            check=template.check,
            pending=pending,
            generate=template.generate,
            variables=variables,
            bytes_per_call=metrics.get("bandwidth"),
            flops_per_call=metrics.get("gflops"),
            preset=template.preset,
            group=template.name,
            point=point.values,
            primary=template.primary,
            provenance=template.provenance,
            set_words=self._set_words(template, scope, effective),
        )

    def _check_unused(self, template: Template, scope: Scope) -> None:
        """A broken expression is an error even in a var that nothing uses."""
        for name, node in template.variables.items():
            if isinstance(node.value, str) and not scope.was_used(name):
                with self._problems:
                    scope.get("vars", name)

    def _inputs(self, template: Template, scope: Scope) -> list[Input | Unread]:
        inputs = []
        for name in template.inputs:
            with self._problems:
                inputs.append(self._input_builder.build(name, template, scope))
        return list(filter(None, inputs))

    def _outputs(
        self, template: Template, scope: Scope, shared: Tolerance | None
    ) -> tuple[Output, ...]:
        outputs = []
        for name, tensor in template.outputs.items():
            shape, dtype = read_layout(name, tensor, scope, self._problems)
            tolerance = self._tolerance(tensor.given.get("tolerance"), scope)
            if dtype is not None:
                outputs.append(Output(name, shape, dtype, tolerance or shared))
        return tuple(outputs)

    def _pending(
        self, template: Template, scope: Scope, inputs: list[Input | Unread]
    ) -> Pending | None:
        files = any(each.fill.file for each in inputs)
        if not (template.open_ended or template.infer_outputs or files or template.grad):
            return None
        notes = {}
        for name, tensor in template.notes.items():
            with self._problems:
                flags = {
                    k: fields.flag(tensor.given[k], k)
                    for k in ("static", "vary")
                    if k in tensor.given
                }
                tolerance = self._tolerance(tensor.given.get("tolerance"), scope)
                notes[name] = Notes(flags.get("static"), flags.get("vary"), tolerance)
        unread = tuple(each for each in inputs if isinstance(each, Unread))
        return Pending(template.infer_outputs, tuple(template.inputs), unread, notes)

    def _pass(self, template: Template, scope: Scope, inputs: list[Input | Unread]) -> Pass:
        with self._problems:
            if template.grad:
                known = [each for each in inputs if isinstance(each, Input)]
                if misfit := gradient_misfit(template.grad, known, template.mutates):
                    raise Invalid(template.given["grad"], misfit)
            if (node := template.given.get("pass")) is None:
                return "forward"
            word = str(scope.value(node))
            found = next((each for each in PASSES if each == word.strip().lower()), None)
            if found is None:
                raise Invalid(node, f"unknown pass {quote(word)}; {hint(word, PASSES, 'use')}")
            if found != "forward" and not (template.grad or template.open_ended):
                raise Invalid(node, f"`pass: {found}` needs `grad`, a list of inputs")
            return found
        return "forward"

    def _init(self, node: Node | None, scope: Scope) -> Mapping[str, Any] | tuple[Any, ...]:
        with self._problems:
            if node and isinstance(node.value, dict):
                return {name: scope.value(item) for name, item in node.value.items()}
            return tuple(scope.value(item) for item in fields.items(node))
        return ()

    def _generated_from(
        self, template: Template, point: SweepPoint, scope: Scope
    ) -> dict[str, Any]:
        """The vars that `generate` takes. No other is evaluated, so `--set` knows what is idle."""
        if template.generate is None:
            return {}
        taken = parameter_names(template.generate)
        variables = {}
        for name in point.variables:
            if taken is None or name in taken:
                with self._problems:
                    variables[name] = scope.get("vars", name)
        return variables

    def _attrs(self, template: Template, scope: Scope) -> dict[str, Any]:
        attrs = {}
        for name in template.attrs:
            with self._problems:
                attrs[name] = scope.get("attrs", name)
        return attrs

    def _tolerance(self, node: Node | None, scope: Scope) -> Tolerance | None:
        if node is None:
            return None
        with self._problems:
            given = fields.record(node, "`tolerance`", ("atol", "rtol"), self._problems)
            if not node.value:
                raise Invalid(node, "`tolerance` needs `atol`, `rtol` or both")
            bounds = {key: float(scope.finite(given[key], f"`{key}`", 0)) for key in given}
            return Tolerance(bounds.get("atol", 0.0), bounds.get("rtol", 0.0))
        return None

    def _precision(self, node: Node | None, scope: Scope) -> str | None:
        if node is None:
            return None
        with self._problems:
            return read_precision(str(scope.value(node)), node)
        return None

    def _tuning(
        self, template: Template, scope: Scope
    ) -> tuple[dict[str, Any], dict[str, tuple[Any, ...]]]:
        tunables, space = {}, {}
        if "tunables" in template.given:
            with self._problems:
                tunables = read_tunables(template.given["tunables"], scope)
        if "tunableSpace" in template.given:
            with self._problems:
                space = read_space(template.given["tunableSpace"], scope)
        return tunables, space

    def _set_words(self, template: Template, scope: Scope, effective: Fields) -> tuple[str, ...]:
        words = []
        for name, node in effective.items():
            with self._problems:
                swept = template.overrides[name].swept
                words.append(set_word(name, node, scope.get("vars", name), swept))
        return tuple(words)

    def _metrics(self, point: SweepPoint, scope: Scope, effective: Fields) -> dict[str, float]:
        # Where only a formula uses a var, setting it would misstate work that has not changed.
        if len(effective) < len(point.template.overrides):
            scope = _scope(point, effective)
        metrics = {}
        for kind, node in point.template.metrics.items():
            with self._problems:
                metrics[kind] = float(scope.finite(node, f"the `{kind}` formula", 0))
        return metrics


def read_precision(word: str, node: Node) -> str:
    if word.strip().lower() == TF32:
        return TF32
    if (dtype := find_dtype(word)) and dtype.kind == "float":
        return dtype.name
    known = [TF32, *(name for name, each in DTYPES.items() if each.kind == "float")]
    raise Invalid(node, f"unknown precision {quote(word)}; {hint(word, known, 'use')}")


def _other_outputs(template: Template) -> tuple[str, ...]:
    names = template.file.outputs
    if len(names) > _MAX_COPIED_NAMES:
        return names  # A copy for each case would be quadratic, and its own names do no harm.
    return tuple([name for name in names if name not in template.outputs])


def _scope(point: SweepPoint, overrides: Fields) -> Scope:
    template = point.template
    variables = {**point.variables, **overrides}
    return Scope(variables, template.attrs, template.shapes, template.file.aliases)
