"""Evaluates one point of a written case into a `Case`."""

import math
from typing import Any

from kbench.model.case import TF32, Case, Fill, Input, Output, Tolerance
from kbench.model.dtypes import DTYPES, DType, find_dtype
from kbench.spec import fields
from kbench.spec.fields import Fields
from kbench.spec.fills import read_fill
from kbench.spec.implementations import read_space, read_tunables, with_case_tunables
from kbench.spec.nodes import Invalid, Node, Problems, hint, quote
from kbench.spec.overrides import set_word
from kbench.spec.scope import Scope
from kbench.spec.sweep import SweepPoint, fixed_overrides
from kbench.spec.template import Template, Tensor

_MAX_COPIED_NAMES = 256


class CaseBuilder:
    def __init__(self, problems: Problems) -> None:
        self.effective: set[str] = set()  # These overrides changed some case's work.
        self._problems = problems
        self._fills: dict[tuple[Node, str, str, int | None], Fill] = {}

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
            inputs=inputs,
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
            check=template.check,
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

    def _inputs(self, template: Template, scope: Scope) -> tuple[Input, ...]:
        inputs = []
        for name, tensor in template.inputs.items():
            shape, dtype = self._layout(name, tensor, scope)
            with self._problems:
                vary = fields.flag(tensor.given.get("vary"), "vary", default=True)
                # A list of values cannot be checked without a shape, but a `dist` can.
                if dtype is not None and (shape is not None or "data" not in tensor.given):
                    fill = self._fill(name, tensor, dtype, math.prod(shape or ()), scope)
                    inputs.append(Input(name, shape or (), dtype, fill, vary))
        return tuple(inputs)

    def _outputs(
        self, template: Template, scope: Scope, shared: Tolerance | None
    ) -> tuple[Output, ...]:
        outputs = []
        for name, tensor in template.outputs.items():
            shape, dtype = self._layout(name, tensor, scope)
            tolerance = self._tolerance(tensor.given.get("tolerance"), scope)
            if dtype is not None:
                outputs.append(Output(name, shape, dtype, tolerance or shared))
        return tuple(outputs)

    def _layout(
        self, name: str, tensor: Tensor, scope: Scope
    ) -> tuple[tuple[int, ...] | None, DType | None]:
        shape, dtype = None, None
        if "shape" in tensor.given:
            with self._problems:
                shape = scope.get("shapes", name)
        if "dtype" in tensor.given:
            with self._problems:
                dtype = scope.dtype(tensor.given["dtype"])
        return shape, dtype

    def _fill(self, name: str, tensor: Tensor, dtype: DType, numel: int, scope: Scope) -> Fill:
        """A fill that uses no var is read once, and shared by every case that has its tensor."""
        key = (tensor.node, name, dtype.name, numel if "data" in tensor.given else None)
        fill = self._fills.get(key)
        if fill is None:
            lookups = scope.lookups
            fill = read_fill(name, tensor.given, dtype, numel, scope, self._problems)
            if scope.lookups == lookups:
                self._fills[key] = fill
        return fill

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
            return Tolerance(**bounds)
        return None

    def _precision(self, node: Node | None, scope: Scope) -> str | None:
        if node is None:
            return None
        with self._problems:
            word = str(scope.value(node))
            if word.strip().lower() == TF32:
                return TF32
            if (dtype := find_dtype(word)) and dtype.kind == "float":
                return dtype.name
            known = [TF32, *(name for name, each in DTYPES.items() if each.kind == "float")]
            raise Invalid(node, f"unknown precision {quote(word)}; {hint(word, known, 'use')}")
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


def _other_outputs(template: Template) -> tuple[str, ...]:
    names = template.file.outputs
    if len(names) > _MAX_COPIED_NAMES:
        return names  # A copy for each case would be quadratic, and its own names do no harm.
    return tuple([name for name in names if name not in template.outputs])


def _scope(point: SweepPoint, overrides: Fields) -> Scope:
    template = point.template
    variables = {**point.variables, **overrides}
    return Scope(variables, template.attrs, template.shapes, template.file.aliases)
