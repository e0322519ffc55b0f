"""Evaluates a written tensor into an `Input`."""

import math

from kbench.model.case import (
    FILE,
    SAFE_INTEGER,
    Fill,
    Input,
    Unread,
    overlaps,
    plain_strides,
    span_of,
)
from kbench.model.dtypes import DType
from kbench.spec import fields
from kbench.spec.fills import DIST_PARAMETERS, read_fill
from kbench.spec.nodes import Invalid, Node, Problems, quote
from kbench.spec.scope import Scope
from kbench.spec.template import Template, Tensor
from kbench.spec.tensor_files import is_file_data, read_tensor_file

Layout = tuple[tuple[int, ...] | None, DType | None]


def read_layout(name: str, tensor: Tensor, scope: Scope, problems: Problems) -> Layout:
    shape, dtype = None, None
    if "shape" in tensor.given:
        with problems:
            shape = scope.get("shapes", name)
    if "dtype" in tensor.given:
        with problems:
            dtype = scope.dtype(tensor.given["dtype"])
    return shape, dtype


class InputBuilder:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._fills: dict[tuple[Node, str, str, int | None], Fill] = {}

    def build(self, name: str, template: Template, scope: Scope) -> Input | Unread | None:
        """It is None where a problem has been noted."""
        tensor = template.inputs[name]
        given = tensor.given
        shape, dtype = read_layout(name, tensor, scope, self._problems)
        vary = fields.flag(given.get("vary"), "vary", default=True)
        static = fields.flag(given.get("static"), "static")
        if is_file_data(given.get("data")):
            for key in given.keys() & {"dist", *DIST_PARAMETERS} - {"seed"}:
                self._problems.add(given[key], f"`{key}` cannot stand beside `data`; remove one")
            originals = template.file.originals
            file, header = read_tensor_file(given["data"], scope, originals, self._problems)
            if header:
                if misfit := header.misfit(file.path, shape, dtype):
                    raise Invalid(tensor.node, misfit)
                shape, dtype = header.shape, dtype or header.dtype
            fill = Fill(FILE, file=file)
            if shape is None or dtype is None:
                if "strides" in given and shape is None:
                    raise Invalid(given["strides"], "`strides` need a `shape` here")
                strides = shape and _strides(name, template, shape, scope)
                return Unread(name, fill, shape, dtype, vary, strides or None, static)
        # A list of values cannot be checked without a shape, but a `dist` can.
        elif dtype is None or (shape is None and "data" in given):
            return None
        else:
            fill = self._fill(name, template, dtype, math.prod(shape or ()), scope)
        strides = None if shape is None else _strides(name, template, shape, scope)
        return Input(name, shape or (), dtype, fill, vary, strides, static)

    def _fill(self, name: str, template: Template, dtype: DType, numel: int, scope: Scope) -> Fill:
        """A fill that uses no var is read once, and shared by every case that has its tensor."""
        tensor, published = template.inputs[name], template.file.published
        key = (tensor.node, name, dtype.name, numel if "data" in tensor.given else None)
        fill = self._fills.get(key)
        if fill is None:
            lookups = scope.lookups
            fill = read_fill(name, tensor.given, dtype, numel, scope, self._problems, published)
            if scope.lookups == lookups and fill.generator != "permutation":
                self._fills[key] = fill
        return fill


def _strides(
    name: str, template: Template, shape: tuple[int, ...], scope: Scope
) -> tuple[int, ...] | None:
    node = template.inputs[name].given.get("strides")
    if node is None:
        return None
    items = node.value
    if isinstance(items, str) and isinstance(listed := scope.value(node), list):
        items = [node.holding(item) for item in listed]
    if not isinstance(items, list) or len(items) != len(shape):
        raise Invalid(node, f"`strides` is a list of {len(shape)}, one for each axis of the shape")
    strides = plain_strides(shape, tuple(scope.integer(item, "a stride", 0) for item in items))
    if span_of(shape, strides) > SAFE_INTEGER:
        raise Invalid(node, "these strides are over the limit of 2**53 - 1 elements")
    if overlaps(shape, strides):
        raise Invalid(
            node,
            f"the strides {list(strides or ())} make elements of the shape {list(shape)} overlap; "
            "they count elements, and only 0 may repeat one",
        )
    if name in template.mutates and span_of(shape, strides) < math.prod(shape):
        raise Invalid(node, f"{quote(name)} is under `mutates`, so no stride may be 0")
    return strides
